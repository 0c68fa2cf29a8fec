"""What an operator does, and what grows with the configuration or the audit file."""

import json
import time
from collections.abc import Callable
from pathlib import Path

from bench.clients import ClientError
from bench.usage import cpu_seconds, peak_memory
from bench.wide import texts
from bench.wide.lab import Case, Command, Cost, Lab, Request
from harness.audit import ADMIN_TOKEN, Operator, records
from harness.mcp import HttpClient, http_config
from harness.target import Role

COMMAND_LINE = "command line"


def _member(number: int) -> Role:
    return Role(f"member_{number}", f"the-secret-of-member-{number}")


def _team(lab: Lab, principals: int) -> str:
    """Each has a secret, a tenant and a quota."""
    members = (_member(number) for number in range(principals))
    return http_config(
        lab.db,
        admin_token=ADMIN_TOKEN,
        policies={"default": {"quotas": [{"per": "1h", "statements": 1_000_000}]}},
        principals={each.name: {"secret": each.password, "tenant": each.name} for each in members},
    )


class _Start:
    def __init__(self, lab: Lab, principals: int) -> None:
        self._lab = lab
        self._config = _team(lab, principals)

    def cost(self, seconds: float) -> Cost:
        start = time.perf_counter()
        pid = self._lab.serve(self._config).pid
        return Cost(time.perf_counter() - start, cpu_seconds(pid), peak_memory(pid))


def _reload(lab: Lab, principals: int) -> Request:
    proxy = lab.serve(_team(lab, principals))
    return Request(proxy.pid, proxy.reload)


def _login(lab: Lab, principals: int) -> Request:
    proxy = lab.serve(_team(lab, principals))
    last = proxy.as_role(_member(principals - 1))
    last.connect().close()
    return Request(proxy.pid, lambda: last.connect().close())


def _bearer(lab: Lab, principals: int) -> Request:
    proxy = lab.serve(_team(lab, principals))
    client = HttpClient(proxy, _member(principals - 1).password)
    client.sql("select 1")
    return Request(proxy.pid, lambda: client.sql("select 1").result)


def _after_use(lab: Lab, principals: int) -> Operator:
    """Of a proxy that has counted a call by each principal. `tools/list` would not be counted."""
    proxy = lab.serve(_team(lab, principals))
    client = HttpClient(proxy, "")
    for number in range(principals):
        client.headers["Authorization"] = f"Bearer {_member(number).password}"
        client.call("get_results", continuation="none")
    return Operator(proxy)


def _get(path: str) -> Callable[[Lab, int], Request]:
    def prepare(lab: Lab, principals: int) -> Request:
        operator = _after_use(lab, principals)

        def run() -> None:
            status, body = operator.request(path, token=ADMIN_TOKEN)
            if status != 200:
                raise ClientError(body)

        return Request(operator.proxy.pid, run)

    return prepare


def _status(lab: Lab, principals: int) -> Command:
    address = f"127.0.0.1:{_after_use(lab, principals).port}"
    return Command(lab.folder, ["status", "--http", address, "--admin-token", ADMIN_TOKEN])


def _with_team(subcommand: str, *arguments: str) -> Callable[[Lab, int], Command]:
    def prepare(lab: Lab, principals: int) -> Command:
        (lab.folder / "team.yaml").write_text(_team(lab, principals))
        return Command(lab.folder, [subcommand, "--config", "team.yaml", *arguments])

    return prepare


def _check_sql(lab: Lab, kilobytes: int) -> Command:
    arguments = ["check", "--access", "read-write", "--sql", "-"]
    return Command(lab.folder, arguments, texts.inserts(kilobytes))


def _doctor(lab: Lab, tables: int) -> Command:
    lab.use_tables(tables)
    return Command(lab.folder, ["doctor", "--upstream", lab.db.url])


def _audit_file(lab: Lab, count: int) -> Path:
    """Copies of a real record, with 1,000 digests and an operation id of its own for each."""
    file = lab.folder / "audit.jsonl"
    lab.serve(audit=file).connect().execute("select id, name from item where id = 1 order by name")
    (record,) = records(file, 1, event="statement")
    line = json.dumps(record | {"digest": "%016x", "operation_id": "%016x"}, separators=(",", ":"))
    with file.open("w") as output:
        output.writelines(line % (number % 1000, number) + "\n" for number in range(count))
    return file


def _audit(*arguments: str) -> Callable[[Lab, int], Command]:
    return lambda lab, count: Command(lab.folder, ["audit", _audit_file(lab, count), *arguments])


CASES = [
    Case("start", COMMAND_LINE, "`serve`, until it listens; principals", 100, _Start),
    Case("reload", "SIGHUP", "A reload; principals", 100, _reload),
    Case("login", "wire", "A login with a secret; principals", 100, _login),
    Case("bearer", "MCP, HTTP", "`select 1` by a bearer token; principals", 100, _bearer),
    Case("metrics", "HTTP", "`/metrics`; principals", 100, _get("/metrics")),
    Case("admin-status", "HTTP", "`/admin/status`; principals", 100, _get("/admin/status")),
    Case("status", COMMAND_LINE, "`status`; principals", 100, _status),
    Case("check", COMMAND_LINE, "`check`; principals", 100, _with_team("check")),
    Case("exec", COMMAND_LINE, "`exec -- true`; principals", 100, _with_team("exec", "--", "true")),
    Case("check-sql", COMMAND_LINE, "`check --sql` of INSERTs; kB", 1024, _check_sql),
    Case("doctor", COMMAND_LINE, "`doctor`; tables", 500, _doctor),
    Case("audit", COMMAND_LINE, "`audit`; records", 100_000, _audit()),
    Case(
        "audit-operation",
        COMMAND_LINE,
        "`audit --operation`; records",
        100_000,
        _audit("--operation", f"{0xABCD:016x}"),
    ),
]
