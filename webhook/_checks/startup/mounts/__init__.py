"""The rules of `bad-mount`, one family a file."""
