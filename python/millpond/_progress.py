"""The bar that a long call shows."""

import sys

from tqdm import tqdm


def is_watched() -> bool:
    """Whether a person is likely to see standard error: it is a terminal, or a notebook's."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class Bar:
    def __init__(self) -> None:
        self._bar = tqdm(desc="millpond", leave=False, bar_format="{desc}: {elapsed}")

    def show(self, rows_written: int, bytes_read: int, bytes_to_read: int) -> None:
        is_reading = bytes_read < bytes_to_read
        self._bar.bar_format = "{desc}: {elapsed}" + (" {bar:30} {percentage:.0f}% read" if is_reading else "") + "{postfix}"
        self._bar.total, self._bar.n = (bytes_to_read, bytes_read) if is_reading else (None, 0)
        self._bar.set_postfix_str(f"{rows_written:,} rows written" if rows_written else "")

    def close(self) -> None:
        self._bar.close()
