"""dbt's names for tables and columns."""

import re
from dataclasses import dataclass, field
from typing import Any, Self

from dbt.adapters.base import BaseRelation, Column
from dbt.adapters.contracts.relation import HasQuoting, Policy, RelationConfig

from . import sources


@dataclass(frozen=True, eq=False, repr=False)
class MillpondRelation(BaseRelation):
    """A schema is a pond, and there are no databases. To dbt, a materialized view is a table."""

    include_policy: Policy = field(default_factory=lambda: Policy(database=False))
    require_alias: bool = False
    is_maintained: bool = False
    """Whether it is a materialized view."""

    @classmethod
    def create_from(cls, quoting: HasQuoting, relation_config: RelationConfig, **kwargs: Any) -> Self:
        relation = super().create_from(quoting, relation_config, **kwargs)
        if getattr(relation_config, "resource_type", None) == "source":
            sources.declare(relation_config, relation.replace(limit=None, event_time_filter=None).render())
        return relation


@dataclass
class MillpondColumn(Column):
    @classmethod
    def described(cls, name: str, sql_type: str | None) -> Self:
        """From a row of `DESCRIBE`. A column that has held only NULL has no type yet."""
        dtype = (sql_type or "text").lower()
        decimal = re.fullmatch(r"decimal\((\d+), *(\d+)\)", dtype)
        return cls(name, "decimal", None, int(decimal[1]), int(decimal[2])) if decimal else cls(name, dtype)

    @classmethod
    def string_type(cls, size: int) -> str:
        return "text"

    def is_integer(self) -> bool:
        return self.dtype.lower() in ("tinyint", "int") or super().is_integer()
