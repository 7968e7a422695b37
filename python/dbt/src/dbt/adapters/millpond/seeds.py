"""A seed's rows as Arrow."""

from decimal import Decimal

import agate
import pyarrow as pa


def arrow_of(table: agate.Table) -> pa.Table:
    """The columns are named `c0`, `c1` and so on. Numbers are text, so that the cast to their SQL type is their only rounding."""

    def plain(value: object) -> object:
        is_number = isinstance(value, Decimal | int) and not isinstance(value, bool)
        return format(Decimal(str(value)), "f") if is_number else value

    return pa.table({f"c{at}": [plain(value) for value in column.values()] for at, column in enumerate(table.columns)})
