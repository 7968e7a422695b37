"""What dbt asks of a database, beyond running SQL."""

from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from typing import Any, ClassVar

import agate
from dbt.adapters.base import BaseRelation, available
from dbt.adapters.base import Column as BaseColumn
from dbt.adapters.base.impl import ConstraintSupport
from dbt.adapters.contracts.connection import AdapterResponse
from dbt.adapters.contracts.relation import RelationConfig, RelationType
from dbt.adapters.sql import SQLAdapter
from dbt_common.contracts.constraints import ConstraintType
from dbt_common.exceptions import DbtDatabaseError

import millpond

from . import seeds, sources
from .connections import MillpondConnectionManager, MillpondResponse
from .handle import Handle
from .relation import MillpondColumn, MillpondRelation

_CATALOG = """
select t.table_schema, t.table_name, t.table_type, c.column_name, c.ordinal_position, c.data_type
from information_schema.tables t join information_schema.columns c using (table_schema, table_name)
"""
_CATALOG_COLUMNS = ["table_database", "table_schema", "table_name", "table_type", "column_name", "column_index", "column_type"]


class MillpondAdapter(SQLAdapter):
    ConnectionManager = MillpondConnectionManager
    Relation = MillpondRelation
    Column = MillpondColumn
    CONSTRAINT_SUPPORT: ClassVar = dict.fromkeys(ConstraintType, ConstraintSupport.NOT_SUPPORTED)  # type: ignore[misc]

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        sources.forget()

    @classmethod
    def date_function(cls) -> str:
        return "now()"

    @classmethod
    def convert_integer_type(cls, agate_table: agate.Table, col_idx: int) -> str:
        return "bigint"

    @classmethod
    def convert_number_type(cls, agate_table: agate.Table, col_idx: int) -> str:
        return "double precision" if agate_table.aggregate(agate.MaxPrecision(col_idx)) else "bigint"

    @available
    def valid_incremental_strategies(self) -> list[str]:
        return ["append", "delete+insert", "insert_overwrite", "merge"]

    @property
    def _handle(self) -> Handle:
        handle: Handle = self.connections.get_thread_connection().handle
        return handle

    def _rows(self, sql: str, *parameters: object) -> list[tuple[Any, ...]]:
        return list(self.connections.add_query(sql, bindings=parameters)[1].fetchall())

    def _kinds(self, schema: str | None) -> dict[str, str]:
        """`table`, `view` or `materialized view`, by name."""
        return {name: kind for _, name, kind in self._rows(f"show tables from {self.quote(schema)}")}

    def list_schemas(self, database: str) -> list[str]:
        return [name for (name,) in self._rows("select schema_name from information_schema.schemata")]

    def check_schema_exists(self, database: str, schema: str) -> bool:
        return schema.lower() in map(str.lower, self.list_schemas(database))

    def create_schema(self, relation: BaseRelation) -> None:
        """A pond comes with its first table."""

    def drop_schema(self, relation: BaseRelation) -> None:
        for name, kind in self._kinds(relation.schema).items():
            self.execute(f"drop {kind} if exists {self.quote(relation.schema)}.{self.quote(name)}")
        self.cache.drop_schema(relation.database, relation.schema)

    def list_relations_without_caching(self, schema_relation: BaseRelation) -> list[BaseRelation]:
        return [
            self.Relation.create(
                schema_relation.database,
                schema_relation.schema,
                name,
                RelationType.View if kind == "view" else RelationType.Table,
                is_maintained=kind == "materialized view",
            )
            for name, kind in self._kinds(schema_relation.schema).items()
        ]

    @available.parse_none
    def get_relation(self, database: str, schema: str, identifier: str) -> BaseRelation | None:
        found: BaseRelation | None = super().get_relation(database, schema, identifier)
        if found is None and sources.is_declared(schema, identifier):
            with self.connections.exception_handler(""):
                if self._handle.links.make(lambda own: (own.schema, own.identifier) == (schema, identifier), if_exists=True):
                    return self.Relation.create(database, schema, identifier, RelationType.View)
        return found

    def _make_match(self, relations_list: list[BaseRelation], database: str, schema: str, identifier: str) -> list[BaseRelation]:
        """A name matches in any letter case, quoted or not. The relations are all of the schema."""
        return [own for own in relations_list if str(own.identifier).lower() == str(identifier).lower()]

    def drop_relation(self, relation: BaseRelation) -> None:
        """The models that read it keep their rows, as tables do elsewhere."""
        self.cache_dropped(relation)
        self._drop(relation)

    def _drop(self, relation: BaseRelation) -> None:
        kinds = self._kinds(relation.schema)
        wanted = str(relation.identifier)
        kind = kinds.get(wanted) or next((kind for name, kind in kinds.items() if name.lower() == wanted.lower()), None)
        if kind:
            self.execute(f"drop {kind} if exists {relation.render()}")

    def _described(self, subject: str) -> list[BaseColumn]:
        return [MillpondColumn.described(name, sql_type) for name, sql_type, *_ in self._rows(f"describe {subject}")]

    @available.parse_list
    def get_columns_in_relation(self, relation: BaseRelation) -> list[BaseColumn]:
        try:
            return self._described(relation.render())
        except DbtDatabaseError as error:
            if isinstance(error.__cause__, millpond.Error) and error.__cause__.kind == "missing":
                return []
            raise

    @available.parse_list
    def get_column_schema_from_query(self, sql: str) -> list[BaseColumn]:
        return [BaseColumn(own.name, own.data_type) for own in self._described(sql)]

    def get_catalog(
        self, relation_configs: Iterable[RelationConfig], used_schemas: frozenset[tuple[str, str]]
    ) -> tuple[agate.Table, list[Exception]]:
        # This declares every source.
        self._get_catalog_relations(relation_configs)
        with self.connection_named("catalog"), self.connections.exception_handler(_CATALOG):
            self._handle.links.make(lambda _: True, if_exists=True)
            rows = [
                (database, schema, table, kind, column, at, MillpondColumn.described(column, sql_type).data_type)
                for schema, table, kind, column, at, sql_type in self._rows(_CATALOG)
                for database, used in used_schemas
                if used.lower() == schema.lower()
            ]
        types = [agate.Number() if name == "column_index" else agate.Text(cast_nulls=False) for name in _CATALOG_COLUMNS]
        return agate.Table(rows, _CATALOG_COLUMNS, types), []

    @available.parse_none
    def store_view(self, relation: BaseRelation, statement: str, starts_afresh: bool) -> AdapterResponse:
        """Runs a model's `CREATE OR REPLACE`. To start afresh, the same run first drops whatever has the name."""
        with self.connections.exception_handler(statement):
            if len(millpond.split_script(statement)) > 1:
                raise DbtDatabaseError("a model is one query, but a semicolon ends this one early")
            self._handle.link_sources_of(statement)
            with self._handle.one_run(str(relation.schema)) if starts_afresh else nullcontext():
                if starts_afresh:
                    self._drop(relation)
                response: AdapterResponse = self.execute(statement)[0]
        return MillpondResponse("view", "CREATE") if relation.is_view else response

    @available.parse_none
    def store_seed(
        self, relation: BaseRelation, table: agate.Table, types: Mapping[str, str], starts_afresh: bool
    ) -> AdapterResponse:
        """Writes the difference between a seed and its table. One with other columns or types is made anew."""
        casts = (
            f"cast(c{at} as {types.get(name) or self.convert_type(table, at)}) as {self.quote(name)}"
            for at, name in enumerate(table.column_names)
        )
        sql = f"select {', '.join(casts)} from seed"
        with self.connections.exception_handler(sql), self._handle.one_run(str(relation.schema)) as run:
            given = seeds.arrow_of(table)
            described = run.query(f"describe {sql}", tables={"seed": given}).to_list()
            columns = [MillpondColumn.described(own["column_name"], own["column_type"]) for own in described]
            # A table that stays keeps any key that a hook has given it.
            options: millpond.WriteOptions = {}
            if starts_afresh or self.get_columns_in_relation(relation) != columns:
                self._drop(relation)
                options["keyless"] = True
            write = run.merge(f"`{relation.identifier}`", run.query(sql, tables={"seed": given}), **options)
        return MillpondResponse.of(write, "MERGE" if write.changed else "unchanged", len(table.rows))
