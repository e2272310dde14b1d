"""Fuzzing of the parsers that read other people's text: make fuzz."""
