"""Statements that run for just as long as a test wants."""

from harness.cluster import Database
from harness.messages import query
from harness.wire import Wire


class Barrier:
    """Holds statements up in the server. Proxies need a lock_timeout that outlasts it."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._holder = db.wire()
        self._holder.ok("select pg_advisory_lock(1)")

    def approach(self, client: Wire, rows: int = 1) -> None:
        client.send(query(f"select pg_advisory_xact_lock_shared(1), generate_series(1, {rows})"))

    def hold(self, client: Wire, rows: int = 1) -> None:
        self.approach(client, rows)
        self._db.wait_for_backend(client.pid, "wait_event = 'advisory'")

    def held(self) -> int:
        sql = "select count(*) from pg_locks where locktype = 'advisory' and not granted"
        return int(self._db.value(sql))

    def lift(self) -> None:
        self._holder.ok("select pg_advisory_unlock(1)")
