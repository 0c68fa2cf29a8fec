"""Reading an audit file, and a proxy's HTTP side."""

import http.client
import json
import subprocess
from pathlib import Path
from typing import Any

from harness.mcp import Json, http_port
from harness.proxy import Proxy, Setting, run_pgtether
from harness.waiting import PATIENCE_S, wait_until

ADMIN_TOKEN = "an-admin-t0ken"
# Settings for `serve`. The audit file lands in the proxy's folder.
WATCHED: dict[str, Setting] = {
    "http": "127.0.0.1:0",
    "admin_token": ADMIN_TOKEN,
    "audit": "audit.jsonl",
}


def records(path: Path, count: int = 0, /, **fields: object) -> list[Json]:
    """Those that have `fields`, once there are at least `count`."""

    def read() -> list[Json]:
        whole_lines = path.read_bytes().split(b"\n")[:-1]
        return [each for each in map(json.loads, whole_lines) if fields.items() <= each.items()]

    wait_until(lambda: len(read()) >= count, f"{count} audit records have {fields}")
    return read()


def pick(record: Json, *keys: str) -> tuple[Any, ...]:
    return tuple(record.get(key) for key in keys)


class Operator:
    """Someone who has the admin token of a proxy that was started with WATCHED."""

    def __init__(self, proxy: Proxy) -> None:
        self.proxy = proxy
        self.port = http_port(proxy)

    def request(
        self, path: str, body: str | None = None, token: str = "", **headers: str
    ) -> tuple[int, str]:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, PATIENCE_S)
        if token:
            headers["Authorization"] = f"Bearer {token}"
        connection.request("GET" if body is None else "POST", path, body, headers)
        response = connection.getresponse()
        answer = response.status, response.read().decode()
        connection.close()
        return answer

    def run(self, *arguments: str, token: str = ADMIN_TOKEN) -> subprocess.CompletedProcess[str]:
        address = f"127.0.0.1:{self.port}"
        return run_pgtether(
            self.proxy.folder, *arguments, PGTETHER_HTTP=address, PGTETHER_ADMIN_TOKEN=token
        )

    def do(self, *arguments: str) -> str:
        result = self.run(*arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def status(self) -> Json:
        return dict(json.loads(self.request("/admin/status", token=ADMIN_TOKEN)[1]))

    def sessions(self, state: str, count: int = 1) -> list[Json]:
        """Those in `state`, once there are `count`."""
        found: list[Json] = []

        def look() -> bool:
            found[:] = [each for each in self.status()["sessions"] if each["state"] == state]
            return len(found) == count

        wait_until(look, f"{count} sessions are {state}")
        return found

    def metrics(self) -> dict[str, float]:
        lines = self.request("/metrics")[1].splitlines()
        samples = [line.rpartition(" ") for line in lines if not line.startswith("#")]
        return {name: float(value) for name, _, value in samples}
