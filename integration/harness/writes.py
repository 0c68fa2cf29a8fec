"""What clients were told of their writes, to compare with what the database kept."""

import itertools

from harness.cluster import Database
from harness.replies import Replies

_SCHEMA = """
create table entry (write int, n int, commit_s float8);
create function slow_commit() returns trigger language plpgsql
  as $$ begin perform pg_sleep(new.commit_s); return null; end $$;
create constraint trigger slow_commit after insert on entry initially deferred
  for each row when (new.n = 1 and new.commit_s > 0) execute function slow_commit();
"""

OUTCOME_UNKNOWN = "08007"


class Write:
    def __init__(self, number: int, rows: int, commit_s: float) -> None:
        self.number = number
        self.rows = rows
        self.sql = f"insert into entry select {number}, generate_series(1, {rows}), {commit_s:f}"
        # None for as long as the client cannot know.
        self.committed: bool | None = None
        self.told = ""

    def hear(self, replies: Replies) -> None:
        """`replies` go up to the end of its transaction, or of the connection."""
        self.told = f"{replies.summary} {[error.message for error in replies.errors]}"
        if replies.errors:
            unknown = replies.errors[0].sqlstate == OUTCOME_UNKNOWN
            completed = replies.errors[0].severity == "FATAL" and "COMMIT" in replies.tags
            self.committed = True if completed else None if unknown else False
        elif replies and replies[-1].brief() == "Z(I)":
            self.committed = True


class Writes:
    """Any thread may use it."""

    def __init__(self, db: Database) -> None:
        db.execute(_SCHEMA)
        self._db = db
        self._numbers = itertools.count(1)
        self._all: list[Write] = []

    def new(self, rows: int, commit_s: float = 0) -> Write:
        write = Write(next(self._numbers), rows, commit_s)
        self._all.append(write)
        return write

    def check(self) -> str:
        """Each that was acknowledged is there whole, and nothing of one that was refused."""
        counts = self._db.rows("select write, count(*) from entry group by 1")
        kept = {row[0]: row[1] for row in counts}
        for write in self._all:
            allowed = {True: [write.rows], False: [0], None: [0, write.rows]}[write.committed]
            assert kept.get(write.number, 0) in allowed, f"{write.sql}: {write.told}"
        told = [write.committed for write in self._all]
        assert True in told and False in told
        return (
            f"{told.count(True)} writes acknowledged, {told.count(False)} refused, "
            f"{told.count(None)} of unknown outcome"
        )
