"""A hot standby that streams from a primary."""

from harness.cluster import SUPERUSER, Cluster
from harness.waiting import wait_until


class Standby(Cluster):
    def __init__(self, primary: Cluster) -> None:
        self._primary = primary
        super().__init__(primary.programs)

    def _initialise(self) -> None:
        source = f"host={self._primary.folder} port={self._primary.port} user={SUPERUSER.name}"
        options = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest"]
        backup = self._spawn("pg_basebackup", "-D", "data", "-d", source, *options)
        assert backup.wait() == 0, self.log

    def _populate(self) -> None:
        """The roles and the database came with the backup."""

    def write(self, sql: str) -> None:
        """Writes on the primary, and returns once that can be read here."""
        self._primary.write(sql)
        ((position,),) = self._primary.admin.execute("select pg_current_wal_flush_lsn()::text")
        replayed = f"select where pg_last_wal_replay_lsn() >= '{position}'"
        wait_until(lambda: self.admin.execute(replayed).fetchall(), "the standby has caught up")
