"""Predicts the write budgets' decisions by running each statement on a reference database.

An effect is the diff of the tables' contents before and after. No statistics counter is read.
"""

import json
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

from harness.messages import COPY_DONE, copy_data, query
from harness.random_schema import DATA_SCHEMAS
from harness.wire import Wire

CHANGED = "max_rows_changed"
INSERTED = "max_rows_inserted"
DROPPED = "max_rows_dropped"
HOURLY = "max_rows_changed_per_hour"

_LIST_TABLES = f"""
select c.oid, case relpersistence when 't' then 'pg_temp' else nspname end || '.' || relname,
       relfilenode, relkind = 'p', exists (select from pg_rewrite where ev_class = c.oid),
       (select json_agg(attname order by attnum) from pg_attribute
        where attrelid = c.oid and attnum > 0 and not attisdropped)
from pg_class c join pg_namespace n on n.oid = relnamespace
where relkind in ('r', 'p') and (nspname in {DATA_SCHEMAS} or n.oid = pg_my_temp_schema())
"""

_RUN_DEFERRED_TRIGGERS = "set constraints all immediate"

Row = dict[str, Any]


@dataclass(frozen=True)
class TableSnapshot:
    oid: str
    file_node: str
    is_partitioned: bool
    has_rules: bool
    columns: list[str]
    # By `id`. Those of a partitioned table are in its partitions' snapshots.
    rows: dict[int, Row]


Snapshot = dict[str, TableSnapshot]
# For each table, its nonzero counts of "inserted", "updated", "deleted" and "dropped".
Effect = dict[str, dict[str, int]]


@dataclass(frozen=True)
class Statement:
    sql: str
    # Names the generator's template, for the coverage assertions.
    kind: str
    copy_input: str | None = None
    # Set for an UPDATE or DELETE with no WHERE: the table, then its partitions.
    unqualified_target: tuple[str, ...] = ()

    def encode_copy_input(self) -> bytes:
        return b"" if self.copy_input is None else copy_data(self.copy_input) + COPY_DONE


@dataclass(frozen=True)
class Prediction:
    # Of the server's own error.
    sqlstate: str | None = None
    tags: list[str] = field(default_factory=list)
    effect: Effect = field(default_factory=dict)
    # For each table with a drop that is exempt from max_rows_dropped, that drop's count (maybe 0).
    exempt_dropped: dict[str, int] = field(default_factory=dict)
    # For each budget, the value that is compared with its limit.
    usage: dict[str, int] = field(default_factory=dict)
    exceeded_budgets: list[str] = field(default_factory=list)
    is_refused_before_execution: bool = False
    # Set for a statement in autocommit that would pass without its deferred triggers.
    fails_at_implicit_commit: bool = False

    @property
    def is_error(self) -> bool:
        return bool(self.sqlstate or self.exceeded_budgets)


def is_temporary(table_name: str) -> bool:
    return table_name.startswith("pg_temp.")


def take_snapshot(connection: Wire) -> Snapshot:
    tables = [[str(value) for value in row] for row in connection.ok(_LIST_TABLES).rows]
    aggregates = (f"(select json_agg(t) from only {name} t)" for _, name, *_ in tables)
    (contents,) = connection.ok(f"select {', '.join(aggregates)}").rows
    snapshot = {}
    for table, content in zip(tables, contents, strict=True):
        oid, name, file_node, is_partitioned, has_rules, columns = table
        rows = {row["id"]: row for row in json.loads(content or "[]")}
        snapshot[name] = TableSnapshot(
            oid, file_node, is_partitioned == "t", has_rules == "t", json.loads(columns), rows
        )
    return snapshot


def get_permanent_contents(snapshot: Snapshot) -> dict[str, tuple[list[str], dict[int, Row]]]:
    """The part of a snapshot that is equal in two databases that ran the same statements."""
    return {
        name: (table.columns, table.rows)
        for name, table in snapshot.items()
        if not is_temporary(name)
    }


def _count_values(table: TableSnapshot, columns: set[str]) -> int:
    return sum(row[column] is not None for row in table.rows.values() for column in columns)


def _is_emptied_by_ddl(before: TableSnapshot, after: TableSnapshot | None) -> bool:
    """TRUNCATE and a rewrite both assign a new file node, but a rewrite keeps the rows."""
    if after is None or after.oid != before.oid:
        return True
    return after.file_node != before.file_node and before.rows.keys().isdisjoint(after.rows)


def _diff_table(before: TableSnapshot | None, after: TableSnapshot | None) -> dict[str, int]:
    counts: Counter[str] = Counter()
    old_rows = before.rows if before else {}
    new_rows = after.rows if after else {}
    if before and _is_emptied_by_ddl(before, after):
        counts["dropped"], old_rows = len(old_rows), {}
    elif before and after:
        counts["dropped"] = _count_values(before, set(before.columns) - set(after.columns))
    counts["inserted"] = len(new_rows.keys() - old_rows.keys())
    counts["deleted"] = len(old_rows.keys() - new_rows.keys())
    for key in old_rows.keys() & new_rows.keys():
        old, new = old_rows[key], new_rows[key]
        # A foreign key's action changes `parent_id`. Every other update increments `version`.
        counts["updated"] += new["version"] - old["version"]
        counts["updated"] += new["parent_id"] != old["parent_id"]
    return dict(+counts)


def _count_changed(counts: dict[str, int]) -> int:
    return counts.get("updated", 0) + counts.get("deleted", 0)


class WriteOracle:
    """Keeps the reference database in the state that the proxy's database is expected to have."""

    def __init__(self, reference: Wire, limits: dict[str, int]) -> None:
        """A budget that is not in `limits` is unlimited."""
        self._reference = reference
        self._limits = limits
        self.snapshot = take_snapshot(reference)
        # Tables and columns that are not in this snapshot were created through the proxy.
        self._initial_snapshot = self.snapshot
        # As in ReadyForQuery: I, T or E.
        self.status = "I"
        self._hourly_usage = 0
        # The hourly usage at BEGIN, and then at each open savepoint.
        self._saved_hourly_usage: list[int] = []

    @property
    def savepoint_count(self) -> int:
        return len(self._saved_hourly_usage) - 1

    def predict(self, statement: Statement) -> Prediction:
        """Savepoint statements must name the innermost savepoint."""
        match statement.kind:
            case "begin" | "savepoint":
                self._saved_hourly_usage.append(self._hourly_usage)
            case "release":
                self._saved_hourly_usage.pop()
            case "rollback to":
                self._hourly_usage = self._saved_hourly_usage[-1]
            case "commit" if self.status == "T":
                return self._predict_commit()
            case "commit" | "rollback":
                self._hourly_usage = self._saved_hourly_usage[0]
                self._saved_hourly_usage.clear()
            case _ if self.status == "I":
                return self._predict_in_autocommit(statement)
            case _:
                return self._predict_in_block(statement)
        return Prediction(tags=self._execute_control(statement.sql))

    def _execute_control(self, sql: str) -> list[str]:
        replies = self._reference.ok(sql)
        self.status = replies.status
        if "ROLLBACK" in replies.tags:
            self.snapshot = take_snapshot(self._reference)
        return replies.tags

    def _predict_in_autocommit(self, statement: Statement) -> Prediction:
        before = self.snapshot
        self._reference.ok("begin")
        prediction = immediate = self._measure(statement, before)
        if not immediate.sqlstate and not immediate.is_refused_before_execution:
            total = self._measure(Statement(_RUN_DEFERRED_TRIGGERS, "commit"), before)
            fails_at_commit = total.is_error and not immediate.is_error
            prediction = replace(
                total, tags=immediate.tags, fails_at_implicit_commit=fails_at_commit
            )
        if not prediction.is_error:
            self._hourly_usage = prediction.usage[HOURLY]
        self._execute_control("rollback" if prediction.is_error else "commit")
        return prediction

    def _predict_in_block(self, statement: Statement) -> Prediction:
        # TRUNCATE reuses a file node that was assigned in the same subtransaction.
        self._reference.ok("savepoint oracle")
        prediction = self._measure(statement, self.snapshot)
        if prediction.is_error:
            self.status = self._reference.query("select 1 / 0").status
        else:
            self._hourly_usage = prediction.usage[HOURLY]
        return prediction

    def _predict_commit(self) -> Prediction:
        prediction = self._measure(Statement(_RUN_DEFERRED_TRIGGERS, "commit"), self.snapshot)
        usage_at_begin = self._saved_hourly_usage[0]
        self._hourly_usage = usage_at_begin if prediction.is_error else prediction.usage[HOURLY]
        self._saved_hourly_usage.clear()
        tags = self._execute_control("rollback" if prediction.is_error else "commit")
        return replace(prediction, tags=tags)

    def _measure(self, statement: Statement, before: Snapshot) -> Prediction:
        """Runs `statement`, and compares all changes since the snapshot `before` to the limits."""
        if refusal := self._check_unqualified(statement):
            return refusal
        replies = self._reference.exchange(query(statement.sql), statement.encode_copy_input())
        if replies.errors:
            return Prediction(sqlstate=replies.error.sqlstate)

        after = self.snapshot = take_snapshot(self._reference)
        diffs = {name: _diff_table(before.get(name), after.get(name)) for name in before | after}
        effect = {name: counts for name, counts in diffs.items() if counts}
        exempt_dropped = {
            name: exempt_count
            for name, table in before.items()
            if (exempt_count := self._count_exempt_drop(name, table, after.get(name))) is not None
        }
        usage = self._compute_usage(effect, sum(exempt_dropped.values()))
        exceeded = [budget for budget, limit in self._limits.items() if usage[budget] > limit]
        return Prediction(None, replies.tags, effect, exempt_dropped, usage, exceeded)

    def _check_unqualified(self, statement: Statement) -> Prediction | None:
        names = [name for name in statement.unqualified_target if name in self.snapshot]
        if not names or is_temporary(names[0]) or self.snapshot[names[0]].has_rules:
            return None
        row_count = sum(len(self.snapshot[name].rows) for name in names)
        if row_count <= self._limits[CHANGED]:
            return None
        operation = "updated" if statement.sql.startswith("update") else "deleted"
        return Prediction(
            effect={names[0]: {operation: row_count}},
            usage={CHANGED: row_count},
            exceeded_budgets=[CHANGED],
            is_refused_before_execution=True,
        )

    def _count_exempt_drop(
        self, name: str, before: TableSnapshot, after: TableSnapshot | None
    ) -> int | None:
        """None if the statement dropped no table or column that was created through the proxy."""
        initial = self._initial_snapshot.get(name)
        if after is None or _is_emptied_by_ddl(before, after):
            return None if initial else len(before.rows)
        columns = set(before.columns) - {*after.columns, *(initial.columns if initial else ())}
        return _count_values(before, columns) if columns else None

    def _compute_usage(self, effect: Effect, exempt_dropped_count: int) -> dict[str, int]:
        usage = {CHANGED: 0, INSERTED: 0, DROPPED: -exempt_dropped_count}
        usage[HOURLY] = self._hourly_usage
        for name, counts in effect.items():
            usage[INSERTED] += counts.get("inserted", 0)
            usage[DROPPED] += counts.get("dropped", 0)
            if not is_temporary(name):
                usage[CHANGED] += _count_changed(counts)
            if name in self._initial_snapshot:
                usage[HOURLY] += _count_changed(counts)
        return usage
