"""Keeps derived Delta tables up to date from the changes to their inputs.

>>> import millpond
>>> lake = millpond.open()
>>> report = lake.execute("CREATE TABLE shop.line (PRIMARY KEY (id)) AS SELECT 1 AS id, 5 AS units")
>>> lake.get("shop.line", 1)
{'id': 1, 'units': 5}
"""

from . import _native
from ._catchment import Catchment, Transaction, open
from ._changes import Change, Watch
from ._errors import Error, WriteWarning
from ._native import split_script
from ._options import FileOptions, Files, Rows, WriteOptions, files
from ._reports import Report, Reports, WriteReport
from ._result import Result
from ._sql import Identifier

__version__ = _native.VERSION

__all__ = [
    "Catchment",
    "Change",
    "Error",
    "FileOptions",
    "Files",
    "Identifier",
    "Report",
    "Reports",
    "Result",
    "Rows",
    "Transaction",
    "Watch",
    "WriteOptions",
    "WriteReport",
    "WriteWarning",
    "files",
    "open",
    "split_script",
]
