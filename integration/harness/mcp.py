"""MCP clients that hide nothing, for both transports. The official ones are in clients/."""

import http.client
import itertools
import json
import os
import ssl
import subprocess
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol

from harness.cluster import Database
from harness.proxy import (
    Proxy,
    Serve,
    Setting,
    as_yaml,
    binary,
    default_settings,
    flags,
    private_environment,
    stop_proxy,
)
from harness.target import Target
from harness.waiting import PATIENCE_S, wait_until

Json = dict[str, Any]

# Version 22 or later, which the conformance suite and DBHub need.
NODE = os.environ.get("PGTETHER_TEST_NODE", "node")


class Envelope(dict[str, Any]):
    @property
    def result(self) -> Json:
        assert self["ok"], self["errors"]
        return dict(self["result"])

    @property
    def rows(self) -> list[list[Any]]:
        return list(self.result["rows"])

    @property
    def error(self) -> Json:
        assert not self["ok"], self["summary"]
        (error,) = self["errors"]
        return dict(error)

    @property
    def code(self) -> str:
        return str(self.error["code"])

    @property
    def continuation(self) -> str:
        assert self.result["continuation"], self["summary"]
        return str(self.result["continuation"])

    @property
    def warning_codes(self) -> list[str]:
        return [warning["code"] for warning in self["warnings"]]


def envelope_in(response: Json) -> Envelope:
    """Also checks what must hold of every reply."""
    assert "result" in response, response
    result = response["result"]
    (block,) = result["content"]
    assert json.loads(block["text"]) == result["structuredContent"]
    assert result["isError"] is not result["structuredContent"]["ok"]
    return Envelope(result["structuredContent"])


class McpClient(ABC):
    def __init__(self) -> None:
        self._ids = itertools.count(1)

    def message(self, method: str, params: Json | None = None) -> Json:
        return {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params or {}}

    @abstractmethod
    def request(self, method: str, params: Json | None = None) -> Json:
        """The whole JSON-RPC response."""

    def tools(self) -> dict[str, Json]:
        return {tool["name"]: tool for tool in self.request("tools/list")["result"]["tools"]}

    def call(self, tool: str, /, **arguments: Any) -> Envelope:
        return envelope_in(self.request("tools/call", {"name": tool, "arguments": arguments}))

    def sql(self, sql: str, **arguments: Any) -> Envelope:
        return self.call("run_sql", sql=sql, **arguments)

    def fetch(self, page: Envelope) -> Envelope:
        """What its continuation gives."""
        return self.call("get_results", continuation=page.continuation)

    def pages(self, page: Envelope) -> Iterator[Envelope]:
        """That page and all those after it."""
        yield page
        while page["ok"] and page.result["continuation"]:
            page = self.fetch(page)
            yield page


class StdioClient(McpClient):
    """Runs `pgtether mcp` until the test ends, with the credentials of `upstream`."""

    def __init__(
        self,
        upstream: Target,
        folder: Path,
        settings: Mapping[str, Setting],
        config: str | None = None,
    ) -> None:
        super().__init__()
        self.folder = folder
        # All that has come and not been taken, notifications included.
        self.inbox: list[Any] = []
        self._arrived = threading.Condition()

        defaults = default_settings(folder, config, upstream=upstream.url)
        with (folder / "log").open("wb") as log:
            self.process = subprocess.Popen(
                [binary(), "mcp", *flags({**defaults, **settings})],
                cwd=folder,
                env=private_environment(folder),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        upstream.cleanup.enter_context(self.process)
        reader = threading.Thread(target=self._read, daemon=True)
        reader.start()
        upstream.cleanup.callback(reader.join)
        upstream.cleanup.callback(stop_proxy, self.process, folder / "log")
        self.request("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}})

    @property
    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def _read(self) -> None:
        assert self.process.stdout
        for line in self.process.stdout:
            with self._arrived:
                self.inbox.append(json.loads(line))
                self._arrived.notify_all()

    def send(self, message: Any) -> None:
        """Bytes go as they are."""
        assert self.process.stdin
        line = message if isinstance(message, bytes) else json.dumps(message).encode() + b"\n"
        self.process.stdin.write(line)
        self.process.stdin.flush()

    def start(self, tool: str, /, **arguments: Any) -> int:
        """Sends a call without waiting, and returns its id."""
        message = self.message("tools/call", {"name": tool, "arguments": arguments})
        self.send(message)
        return int(message["id"])

    def response(self, request_id: int | str | None) -> Json:
        def find() -> list[Json]:
            return [m for m in self.inbox if "id" in m and m["id"] == request_id]

        with self._arrived:
            found = self._arrived.wait_for(find, PATIENCE_S)
            assert found, f"no response to {request_id}:\n{self.log}"
            self.inbox.remove(found[0])
        return found[0]

    def request(self, method: str, params: Json | None = None) -> Json:
        message = self.message(method, params)
        self.send(message)
        return self.response(message["id"])


class Mcp(Protocol):
    """The `mcp` fixture. Keywords are settings, passed as flags; `config` is YAML text."""

    def __call__(
        self, upstream: Target | None = None, config: str | None = None, **settings: Setting
    ) -> StdioClient: ...


def http_port(proxy: Proxy) -> int:
    """Of a proxy that was started with http="127.0.0.1:0"."""
    return int(proxy.log_lines("serving HTTP on")[0].rpartition(":")[2])


def serve_http(serve: Serve, db: Database, **keys: object) -> Proxy:
    """`keys` are those of the configuration file. To reload, give them to `http_config`."""
    return serve(config=http_config(db, **keys))


def http_config(db: Database, **keys: object) -> str:
    upstream = {} if "profiles" in keys else {"upstream": db.url}
    return as_yaml(http="127.0.0.1:0", **upstream, **keys)


def sleeping_backend(db: Database) -> int:
    """Waits for the one backend that is in pg_sleep."""
    sql = "select pid from pg_stat_activity where wait_event = 'PgSleep'"

    def look() -> object:
        found[:] = db.rows(sql)
        return found

    found: list[tuple[Any, ...]] = []
    wait_until(look, "a backend sleeps")
    return int(found[0][0])


class HttpClient(McpClient):
    def __init__(self, proxy: Proxy, token: str, tls: ssl.SSLContext | None = None) -> None:
        super().__init__()
        port = http_port(proxy)
        self.connection = (
            http.client.HTTPSConnection("localhost", port, timeout=PATIENCE_S, context=tls)
            if tls
            else http.client.HTTPConnection("127.0.0.1", port, PATIENCE_S)
        )
        proxy.cleanup.callback(self.connection.close)
        self.headers = {
            "Authorization": f"Bearer {token}",
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
        }

    def post(self, message: Any, headers: Mapping[str, str] | None = None) -> tuple[int, bytes]:
        """Bytes go as they are."""
        body = message if isinstance(message, bytes) else json.dumps(message).encode()
        self.connection.request("POST", "/mcp", body, self.headers | dict(headers or {}))
        response = self.connection.getresponse()
        return response.status, response.read()

    def request(self, method: str, params: Json | None = None) -> Json:
        status, body = self.post(self.message(method, params))
        assert status == 200, (status, body)
        return dict(json.loads(body))
