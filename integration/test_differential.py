"""Random conversations, played to the server and to the proxy, get the same replies and data.

Trips have the oracle of test_gate.py. Without one, every byte is compared.
PGTETHER_TEST_SEEDS=0-100000 plays more of them.
"""

import os
import random

import pytest

from harness.conversation import Say, transcript
from harness.messages import (
    COPY_DONE,
    FLUSH,
    SYNC,
    bind,
    close_portal,
    close_statement,
    copy_data,
    copy_fail,
    describe_portal,
    describe_statement,
    execute,
    parse,
    query,
    run,
)
from test_gate import FRESH_DATA, SCHEMA, outcome

FIRST_SEED, LAST_SEED = map(int, os.environ.get("PGTETHER_TEST_SEEDS", "0-100").split("-"))

CONTROL = [
    *["begin", "commit", "rollback"] * 2,
    "commit and chain",
    "savepoint a",
    "rollback to a",
    "release a",
]
FAULTY = ["select 1 / 0", "select nope", "select 1 / (3 - id) from account where id < 5"]
FAULTY_WRITES = [
    "insert into account values (1, 0)",
    "with gone as (delete from account returning 1 / 0) table gone",
    "insert into journal values ('fails at commit')",
]
FAILS_AT_COMMIT = """
create function object() returns trigger language plpgsql as $$ begin raise 'no'; end $$;
create constraint trigger late after insert on journal initially deferred
  for each row when (new.note = 'fails at commit') execute function object();
"""
LEFT_BEHIND = """
select (select string_agg(id || ':' || balance, ',' order by id) from account),
       (select string_agg(note, ',' order by note) from journal),
       current_setting('work_mem'),
       (select string_agg(name, ',' order by name) from pg_prepared_statements
        where name <> 'pgtether internal')
"""


class Author:
    def __init__(self, seed, may_write):
        self.random = random.Random(seed)
        self.may_write = may_write

    def source(self):
        """Numbered rows: within max_rows, exactly at it, or beyond it."""
        return f"generate_series(1, {self.random.choice([0, 3, 10, 11, 25])}) n"

    def read(self):
        return f"select counted(n) from {self.source()}"

    def noting_read(self):
        return f"select counted(noted(n)) from {self.source()}"

    def writes(self, mark):
        return [
            self.random.choice(FAULTY_WRITES),
            self.noting_read(),
            f"insert into journal values ('{mark}')",
            f"insert into journal select n from {self.source()} returning counted(note::int)",
            f"update account set balance = balance + {mark} where id <= 3",
            f"with gone as (delete from account where id = {mark % 30}) {self.read()}",
        ]

    def statement(self):
        mark = self.random.randrange(1000)
        return self.random.choice(
            [
                *CONTROL,
                *(self.writes(mark) if self.may_write else [self.read()] * 3),
                self.random.choice(FAULTY),
                self.read(),
                f"copy ({self.read()}) to stdout",
                f"set work_mem = '{mark + 100}kB'",
                f"set local work_mem = '{mark + 100}kB'",
                f"prepare p as {self.read()}",
                "execute p",
                "deallocate p",
                "",
            ]
        )

    def statements(self):
        return [self.statement() for _ in range(self.random.randint(1, 4))]

    def copy_in(self):
        """The server drops COPY data that it is not waiting for."""
        rows = self.random.choice(["copied\n", "copied\n", "too\tmany\n"])
        return copy_data(rows) + self.random.choice([COPY_DONE, COPY_DONE, copy_fail("no")])

    def extended(self):
        name = self.random.choice(["", "s"])
        in_batches = self.noting_read() if self.may_write else self.read()
        return self.random.choice(
            [
                *[run(self.statement())] * 6,
                parse(self.read(), name) + describe_statement(name),
                bind(statement="s") + describe_portal() + execute(),
                parse(in_batches) + bind(portal="c") + execute("c", 4) * 3 + close_portal("c"),
                close_statement("s"),
                run("copy journal from stdin") + self.copy_in() if self.may_write else FLUSH,
                FLUSH,
            ]
        )

    def batch(self):
        return b"".join(self.extended() for _ in range(self.random.randint(1, 4))) + SYNC

    def cursor(self):
        """Its rows count across Syncs, whether FETCH or Execute asks for them."""
        declare = f"declare c cursor for {self.read()}"
        bound = parse(self.read()) + bind(portal="c") + SYNC
        fetches = ["fetch 4 c", run("fetch 4 c") + SYNC, execute("c", 4) + SYNC]
        opening = self.random.choice([declare, bound])
        return ["commit", "begin", opening, *self.random.choices(fetches, k=3), "commit"]

    def step(self):
        kind = self.random.randrange(12)
        if kind < 3:
            return [self.statement()]
        if kind < 5:
            return ["; ".join(self.statements())]
        if kind < 7:
            sent = [self.random.choice([query(sql), self.batch()]) for sql in self.statements()]
            return [Say(b"".join(sent), count=len(sent))]
        if kind < 10:
            return [self.batch()]
        if kind < 11 or not self.may_write:
            return self.cursor()
        return [query("copy journal from stdin") + self.copy_in()]

    def conversation(self):
        return [part for _ in range(self.random.randint(2, 8)) for part in self.step()]


def every_byte(db, client, conversation):
    db.execute(FRESH_DATA)
    return transcript(client, [*conversation, "commit", "discard all"])


POLICIES = {
    "gated": {"access": "read-write"},
    "costed": {"access": "read-write", "max_cost": 1e9},
    "read-only": {"access": "read-only"},
}


@pytest.mark.parametrize("policy", POLICIES)
def test_random_conversations_end_alike(db, serve, policy):
    db.execute(SCHEMA + FAILS_AT_COMMIT)
    oracle = db.wire(**{"oracle.max_rows": "10"})
    client = serve(max_rows=10, **POLICIES[policy]).wire()
    trips = 0

    for seed in range(FIRST_SEED, LAST_SEED):
        conversation = Author(seed, may_write=policy != "read-only").conversation()
        story = f"seed {seed}: {conversation}"
        expected = outcome(db, oracle, conversation, LEFT_BEHIND)
        assert outcome(db, client, conversation, LEFT_BEHIND) == expected, story
        if "54000" in expected["replies"]:
            trips += 1
        else:
            direct = every_byte(db, oracle, conversation)
            assert every_byte(db, client, conversation) == direct, story

    assert 0.1 < trips / (LAST_SEED - FIRST_SEED) < 0.9
