"""The rows and the keywords of a write, as the compiled module takes them."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypedDict, Unpack

import pyarrow as pa

from . import _native
from ._arrow import Tabular, stream
from ._result import Result

Names = str | Sequence[str]
Path = str | os.PathLike[str]


class WriteOptions(TypedDict, total=False):
    """The keywords of a write. Each is the Rust method of its name, and the table remembers most of them."""

    pk: Names
    keyless: bool
    add_columns: bool
    within: str
    latest_by: Names
    delete_when: str
    fail_on_conflict: bool
    ensures: str | Sequence[str]
    cluster_by: Names
    interleave: bool
    cluster_bits: int
    partition_by: Names
    metadata: Mapping[str, str]
    copy_on_write: bool
    private: bool
    retain_t: timedelta | str
    retain_n: int
    reset_options: bool


class FileOptions(TypedDict, total=False):
    """How files are read. What is left out is detected, or has the usual value."""

    separator: str
    escape: str
    quotes: bool
    header: bool
    columns: Names
    encoding: str
    null_text: str | Sequence[str]
    date_format: str | Sequence[str]
    thousands: str
    decimal_comma: bool
    skip_rows: int
    skip_footer: int
    types: Mapping[str, str]
    new_files_only: bool
    allow_empty: bool


@dataclass(frozen=True)
class Files:
    """From `files`."""

    _json: str


Rows = Tabular | Files | Path
"""What a write takes: any Arrow stream, files, or a list of dictionaries."""

_LISTS = {"pk", "latest_by", "ensures", "cluster_by", "partition_by", "columns", "null_text", "date_format"}


def names(given: Names) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def _checked(options: Mapping[str, Any], known: type) -> dict[str, Any]:
    def plain(name: str, value: Any) -> Any:
        if isinstance(value, timedelta):
            return f"{value // timedelta(microseconds=1)}us"
        return names(value) if name in _LISTS else dict(value) if isinstance(value, Mapping) else value

    if unknown := [name for name in options if name not in known.__annotations__]:
        raise TypeError(f"there is no option {unknown[0]!r}, only {', '.join(known.__annotations__)}")
    return {name: plain(name, value) for name, value in options.items() if value is not None}


def files(path: Path, *more: Path, **options: Unpack[FileOptions]) -> Files:
    """CSV, JSON Lines or Parquet files, as the rows of a write. A path may be a folder, or a pattern such as `drop/*.csv`."""
    return Files(json.dumps({"paths": [os.path.expanduser(own) for own in (path, *more)], **_checked(options, FileOptions)}))


def request(mode: str, table: str, options: WriteOptions) -> str:
    stated = _checked(options, WriteOptions)
    apart = {name: stated.pop(name) for name in ["add_columns", "within", "latest_by", "delete_when"] if name in stated}
    return json.dumps({"mode": mode, "table": table, "options": stated, **apart})


def source(rows: Rows) -> _native.Frame | str | pa.RecordBatchReader:
    if isinstance(rows, str | os.PathLike):
        rows = files(rows)
    return rows._frame if isinstance(rows, Result) else rows._json if isinstance(rows, Files) else stream(rows)
