"""Clients that know the right answer to all that they ask.

A step that gets an honest error raises SetbackError. A wrong or short result that looks whole, or
no answer at all, fails an assertion.
"""

import http.client
import random
import ssl
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

from harness.mcp import Envelope, HttpClient
from harness.messages import SYNC, query, run
from harness.proxy import Proxy
from harness.replies import Replies, Report
from harness.target import Role
from harness.tls import open_over_tls
from harness.wire import Wire
from harness.writes import Writes

MAX_ROWS = 300
SLEEP = "select pg_sleep(600)"
# The proxy ends a session whose cancel takes seconds, as one can on a machine that is overloaded.
SLOW_CANCEL = "a cancel took too long"

Step = Callable[[], None]


class SetbackError(Exception):
    """Its text is what the client was told."""


# How a connection that has ended shows. A timeout is not among these.
CONNECTION_LOST = (ConnectionError, ssl.SSLError, http.client.HTTPException)


class Client(Protocol):
    def steps(self) -> list[Step]:
        """One round of its work."""

    def close(self) -> None:
        """Its next step connects again."""


def _assert_begins(expected: Sequence[object], got: Sequence[object], whole: bool) -> None:
    assert list(got) == list(expected if whole else expected[: len(got)])


def _succeed(replies: Replies) -> None:
    if replies.errors:
        raise SetbackError(replies.errors[0].message)
    if not replies or replies[-1].kind != "Z":
        raise SetbackError("the connection ended")


def _gave_up(error: Report, cause: str) -> bool:
    return cause in error.text or "did not answer a cancel" in error.message


def _fail_with(replies: Replies, cause: str) -> None:
    assert replies.errors or not replies.of("C"), f"{replies.summary} in place of {cause}"
    if not replies.of("Z") and any(_gave_up(error, cause) for error in replies.errors):
        raise SetbackError(SLOW_CANCEL)
    if not replies.of("Z") or cause not in replies.error.text:
        _succeed(replies)


class WireClient:
    def __init__(
        self, proxy: Proxy, role: Role, writes: Writes, seed: int, root: Path | None
    ) -> None:
        self._target = proxy.as_role(role)
        self._writes = writes
        self._random = random.Random(seed)
        self._root = root
        self._wire: Wire | None = None

    def steps(self) -> list[Step]:
        rare = [self._stream, self._trip, self._trip_write, self._cancel, self._depart]
        return [self._read] * 20 + [self._write] * 5 + rare

    def close(self) -> None:
        if self._wire:
            self._wire.close()
        self._wire = None

    def _connection(self) -> Wire:
        if not self._wire:
            target = self._target
            self._wire = open_over_tls(target, self._root) if self._root else Wire(target.dial)
            _succeed(target.log_in(self._wire))
        return self._wire

    def _ask(self, sql: str) -> Replies:
        return self._connection().exchange(self._random.choice([query(sql), run(sql) + SYNC]))

    def _read(self) -> None:
        first = self._random.randrange(1 << 30)
        numbers = range(first, first + self._random.randrange(12))
        replies = self._ask(f"select generate_series({first}, {numbers.stop - 1})")
        _assert_begins([(str(n),) for n in numbers], replies.rows, whole=bool(replies.of("C")))
        _succeed(replies)
        assert replies.of("C")

    def _stream(self) -> None:
        rows = "select n, repeat('x', 5000) from generate_series(1, 100) n"
        replies = self._ask(f"copy ({rows}) to stdout")
        expected = [b"%d\t%s\n" % (n, b"x" * 5000) for n in range(1, 101)]
        _assert_begins(expected, [row.body for row in replies.of("d")], bool(replies.of("cC")))
        _succeed(replies)

    def _write(self) -> None:
        write = self._writes.new(3)
        replies = self._ask(write.sql)
        write.hear(replies)
        _succeed(replies)

    def _trip(self) -> None:
        _fail_with(self._ask("select generate_series(1, 5000)"), "row_limit")

    def _trip_write(self) -> None:
        write = self._writes.new(MAX_ROWS + 1)
        replies = self._ask(f"{write.sql} returning n")
        write.committed = False
        _fail_with(replies, "row_limit")

    def _cancel(self) -> None:
        wire = self._connection()
        wire.send(query(SLEEP))
        while wire.stays_silent(0.05):
            wire.cancel()
        _fail_with(wire.read_until(), "due to user request")

    def _depart(self) -> None:
        wire = self._connection()
        if self._random.random() < 0.7:
            wire.leave()
        else:
            wire.send(query(SLEEP))
        self.close()


class McpAgent:
    def __init__(
        self, proxy: Proxy, role: Role, writes: Writes, seed: int, root: Path | None
    ) -> None:
        tls = ssl.create_default_context(cafile=root) if root else None
        self._client = HttpClient(proxy, role.password, tls)
        self._writes = writes
        self._random = random.Random(seed)

    def steps(self) -> list[Step]:
        return [lambda: self._read(5)] * 8 + [
            lambda: self._read(MAX_ROWS - 1),
            lambda: self._read(MAX_ROWS + 1),
            self._write,
            self.close,
        ]

    def close(self) -> None:
        self._client.connection.close()

    @staticmethod
    def _succeed(reply: Envelope) -> None:
        if not reply["ok"]:
            raise SetbackError(f"{reply.code}: {reply.error['message']}")

    def _read(self, count: int) -> None:
        first = self._random.randrange(1 << 30)
        expected = [[n] for n in range(first, first + count)]
        rows: list[object] = []
        sql = f"select generate_series({first}, {first + count - 1})"
        for page in self._client.pages(self._client.sql(sql)):
            self._succeed(page)
            rows += page.rows
            _assert_begins(expected, rows, whole=page.result["is_complete"])
        assert page.result["is_complete"] == (count <= MAX_ROWS), page["summary"]

    def _write(self) -> None:
        write = self._writes.new(3)
        reply = self._client.call("run_write", sql=write.sql, idempotency_key=str(write.number))
        if reply["ok"] or reply.code != "outcome_unknown":
            write.committed = reply["ok"]
        self._succeed(reply)
