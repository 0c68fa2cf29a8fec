"""Random schemas in which a diff of the tables' contents gives a statement's exact effect.

The tables form a forest. A child has one link to its parent (a foreign key, a trigger or a rule),
and a trigger or rule applies one operation to the child. So one statement on one table of a tree
never applies two different operations to a row. Repeated updates each increment `version`.
"""

import random
from dataclasses import dataclass

DATA_SCHEMAS = ("public", "archive")
COLUMNS = "id bigint primary key, parent_id bigint, version int, note text, amount int"
# A partitioned table has one partition for `id` below this value, and one for all other rows.
PARTITION_BOUND = 10
MAX_INITIAL_ROWS = 30

_OPERATIONS = ("insert", "update", "delete")
_LINKS = ("cascade", "cascade", "set null", "before", "after", "deferred", "deferred", "rule")

_COMMON_OBJECTS = """
drop schema if exists public, archive, routines cascade;
create schema public;
create schema archive;
create schema routines;
create function routines.execute_sql(sql text) returns int language plpgsql
  as $$ begin execute sql; return 1; end $$;
create procedure routines.call_sql(sql text) language plpgsql as $$ begin execute sql; end $$;
create function routines.skip_row() returns trigger language plpgsql
  as $$ begin return null; end $$;
create function routines.raise_error() returns trigger language plpgsql
  as $$ begin raise 'deferred failure'; end $$;
create table routines.commit_failure (id int);
create constraint trigger raise_error after insert on routines.commit_failure initially deferred
  for each row execute function routines.raise_error()
"""


@dataclass(frozen=True)
class Table:
    # Schema-qualified.
    name: str
    # The name of the root of its tree.
    root: str
    parent: str | None = None
    # One of _LINKS, if the table has a parent.
    link: str | None = None
    is_partitioned: bool = False

    @property
    def base_name(self) -> str:
        return self.name.partition(".")[2]

    @property
    def partitions(self) -> list[str]:
        return [f"{self.name}_low", f"{self.name}_high"] if self.is_partitioned else []


@dataclass(frozen=True)
class Schema:
    tables: list[Table]
    # Replaces the previous schema, and inserts the initial rows.
    setup_sql: str


def generate_schema(rng: random.Random) -> Schema:
    tables: list[Table] = []
    row_counts: dict[str, int] = {}
    statements = [_COMMON_OBJECTS]
    links: list[str] = []
    for index in range(rng.randint(4, 7)):
        name = f"{rng.choices(DATA_SCHEMAS, (3, 1))[0]}.t{index}"
        parent = rng.choice(tables) if index >= 2 and rng.random() < 0.85 else None
        lineage = (parent.root, parent.name, rng.choice(_LINKS)) if parent else (name, None, None)
        table = Table(name, *lineage, is_partitioned=rng.random() < 0.3)
        tables.append(table)
        row_counts[name] = rng.choice([0, 4, *rng.choices(range(10, MAX_INITIAL_ROWS + 1), k=6)])

        statements += _make_table(table)
        parent_row_count = row_counts[parent.name] if parent else 0
        statements.append(_make_rows(rng, table, row_counts[name], parent_row_count))
        statements += _make_routines(table)
        links += _make_link(rng, table) if parent else _make_root_override(rng, table)
    # The links come last, so that the initial rows fire no trigger or rule.
    return Schema(tables, ";\n".join(statements + links))


def _make_table(table: Table) -> list[str]:
    if not table.is_partitioned:
        return [f"create table {table.name} ({COLUMNS})"]
    low, high = table.partitions
    return [
        f"create table {table.name} ({COLUMNS}) partition by range (id)",
        f"create table {low} partition of {table.name}"
        f" for values from (minvalue) to ({PARTITION_BOUND})",
        f"create table {high} partition of {table.name}"
        f" for values from ({PARTITION_BOUND}) to (maxvalue)",
    ]


def _make_rows(rng: random.Random, table: Table, row_count: int, parent_row_count: int) -> str:
    parent_id = f"1 + n % {rng.randint(1, parent_row_count)}" if parent_row_count else "null"
    return (
        f"insert into {table.name} select n, {parent_id}, 0,"
        f" case when n % {rng.choice([1, 3, 7, 100])} = 0 then 'note' end,"
        f" case when n % {rng.choice([1, 2, 100])} = 0 then n end"
        f" from generate_series(1, {row_count}) n"
    )


def _make_routines(table: Table) -> list[str]:
    condition = "where id between $1 and $2"
    return [
        f"create function routines.delete_{table.base_name}(bigint, bigint) returns void"
        f" language sql as 'delete from {table.name} {condition}'",
        f"create procedure routines.update_{table.base_name}(bigint, bigint)"
        f" language sql as 'update {table.name} set version = version + 1 {condition}'",
        f"create function routines.truncate_{table.base_name}() returns void"
        f" language sql as 'truncate {table.name} cascade'",
    ]


def _make_root_override(rng: random.Random, table: Table) -> list[str]:
    """A trigger or rule that makes the command tag differ from what the statement's text says."""
    skip_trigger = (
        f"create trigger a_skip_row before update or delete on {table.name}"
        " for each row when (old.id % 3 = 0) execute function routines.skip_row()"
    )
    soft_delete_rule = (
        f"create rule soft_delete as on delete to {table.name}"
        f" do instead update {table.name} set version = version + 1 where id = old.id"
    )
    options: list[list[str]] = [[], [skip_trigger], [soft_delete_rule]]
    return rng.choices(options, (8, 1, 1))[0]


def _make_child_write(operation: str, child: Table, parent_row: str) -> str:
    """`parent_row` is the name of the record that holds the parent's row."""
    if operation == "update":
        return f"update {child.name} set version = version + 1 where parent_id = {parent_row}.id"
    if operation == "delete":
        return f"delete from {child.name} where parent_id = {parent_row}.id"
    # Unlike a sequence's value, the hash depends neither on row order nor on earlier rollbacks.
    key = f"(1::bigint << 40) + hashtext({parent_row}.id || ':' || {parent_row}.version)"
    return (
        f"insert into {child.name} (id, parent_id, version) select {key}, {parent_row}.id, 0"
        f" where not exists (select from {child.name} existing where existing.id = {key})"
    )


def _make_link(rng: random.Random, child: Table) -> list[str]:
    link = child.link
    if link in ("cascade", "set null"):
        return [
            f"alter table {child.name} add foreign key (parent_id) references {child.parent}"
            f" on delete {link} on update cascade"
        ]

    name = f"write_{child.base_name}"
    operation = rng.choice(_OPERATIONS)
    if link == "rule":
        event = rng.choice(_OPERATIONS)
        write = _make_child_write(operation, child, "new" if event == "insert" else "old")
        return [f"create rule {name} as on {event} to {child.parent} do also {write}"]

    function = f"""
        create function routines.{name}() returns trigger language plpgsql as $$
        declare
          parent_row record;
        begin
          if tg_op = 'DELETE' then parent_row := old; else parent_row := new; end if;
          if to_regclass('{child.name}') is not null then
            {_make_child_write(operation, child, "parent_row")};
          end if;
          return parent_row;
        end $$"""
    events = " or ".join(rng.sample(_OPERATIONS, rng.randint(2, 3)))
    trigger = (
        f"constraint trigger {name} after {events} on {child.parent} initially deferred"
        if link == "deferred"
        else f"trigger {name} {link} {events} on {child.parent}"
    )
    return [function, f"create {trigger} for each row execute function routines.{name}()"]
