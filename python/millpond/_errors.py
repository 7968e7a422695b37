"""What Millpond raises, and warns of."""

from typing import Literal

Kind = Literal[
    "plan",
    "data",
    "missing",
    "contract",
    "conflict",
    "storage",
    "limit",
    "corrupt",
    "non_capturable",
    "unknown_outcome",
    "cancelled",
    "internal",
]


class Error(Exception):
    """A failure. Its `kind` says what to do about it, such as `plan` to fix the code or `conflict` to try again."""

    __module__ = "millpond"

    def __init__(self, message: str, kind: Kind) -> None:
        super().__init__(message, kind)
        self.kind = kind

    def __str__(self) -> str:
        return str(self.args[0])


class WriteWarning(UserWarning):
    """A write has succeeded, but suspects a fault in its input."""

    __module__ = "millpond"
