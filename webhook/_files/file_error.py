"""What can be wrong with a file."""


class FileError(Exception):
    """Reads as file:line: cause. A cause never quotes a value, since the file may hold Secrets."""

    def __init__(self, source: str, line: int | None, cause: str) -> None:
        super().__init__(f"{source}:{line}: {cause}" if line else f"{source}: {cause}")
        self.source = source
        self.line = line
        self.cause = cause
