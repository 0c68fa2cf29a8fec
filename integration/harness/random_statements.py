"""Random writes and DDL for a schema from harness.random_schema."""

import itertools
import random
from collections.abc import Iterator

from harness.random_schema import (
    COLUMNS,
    DATA_SCHEMAS,
    MAX_INITIAL_ROWS,
    PARTITION_BOUND,
    Schema,
    Table,
)
from harness.write_oracle import Statement, WriteOracle


def quote_literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


class StatementGenerator:
    """Writes statements for the tables that exist in the oracle's current snapshot."""

    def __init__(
        self, rng: random.Random, schema: Schema, oracle: WriteOracle, server_version: int
    ) -> None:
        self.rng = rng
        self.tables = list(schema.tables)
        self.oracle = oracle
        self.server_version = server_version
        self.counter = itertools.count(1)

    def choose_table(self, other_than_root: str | None = None) -> Table:
        tables = [
            table
            for table in self.tables
            if table.name in self.oracle.snapshot and table.root != other_than_root
        ]
        # A statement on a table that does not exist is one more failing statement.
        return self.rng.choice(tables or [Table("public.missing", "public.missing")])

    def make_deferred_write(self) -> Statement:
        """DML on a table with a deferred trigger, or any statement if the schema has none."""
        names = {table.parent for table in self.tables if table.link == "deferred"}
        tables = [table for table in self.tables if table.name in names]
        if not tables:
            return self.make_statement()
        kind, sql = self.make_dml(self.rng.choice(tables))
        return Statement(sql, kind)

    def get_ids(self, table_name: str | None) -> list[int]:
        names = (table_name, f"{table_name}_low", f"{table_name}_high")
        snapshot = self.oracle.snapshot
        return sorted(key for name in names if name in snapshot for key in snapshot[name].rows)

    def choose_id_range(self, table: Table) -> tuple[int, int]:
        ids = self.get_ids(table.name) or [0]
        selected = ids[self.rng.randrange(len(ids)) // 2 :][: self.rng.randint(1, 12)]
        return selected[0], selected[-1]

    def allocate_ids(self) -> range:
        """IDs that no row has had, so that the diff cannot mistake an insert for an update."""
        first = next(self.counter) * 100
        return range(first, first + self.rng.randint(1, 12))

    def choose_parent_id(self, table: Table) -> str:
        return self.rng.choice([*map(str, self.get_ids(table.parent))] or ["null"])

    def make_insert(self, table: Table) -> str:
        ids = self.allocate_ids()
        return (
            f"insert into {table.name} (id, parent_id, version) select n,"
            f" {self.choose_parent_id(table)}, 0 from generate_series({ids[0]}, {ids[-1]}) n"
        )

    def make_dml(self, table: Table) -> tuple[str, str]:
        """Returns the kind and the SQL of one INSERT, UPDATE, DELETE or MERGE."""
        name = table.name
        low, high = self.choose_id_range(table)
        condition = f"id between {low} and {high}"
        ids = self.allocate_ids()[:6]
        source = (
            f"select id from {name} where {condition}"
            f" union all select generate_series({ids[0]}, {ids[-1]})"
        )
        templates = {
            "insert": self.make_insert(table),
            "update": f"update {name} set version = version + 1 where {condition}",
            "delete": f"delete from {name} where {condition}",
            "upsert": f"insert into {name} as target (id, version) select id, 0 from ({source}) s"
            " on conflict (id) do update set version = target.version + 1",
        }
        if self.server_version >= 15:
            templates["merge"] = (
                f"merge into {name} target using ({source}) s on target.id = s.id"
                " when matched and s.id % 2 = 0 then delete"
                " when matched then update set version = target.version + 1"
                " when not matched then insert (id, version) values (s.id, 0)"
            )
        if table.is_partitioned:
            bound = self.rng.randint(2, PARTITION_BOUND)
            templates["partition move"] = f"update {name} set id = id + {ids[0]} where id < {bound}"
        weights = [3 if kind in ("update", "delete") else 1 for kind in templates]
        return self.rng.choices(list(templates.items()), weights)[0]

    def make_ddl(self, table: Table) -> tuple[str, str]:
        name = table.name
        snapshot = self.oracle.snapshot.get(name)
        # The oracle needs the first three columns.
        columns = (snapshot.columns[3:] if snapshot else []) or ["missing"]
        dropped_columns = self.rng.sample(columns, min(len(columns), self.rng.randint(1, 2)))
        cascade = self.rng.choice(["", " cascade", " cascade"])
        default = self.rng.choice(["", " default 1", " default 1 + floor(random())"])
        leaf = self.rng.choice(table.partitions or [name])
        templates = {
            "truncate": f"truncate {self.rng.choice([name, leaf])}{cascade}",
            "drop table": f"drop table {self.rng.choice([name, leaf])}{cascade}",
            "drop column": f"alter table {name} "
            + ", ".join(f"drop column {column}" for column in dropped_columns),
            "add column": f"alter table {name} add column c{next(self.counter)} int{default}",
            "alter type": f"alter table {name} alter column {self.rng.choice(columns)}"
            f" type {self.rng.choice(['text', 'varchar(20)'])}",
            "drop schema": f"drop schema {self.rng.choice(DATA_SCHEMAS)} cascade",
        }
        return self.rng.choices(list(templates.items()), (4, 3, 4, 3, 2, 1))[0]

    def make_create_table(self) -> Statement:
        name = f"{self.rng.choice(['public', 'public', 'pg_temp'])}.own{next(self.counter)}"
        self.tables.append(Table(name, name))
        rows = (
            "select n::bigint id, null::bigint parent_id, 0 as version, 'note'::text note"
            f" from generate_series(1, {self.rng.randint(1, MAX_INITIAL_ROWS // 2)}) n"
        )
        sql = self.rng.choice([f"({COLUMNS})", f"as {rows}", f"as {rows}"])
        return Statement(f"create table {name} {sql}", "create table")

    def wrap_in_routine(self, *statements: str) -> Statement:
        script = "; ".join(statements)
        dynamic = " ".join(
            f"execute {quote_literal(sql[:3])} || {quote_literal(sql[3:])};" for sql in statements
        )
        templates = [
            ("do", f"do $$ begin {script}; end $$"),
            ("do", f"do $$ begin {dynamic} end $$"),
            ("call", f"call routines.call_sql({quote_literal(script)})"),
            ("function", f"select routines.execute_sql({quote_literal(script)})"),
        ]
        kind, sql = self.rng.choice(templates)
        return Statement(sql, kind)

    def make_indirect_write(self, table: Table) -> Statement:
        name, base_name = table.name, table.base_name
        low, high = self.choose_id_range(table)
        selection = f"from {name} where id between {low} and {high}"
        other_dml = self.make_dml(self.choose_table(other_than_root=table.root))[1]
        templates = [
            ("cte", f"with done as (delete {selection} returning id) select count(*) from done"),
            ("cte", f"with done as (delete {selection}) {other_dml}"),
            ("cte", f"with done as ({self.make_insert(table)}) select 1"),
            ("explain", f"explain analyze {other_dml}"),
            ("call", f"call routines.update_{base_name}({low}, {high})"),
            ("function", f"select routines.delete_{base_name}({low}, {high})"),
            ("function", f"select routines.delete_{base_name}(id, id) {selection}"),
            ("function", f"select routines.truncate_{base_name}()"),
            (
                "do",
                f"do $$ declare key bigint; begin for key in select id {selection}"
                f" loop delete from {name} where id = key; end loop; end $$",
            ),
        ]
        kind, sql = self.rng.choice(templates)
        return Statement(sql, kind)

    def make_caught_exception(self, table: Table) -> Statement:
        """A DO block that rolls back DDL in a subtransaction, and keeps another write.

        It rolls back no DML: the proxy counts those rows, and no diff of the tables shows them.
        """
        undone = self.make_ddl(table)[1]
        kept = self.rng.choice([self.make_dml, self.make_dml, self.make_ddl])(table)[1]
        parts = [f"begin {undone}; raise 'undo'; exception when others then null; end", kept]
        self.rng.shuffle(parts)
        return Statement(f"do $$ begin {'; '.join(parts)}; end $$", "caught exception")

    def make_failing_statement(self, table: Table) -> Statement:
        templates = [
            "select 1 / 0",
            "insert into routines.commit_failure values (1)",
            f"do $$ begin {self.make_dml(table)[1]}; raise 'failure after a write'; end $$",
        ]
        return Statement(self.rng.choice(templates), "failure")

    def make_statement(self) -> Statement:
        table = self.choose_table()
        weights: dict[str, float] = {"dml": 8, "ddl": 4, "indirect": 4, "routine": 4, "create": 2}
        weights |= {"unqualified": 1.5, "copy": 1, "reload": 0.5, "caught": 1, "failure": 1.5}
        match self.rng.choices(list(weights), list(weights.values()))[0]:
            case "dml" | "ddl" as category:
                kind, sql = (self.make_dml if category == "dml" else self.make_ddl)(table)
                return Statement(sql, kind)
            case "indirect":
                return self.make_indirect_write(table)
            case "routine":
                parts = [self.rng.choice([self.make_dml, self.make_ddl])(table)]
                # DROP SCHEMA can reach the other tree, and the diff would then miss its writes.
                if parts[0][0] != "drop schema" and self.rng.random() < 0.5:
                    parts.append(self.make_dml(self.choose_table(other_than_root=table.root)))
                self.rng.shuffle(parts)
                return self.wrap_in_routine(*(sql for _, sql in parts))
            case "create":
                return self.make_create_table()
            case "unqualified":
                update = f"update {table.name} set version = version + 1"
                sql = self.rng.choice([update, f"delete from {table.name}"])
                return Statement(sql, "unqualified", None, (table.name, *table.partitions))
            case "copy":
                lines = "".join(f"{key}\t0\n" for key in self.allocate_ids())
                return Statement(f"copy {table.name} (id, version) from stdin", "copy", lines)
            case "reload":
                truncate = f"truncate {table.name} cascade"
                return self.wrap_in_routine(truncate, self.make_insert(table))
            case "caught":
                return self.make_caught_exception(table)
            case _:
                return self.make_failing_statement(table)

    def generate_transaction(self) -> Iterator[Statement]:
        """The caller passes each statement to the oracle before it requests the next."""
        make_next = self.make_deferred_write if self.rng.random() < 0.2 else self.make_statement
        if self.rng.random() < 0.55:
            yield make_next()
            return
        yield Statement("begin", "begin")
        for _ in range(self.rng.randint(1, 7)):
            depth, draw = self.oracle.savepoint_count, self.rng.random()
            if depth and (self.oracle.status == "E" or draw < 0.15):
                yield Statement(f"rollback to s{depth}", "rollback to")
            elif self.oracle.status == "E":
                break
            elif depth and draw < 0.25:
                yield Statement(f"release s{depth}", "release")
            elif draw > (0.85 if depth else 0.5):
                yield Statement(f"savepoint s{depth + 1}", "savepoint")
            yield make_next()
        if self.oracle.status == "E" and self.oracle.savepoint_count:
            yield Statement(f"rollback to s{self.oracle.savepoint_count}", "rollback to")
        end = self.rng.choices(["commit", "rollback"], (5, 1))[0]
        yield Statement(end, end)
