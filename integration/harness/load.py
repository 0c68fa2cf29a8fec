"""A proxy with wire and MCP clients at work on it, and the checks that nothing was left behind."""

import json
import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness.audit import WATCHED, Operator
from harness.barrier import Barrier
from harness.cluster import OWNER, Database
from harness.load_clients import (
    CONNECTION_LOST,
    MAX_ROWS,
    SLOW_CANCEL,
    Client,
    McpAgent,
    SetbackError,
    WireClient,
)
from harness.principals import AGENT, ANALYST, principal
from harness.proxy import Setting, as_yaml, start_proxy
from harness.target import Target
from harness.tls import Authority
from harness.waiting import wait_until
from harness.writes import Writes

STEPS_PER_S = 200
MAX_CONCURRENT = 4
MAX_CONNECTIONS = 6

_POLICY = {
    "access": "read-write",
    "max_rows": MAX_ROWS,
    "max_concurrent": MAX_CONCURRENT,
    "max_connections": MAX_CONNECTIONS,
    "lock_timeout": "1min",
    "quotas": [{"per": "10s", "statements": 10**9}],
}
# ANALYST's, for clients that misbehave beside the load.
_IMPATIENT = {"statement_timeout": "1s", "idle_in_transaction_timeout": "1s", "max_bytes": "1GB"}


class Load:
    """Keywords are settings. Its clients work from start() until finish()."""

    def __init__(
        self,
        db: Database,
        folder: Path,
        upstream: Target | None = None,
        launcher: Sequence[str] = (),
        **settings: Setting,
    ) -> None:
        self._db = db
        self._upstream = upstream or db
        authority = Authority(folder)
        identity = authority.issue("proxy")
        usual: dict[str, Setting] = {"workers": 2, "pool_idle_timeout": "200ms"}
        usual |= {"tls_cert": identity.cert, "tls_key": identity.key}
        self.proxy = start_proxy(
            self._upstream, folder, WATCHED | usual | settings, self.config(), launcher=launcher
        )
        self._operator = Operator(self.proxy)
        self._audit = folder / str((WATCHED | settings)["audit"])

        self.writes = Writes(db)
        self.setbacks = Counter[str]()
        # The owner's logins are relayed, and the agent's connections pooled.
        self._clients: list[Client] = [
            WireClient(self.proxy, OWNER, self.writes, 1, None),
            WireClient(self.proxy, OWNER, self.writes, 2, authority.root),
            WireClient(self.proxy, AGENT, self.writes, 3, None),
            WireClient(self.proxy, AGENT, self.writes, 4, authority.root),
            McpAgent(self.proxy, AGENT, self.writes, 5, authority.root),
        ]
        # Each wait for recovery begins an era. A client's good era is that of its last good round.
        self._era = 0
        self._good_eras = [0] * len(self._clients)
        self._stopping = threading.Event()
        self._threads = db.cleanup.enter_context(ThreadPoolExecutor(len(self._clients)))
        db.cleanup.callback(self._stopping.set)

        # This opens what the proxy opens at first use.
        for step in self._clients[-1].steps():
            step()
        wait_until(lambda: not db.backends(), "the pool is empty")
        self.descriptors_at_rest = self.proxy.open_descriptors()

    def config(self, **policy: object) -> str:
        return as_yaml(
            upstream=self._upstream.url,
            policies={"default": _POLICY | policy, "impatient": _IMPATIENT},
            principals=principal(AGENT) | principal(ANALYST, policy="impatient"),
        )

    def start(self, steps_per_s: float = STEPS_PER_S) -> "Load":
        pause_s = len(self._clients) / steps_per_s
        self._work = [
            self._threads.submit(self._keep_working, index, pause_s)
            for index in range(len(self._clients))
        ]
        self.wait_for_recovery()
        return self

    def _keep_working(self, index: int, pause_s: float) -> None:
        client, shuffler = self._clients[index], random.Random(index)
        while not self._stopping.is_set():
            era, steps = self._era, client.steps()
            shuffler.shuffle(steps)
            try:
                while steps and era == self._era and not self._stopping.is_set():
                    next_start = time.monotonic() + pause_s
                    steps.pop()()
                    self._stopping.wait(next_start - time.monotonic())
                if not steps:
                    self._good_eras[index] = era
            except (SetbackError, *CONNECTION_LOST) as setback:
                self.setbacks[str(setback)] += 1
                client.close()
                self._stopping.wait(0.1)
        client.close()

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        """Fails at once if a client has."""

        def holds() -> object:
            for work in self._work:
                if work.done():
                    work.result()
            return condition()

        try:
            wait_until(holds, what, timeout_s=40)
        except AssertionError as failure:
            failure.add_note(f"setbacks so far: {self.setbacks}")
            raise

    def count_setbacks(self, text: str) -> int:
        return sum(count for told, count in dict(self.setbacks).items() if text in told)

    def assert_undisturbed(self, *expected: str) -> None:
        """No client has had a setback, apart from those with one of these texts."""
        excused = (SLOW_CANCEL, *expected)
        assert not [told for told in list(self.setbacks) if not any(t in told for t in excused)]

    def wait_for_setbacks(self, text: str, count: int = 1) -> None:
        goal = self.count_setbacks(text) + count
        self.wait_until(lambda: self.count_setbacks(text) >= goal, f"clients are told {text!r}")

    def wait_for_recovery(self) -> None:
        """Until each client has done every kind of its work from now on."""
        self._era += 1
        self.wait_until(lambda: min(self._good_eras) == self._era, "every client does well")

    def finish(self) -> str:
        """Checks that the proxy has recovered and leaked nothing. Gives a summary."""
        self.wait_for_recovery()
        self._stopping.set()
        for work in self._work:
            work.result()
        wait_until(lambda: not self._db.backends(), "every backend is gone")
        wait_until(
            lambda: self.proxy.open_descriptors() == self.descriptors_at_rest,
            "every descriptor is closed",
        )
        summary = f"{self._check_audit_trail()} statements; {self.writes.check()}"
        self._check_slots()
        return summary

    def _check_audit_trail(self) -> int:
        metrics = self._operator.metrics()
        ran = sum(n for name, n in metrics.items() if name.startswith("pgtether_statements_total"))

        def recorded() -> int:
            # The way to it, also if it is on a mount that only the proxy has.
            with Path(f"/proc/{self.proxy.pid}/root{self._audit}").open() as lines:
                records = (json.loads(line) for line in lines if line.endswith("\n"))
                return sum(record["event"] == "statement" for record in records)

        wait_until(lambda: recorded() == ran, "each statement has one audit record")
        assert metrics['pgtether_audit_records_total{outcome="lost"}'] == 0
        return int(ran)

    def _check_slots(self) -> None:
        barrier = Barrier(self._db)
        for role in (OWNER, AGENT):
            clients = [self.proxy.as_role(role).wire() for _ in range(MAX_CONNECTIONS)]
            for client in clients[:MAX_CONCURRENT]:
                barrier.hold(client)
        barrier.lift()
