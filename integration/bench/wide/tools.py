"""Through MCP, on both transports."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import Any

from bench.clients import ClientError
from bench.wide import texts
from bench.wide.lab import Case, Lab, Request
from harness.cluster import SUPERUSER
from harness.mcp import Envelope, HttpClient, Json, McpClient, StdioClient, http_config
from harness.principals import AGENT, principal
from harness.proxy import as_yaml

STDIO = "MCP, stdio"
HTTP = "MCP, HTTP"


@dataclass(frozen=True)
class Server:
    """Starts pgtether on one of the transports."""

    lab: Lab
    transport: str

    def request(
        self, run: Callable[[McpClient], object], policy: Json | None = None, **keys: object
    ) -> Request:
        keys["policies"] = {"default": policy or {}}
        client: McpClient
        if self.transport == STDIO:
            client = stdio = StdioClient(self.lab.db, self.lab.folder, {}, as_yaml(**keys))
            pid = stdio.process.pid
        else:
            proxy = self.lab.serve(http_config(self.lab.db, principals=principal(AGENT), **keys))
            client, pid = HttpClient(proxy, AGENT.password), proxy.pid
        # The login is not what is measured.
        client.sql("select 1")
        return Request(pid, lambda: run(client))

    def call(self, tool: str, /, policy: Json | None = None, **arguments: Any) -> Request:
        return self.request(lambda client: client.call(tool, **arguments).result, policy)


def _read_to_end(client: McpClient, first: Envelope) -> None:
    *_, last = client.pages(first)
    if not last.result["is_complete"]:
        raise ClientError(last["summary"])


def _in_list(server: Server, kilobytes: int) -> Request:
    return server.call("run_sql", sql=texts.in_list(kilobytes))


def _array(server: Server, length: int) -> Request:
    sql = "select count(*) from item where id = any($1)"
    return server.call("run_sql", sql=sql, params=[list(range(length))])


def _columns(server: Server, number: int) -> Request:
    return server.call("run_sql", sql=texts.columns(number), page_bytes=256 * 1024)


def _paging(server: Server, rows: int) -> Request:
    sql = f"table item limit {rows}"
    return server.request(lambda client: _read_to_end(client, client.sql(sql)))


def _explain(server: Server, partitions: int) -> Request:
    server.lab.use_tables(partitions * 5)
    return server.call("explain_query", sql="table event")


def _overview(server: Server, tables: int) -> Request:
    server.lab.use_tables(tables)
    return server.request(lambda client: _read_to_end(client, client.call("describe_schema")))


def _describe(name: str) -> Callable[[Server, int], Request]:
    def prepare(server: Server, tables: int) -> Request:
        server.lab.use_tables(tables)
        return server.call("describe_schema", name=name)

    return prepare


def _misspelt(sql: str) -> Callable[[Server, int], Request]:
    def prepare(server: Server, tables: int) -> Request:
        server.lab.use_tables(tables)
        return server.request(lambda client: client.sql(sql).error["suggestions"])

    return prepare


def _doctor(server: Server, tables: int) -> Request:
    server.lab.use_tables(tables)
    return server.call("doctor")


def _write(text: Callable[[int], str]) -> Callable[[Server, int], Request]:
    def prepare(server: Server, size: int) -> Request:
        sql, keys = text(size), map(str, count())
        return server.request(
            lambda client: client.call("run_write", sql=sql, idempotency_key=next(keys)).result,
            {"access": "read-write", "max_rows_changed": 1_000_000},
        )

    return prepare


def _updates(statements: int) -> str:
    return ";".join(f"update item set name = name where id = {n}" for n in range(statements))


def _approved(run: Callable[[McpClient], object]) -> Callable[[Server, int], Request]:
    operation = {
        "description": "The items from a key on",
        "sql": "select * from item where id >= $1 order by id limit 10",
        "parameters": [{"name": "first", "type": "int"}],
    }
    return lambda server, number: server.request(
        run, operations={f"items_{n}": operation for n in range(number)}
    )


def _keyset(server: Server, rows: int) -> Request:
    operation = {"description": "Items", "sql": f"table item limit {rows}", "order_by": ["id"]}
    return server.request(
        lambda client: _read_to_end(client, client.call("items")),
        {"max_rows": 500, "max_pages": 1000},
        operations={"items": operation},
    )


def _export(server: Server, rows: int) -> Request:
    sql, paths = f"select * from item, generate_series(1, {rows // 10_000})", map(str, count())
    return server.request(
        lambda client: client.call("export_query", sql=sql, path=next(paths)).result,
        {"exports": ["out"]},
        exports={"out": server.lab.folder.as_uri()},
    )


def _clone(server: Server, tables: int) -> Request:
    server.lab.use_tables(tables)
    db = server.lab.db

    def run(client: McpClient) -> object:
        sandbox = client.call("clone_database").result["profile"]
        return client.call("delete_database", profile=sandbox).result

    profiles = {"source": db.url, "scratch": db.as_role(SUPERUSER).in_database("postgres").url}
    return server.request(run, profiles=profiles, sandboxes="scratch")


_FEATURES: list[tuple[str, str, int, Callable[[Server, int], Request]]] = [
    ("in-small", "`run_sql`, an IN list; kB", 2, _in_list),
    ("in", "`run_sql`, an IN list; kB", 1024, _in_list),
    ("array", "`run_sql`, a list in `params`; items", 10_000, _array),
    ("columns", "`run_sql`, 20 rows; columns", 160, _columns),
    ("paging", "Every page of a result; rows", 1000, _paging),
    ("explain", "`explain_query`; partitions", 100, _explain),
    ("overview", "`describe_schema`, every page; tables", 500, _overview),
    ("table", "`describe_schema` of one table; tables", 500, _describe("invoice_7")),
    ("partitioned", "`describe_schema` of a partitioned one; tables", 500, _describe("event")),
    ("near-table", "A misspelt table; tables", 500, _misspelt("table invoise_7")),
    ("near-column", "A misspelt column; tables", 500, _misspelt("select amont from invoice_7")),
    ("doctor", "`doctor`; tables", 500, _doctor),
    ("write-values", "`run_write` of many rows; kB", 100, _write(texts.values)),
    ("write-updates", "`run_write`; statements", 10, _write(_updates)),
    ("list", "`tools/list`; approved operations", 100, _approved(McpClient.tools)),
    (
        "approved",
        "A call of one of them; approved operations",
        100,
        _approved(lambda client: client.call("items_99", first=7).result),
    ),
    ("keyset", "An approved operation past `max_rows`; rows", 1000, _keyset),
    ("export", "`export_query`; rows", 50_000, _export),
    ("clone", "`clone_database` and `delete_database`; tables", 50, _clone),
]


def _on(transport: str, prepare: Callable[[Server, int], Request]) -> Callable[[Lab, int], Request]:
    return lambda lab, size: prepare(Server(lab, transport), size)


CASES = [
    Case(f"{prefix}-{name}", transport, description, size, _on(transport, prepare))
    for name, description, size, prepare in _FEATURES
    for prefix, transport in (("stdio", STDIO), ("http", HTTP))
]
