"""Trips that race with their statement's end, with its commit, and with the next statement.

The seed fixes each client's statements and pauses. Who wins each race is up to the machine.
"""

import os
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.cluster import OWNER
from harness.messages import SYNC, query, run
from harness.principals import AGENT, ANALYST, principal
from harness.proxy import as_yaml
from harness.wire import Wire
from harness.writes import Writes

TRIPS = int(os.environ.get("PGTETHER_TEST_TRIPS", "300"))
SEED = os.environ.get("PGTETHER_TEST_RACE_SEED", "1")

MAX_ROWS = 50
TIMEOUT_S = 0.1
# About as long as a cancel takes to arrive.
CANCEL_S = 0.006
_NAP = f"select pg_sleep({CANCEL_S})"
# What comes next, and lasts long enough for a stray cancel to find it.
BYSTANDERS = [query(_NAP), run(_NAP) + SYNC]
POLICIES = {
    "default": {"access": "read-write", "max_rows": MAX_ROWS, "max_bytes": "20kB"},
    "hasty": {"statement_timeout": f"{TIMEOUT_S}s"},
}
# Leaves the proxy's clock to stop a statement. It cannot see into a function.
UNLEASH = (
    "create function unleash() returns text return set_config('statement_timeout', '0', false)"
)


class Racer:
    def __init__(self, target, writes, seed):
        self.outcomes = Counter()
        self._target = target
        self._writes = writes
        self._random = random.Random(seed)
        self._hasty = target.role == ANALYST
        self._wire = None

    def run(self, trips):
        self._connect()
        while sum(n for (_, tripped), n in self.outcomes.items() if tripped) < trips:
            self._race("time" if self._hasty else self._random.choice(["rows", "bytes", "cancel"]))
        self._wire.leave()
        return self.outcomes

    def _connect(self):
        while True:
            if self._wire:
                self._wire.close()
            self._wire = Wire(self._target.dial)
            greeting = self._target.log_in(self._wire)
            if not greeting.errors:
                break
            # On a busy machine, even the proxy's own statements can take too long.
            assert self._hasty, greeting.errors
        if self._hasty and self._random.random() < 0.5:
            self._run_untouched(query("select unleash()"))

    def _statement(self, cause):
        """Gives its SQL, its Write if it is one, and how many rows it returns."""
        chance = self._random
        pause_s = (
            TIMEOUT_S * chance.uniform(0.7, 1.4) if cause == "time" else chance.uniform(0, CANCEL_S)
        )
        rows, width = {
            "rows": (chance.randrange(MAX_ROWS - 2, 3 * MAX_ROWS), 200),
            "bytes": (chance.randrange(18, MAX_ROWS), 1000),
        }.get(cause, (3, 1))
        # The rows before the last fill the server's buffer, so the trip comes during this pause.
        columns = f"repeat('x', {width}), pg_sleep((n = {rows})::int * {pause_s:f})"
        kind = chance.choice(["read", "write", "slow commit"])
        if kind == "read":
            return f"select {columns} from generate_series(1, {rows}) n", None, rows
        if kind == "slow commit":
            write = self._writes.new(rows, pause_s)
            return f"{write.sql} returning repeat('x', {width})", write, rows
        write = self._writes.new(rows)
        return f"{write.sql} returning {columns}", write, rows

    def _race(self, cause):
        sql, write, rows = self._statement(cause)
        in_block = self._random.random() < 0.3
        forms = [[query(sql)], [run(sql) + SYNC]]
        if in_block:
            if not self._run_untouched(query("begin")):
                return
            forms = [[*form, query("commit")] for form in forms]
            forms += [[query(f"{sql}; commit")], [run(sql) + run("commit") + SYNC]]
        messages = self._random.choice(forms)
        # A client sends nothing more while its own cancel is on its way.
        pipelined = cause != "cancel" and not in_block and self._random.random() < 0.5

        began = time.monotonic()
        self._wire.send(*messages, self._random.choice(BYSTANDERS) if pipelined else b"")
        if cause == "cancel":
            time.sleep(self._random.uniform(0, CANCEL_S))
            self._wire.cancel()
        replies = self._wire.read_until("Z", len(messages))

        self._judge(cause, replies, rows)
        if write:
            write.hear(replies)
        if replies[-1].kind != "Z":
            self._connect()
        elif pipelined:
            self._is_untouched(began)
        else:
            self._follow_up(replies)

    def _judge(self, cause, replies, rows):
        self.outcomes[cause, bool(replies.errors)] += 1
        if not replies.errors:
            assert len(replies.rows) == rows <= MAX_ROWS
        elif replies.errors[0].severity != "FATAL":
            told = {"time": "timeout", "cancel": "user request"}.get(cause, "exceeds max_")
            assert told in replies.errors[0].message

    def _follow_up(self, replies):
        if self._random.random() < 0.15:
            # With a secret, this hands the backend to whoever logs in next.
            self._wire.leave()
            self._connect()
        elif replies.status != "I":
            self._run_untouched(query("rollback"))
        self._run_untouched(self._random.choice(BYSTANDERS))

    def _run_untouched(self, message):
        began = time.monotonic()
        self._wire.send(message)
        return self._is_untouched(began)

    def _is_untouched(self, began):
        """On a busy machine it can run out of time itself. Then this connects again."""
        replies = self._wire.read_until()
        if replies.errors and self._hasty and time.monotonic() - began >= TIMEOUT_S:
            error = replies.errors[0]
            assert "timeout" in error.message or error.severity == "FATAL"
            self._connect()
            return False
        assert replies.succeeded().summary.endswith(("C Z(I)", "C Z(T)"))
        return True


@pytest.mark.timeout(120 + TRIPS // 10)
def test_no_cancel_hits_another_statement_and_no_refused_write_commits(db, serve, capsys):
    db.execute(UNLEASH)
    writes = Writes(db)
    principals = principal(AGENT) | principal(ANALYST, policy="hasty")
    config = as_yaml(upstream=db.url, policies=POLICIES, principals=principals)
    proxy = serve(config=config, workers=2)
    # A race against the clock takes longer, so each of those clients runs fewer.
    shares = [(OWNER, 0.2)] * 2 + [(AGENT, 0.2)] * 2 + [(ANALYST, 0.05)] * 4

    with ThreadPoolExecutor(len(shares)) as threads:
        runs = [
            threads.submit(Racer(proxy.as_role(role), writes, f"{SEED}/{n}").run, TRIPS * share)
            for n, (role, share) in enumerate(shares)
        ]
    outcomes = sum((each.result() for each in runs), Counter())

    summary = [writes.check()]
    for cause in ("rows", "bytes", "time", "cancel"):
        tripped, ended = outcomes[cause, True], outcomes[cause, False]
        assert tripped
        summary.append(f"{cause}: {tripped} tripped, {ended} ended first")
    with capsys.disabled():
        print("", *summary, sep="\n")
