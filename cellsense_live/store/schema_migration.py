"""Migrates a SQLite database to a declared schema, by adding the objects and columns it lacks.

A writer changes the file, in one transaction. A reader never does: it queries temporary views
that present an older file in the declared schema.
"""

import sqlite3
from contextlib import closing
from functools import cache
from threading import Lock
from typing import NamedTuple

from cachetools import LRUCache, cached

from cellsense_live.core.migration import FORMAT_VERSION


class _Column(NamedTuple):
    name: str
    sql_type: str
    not_null: bool
    default: str | None  # an SQL expression


class _SchemaObject(NamedTuple):
    name: str
    statement: str
    columns: tuple[_Column, ...]  # empty for an index


class _MigrationPlan(NamedTuple):
    writer_statements: tuple[str, ...]
    view_statements: dict[str, str]  # by table name


def migrate_database(connection: sqlite3.Connection, schema: str) -> None:
    """Create or migrate the database of a writer, and set its version to FORMAT_VERSION.

    After an error or a kill, the file is either unchanged or fully migrated.

    Parameters
    ----------
    connection
        A writable connection with no open transaction.
    schema
        The `CREATE TABLE` and `CREATE INDEX` statements of the current format.
    """
    is_current = read_format_version(connection) == FORMAT_VERSION
    if is_current and not _plan_migration(connection, schema).writer_statements:
        return
    with connection:
        # Plan again under the write lock, since another writer may have migrated meanwhile.
        connection.execute("BEGIN IMMEDIATE")
        for statement in _plan_migration(connection, schema).writer_statements:
            connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def create_compatibility_views(connection: sqlite3.Connection, schema: str, query: str) -> None:
    """Shadow each missing or incomplete table that `query` names with a temporary view.

    A missing table reads as empty, and a missing column as its default. Call this on a query-only
    connection, in the transaction of `query`: a concurrent migration cannot then make the views
    stale, and the rollback drops them.
    """
    views = _plan_migration(connection, schema).view_statements
    if statements := [statement for table, statement in views.items() if table in query]:
        connection.execute("PRAGMA query_only = OFF")
        try:
            for statement in statements:
                connection.execute(statement)
        finally:
            connection.execute("PRAGMA query_only = ON")


def read_format_version(connection: sqlite3.Connection) -> int:
    """Return the format version of a database, or 0 if it has no schema yet."""
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def list_tables(schema: str) -> list[str]:
    """Return the names of the tables that the statements `schema` create."""
    return [item.name for item in _parse_schema(schema) if item.columns]


def _make_plan_key(connection: sqlite3.Connection, schema: str) -> tuple[object, ...]:
    return schema, *connection.execute("SELECT sql FROM main.sqlite_master")


@cached(LRUCache(maxsize=32), key=_make_plan_key, lock=Lock())
def _plan_migration(connection: sqlite3.Connection, schema: str) -> _MigrationPlan:
    stored_objects = {item.name: item for item in _inspect_database(connection)}
    writer_statements, view_statements = [], {}
    for name, statement, columns in _parse_schema(schema):
        stored = stored_objects.get(name)
        stored_names = {column.name for column in stored.columns} if stored else set()
        missing = [column for column in columns if column.name not in stored_names]
        if stored:
            writer_statements += [_format_add_column(name, column) for column in missing]
        else:
            writer_statements.append(statement)
        if missing:
            expressions = ", ".join(
                f'{c.default or "NULL"} AS "{c.name}"' if c in missing else f'"{c.name}"'
                for c in columns
            )
            source = f'FROM main."{name}"' if stored else "WHERE 0"
            view_statements[name] = f'CREATE TEMP VIEW "{name}" AS SELECT {expressions} {source}'
    return _MigrationPlan(tuple(writer_statements), view_statements)


def _format_add_column(table: str, column: _Column) -> str:
    constraints = " NOT NULL" if column.not_null else ""
    constraints += f" DEFAULT {column.default}" if column.default else ""
    return f'ALTER TABLE "{table}" ADD COLUMN "{column.name}" {column.sql_type}{constraints}'


@cache
def _parse_schema(schema: str) -> tuple[_SchemaObject, ...]:
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(schema)
        return _inspect_database(connection)


def _inspect_database(connection: sqlite3.Connection) -> tuple[_SchemaObject, ...]:
    objects_query = "SELECT name, sql FROM main.sqlite_master WHERE name NOT GLOB 'sqlite_*'"
    columns_query = "SELECT name, type, \"notnull\", dflt_value FROM pragma_table_info(?, 'main')"
    return tuple(
        _SchemaObject(
            name, sql, tuple(map(_Column._make, connection.execute(columns_query, [name])))
        )
        for name, sql in connection.execute(f"{objects_query} ORDER BY rowid").fetchall()
    )
