"""Through PostgreSQL's protocol."""

from collections.abc import Callable
from functools import partial

from bench.clients import ClientError
from bench.wide import texts
from bench.wide.lab import Case, Lab, Request
from harness.proxy import Proxy, Setting
from harness.redis_server import RedisServer
from harness.waiting import wait_until

_WRITER: dict[str, Setting] = {
    "access": "read-write",
    "max_rows_changed": 1_000_000,
    "statement_timeout": "2min",
}
_QUOTA = "[{per: 1h, statements: 1e9, rows: 1e9, bytes: 1TB, time: 1d}]"


def _sender(proxy: Proxy) -> Callable[[str], None]:
    """Sends a Query through libpq, which takes less of the time than a driver in Python would."""
    connection = proxy.connect().pgconn

    def send(sql: str) -> None:
        if error := connection.exec_(sql.encode()).error_message:
            raise ClientError(error.decode())

    return send


def _query(text: Callable[[int], str], **settings: Setting) -> Callable[[Lab, int], Request]:
    def prepare(lab: Lab, size: int) -> Request:
        proxy = lab.serve(None, **settings)
        return Request(proxy.pid, partial(_sender(proxy), text(size)))

    return prepare


def _one_by_one(proxy: Proxy, statements: list[str]) -> Request:
    send = _sender(proxy)

    def run() -> None:
        for sql in statements:
            send(sql)

    return Request(proxy.pid, run)


def _series(
    statements: Callable[[int], list[str]], **settings: Setting
) -> Callable[[Lab, int], Request]:
    return lambda lab, size: _one_by_one(lab.serve(None, **settings), statements(size))


def _reads(count: int) -> list[str]:
    return [f"select * from item where id = {n}" for n in range(count)]


def _prepared(count: int) -> list[str]:
    return [
        *(f"prepare read_{n} as {sql}" for n, sql in enumerate(_reads(count))),
        *(f"execute read_{n}" for n in range(count)),
        "deallocate all",
    ]


def _cursors(count: int) -> list[str]:
    return [
        "begin",
        *(f"declare cursor_{n} cursor for table item" for n in range(count)),
        *(f"fetch 10 from cursor_{n}" for n in range(count)),
        "commit",
    ]


def _savepoints(count: int) -> list[str]:
    return ["begin", *(f"savepoint point_{n}" for n in range(count)), "rollback"]


def _parameter(lab: Lab, kilobytes: int) -> Request:
    proxy = lab.serve()
    read = partial(proxy.connect().execute, "select length(%s)", ["x" * (kilobytes * 1024)])
    return Request(proxy.pid, read)


def _audited(lab: Lab, kilobytes: int) -> Request:
    file = lab.folder / "audit.jsonl"
    proxy = lab.serve(audit=file)
    send, sql = _sender(proxy), texts.in_list(kilobytes)

    def run() -> None:
        earlier = file.read_text().count('"event":"statement"')
        send(sql)
        wait_until(lambda: file.read_text().count('"event":"statement"') > earlier, "its record")

    return Request(proxy.pid, run)


def _on_redis(lab: Lab, count: int) -> Request:
    redis = RedisServer(lab.folder, lab.db.cleanup)
    return _one_by_one(lab.serve(quotas=_QUOTA, state=redis.url), _reads(count))


def _dump(lab: Lab, tables: int) -> Request:
    lab.use_tables(tables)
    proxy = lab.serve()

    def run() -> None:
        if errors := proxy.pg_dump("--schema-only", "--file=/dev/null").stderr:
            raise ClientError(errors)

    return Request(proxy.pid, run)


def _case(name: str, description: str, size: int, prepare: Callable[[Lab, int], Request]) -> Case:
    return Case(name, "wire", description, size, prepare)


CASES = [
    _case("in-small", "An IN list; kB", 2, _query(texts.in_list)),
    _case("in", "An IN list; kB", 1024, _query(texts.in_list)),
    _case("in-cost", "An IN list under `max_cost`; kB", 1024, _query(texts.in_list, max_cost=1e9)),
    _case("in-audit", "An IN list with an audit file; kB", 1024, _audited),
    _case("values", "INSERT of many rows; kB", 1024, _query(texts.values, **_WRITER)),
    _case("inserts", "INSERTs in one Query; kB", 1024, _query(texts.inserts, **_WRITER)),
    _case("selects", "SELECTs in one Query; kB", 100, _query(texts.selects)),
    _case("string", "A string; kB", 1024, _query(texts.string)),
    _case("parameter", "A parameter; kB", 1024, _parameter),
    _case("do", "A DO block; kB", 100, _query(texts.do_block, access="schema")),
    _case("columns", "20 rows; columns", 160, _query(texts.columns)),
    _case("reads", "Small reads", 200, _series(_reads)),
    _case("reads-cost", "Small reads under `max_cost`", 200, _series(_reads, max_cost=1e9)),
    _case("reads-sqlite", "Small reads, quota on SQLite", 200, _series(_reads, quotas=_QUOTA)),
    _case("reads-redis", "Small reads, quota on Redis", 200, _on_redis),
    _case("prepared", "PREPARE, then EXECUTE each; statements", 500, _series(_prepared)),
    _case("cursors", "DECLARE, then FETCH each; cursors", 500, _series(_cursors)),
    _case("savepoints", "Nested savepoints", 500, _series(_savepoints)),
    _case("pg-dump", "`pg_dump --schema-only`; tables", 500, _dump),
]
