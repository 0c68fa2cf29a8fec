"""Random writes and DDL on random schemas: the write budgets agree with harness.write_oracle.

Nothing over a budget commits, nothing within all budgets is refused, and a trip's DETAIL gives the
effect on each table. PGTETHER_TEST_SEEDS=0-1000 runs more seeds, and 17-18 runs seed 17 alone.
"""

import os
import random
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace

import pytest

from harness.cluster import OWNER, SUPERUSER
from harness.messages import SYNC, query, run
from harness.random_schema import PARTITION_BOUND, generate_schema
from harness.random_statements import StatementGenerator
from harness.write_oracle import (
    CHANGED,
    DROPPED,
    HOURLY,
    INSERTED,
    WriteOracle,
    get_permanent_contents,
    is_temporary,
    take_snapshot,
)

DEFAULT_SEED_COUNT = 20
SEEDS = range(
    *map(int, os.environ.get("PGTETHER_TEST_SEEDS", f"0-{DEFAULT_SEED_COUNT}").split("-"))
)
TRANSACTIONS_PER_SEED = 14
REFERENCE_DATABASE = "write_reference"

EXPECTED_OUTCOMES = {
    *(f"over {budget}" for budget in (CHANGED, INSERTED, DROPPED, HOURLY)),
    *(f"exactly at {budget}" for budget in (CHANGED, INSERTED, DROPPED)),
    "refused before execution",
    "trip at commit",
    "trip at implicit commit",
    "trip on several tables",
    "passed on several tables",
    "passed with an exempt drop",
    "server error",
    "rollback to",
}


def choose_limits(rng):
    limits = {
        CHANGED: rng.randint(3, 16),
        INSERTED: rng.randint(4, 16),
        DROPPED: rng.choice([0, 0, PARTITION_BOUND - 1, 4, rng.randint(1, 60)]),
    }
    return limits | ({HOURLY: rng.randint(10, 50)} if rng.random() < 0.4 else {})


def encode_batch(statements, protocol):
    """One Query, or one pipeline that ends with Sync."""
    if protocol == "simple":
        copy_input = b"".join(statement.encode_copy_input() for statement in statements)
        return query("; ".join(statement.sql for statement in statements)) + copy_input
    return b"".join(run(each.sql) + each.encode_copy_input() for each in statements) + SYNC


def check_reported_tables(reported, prediction):
    """Drops that are exempt are not counted.

    A temporary table's drop is not reported. A table of the principal's own has `lower_bound`, also
    after a rewrite, which only a count could tell from a TRUNCATE.
    """
    expected = {name: dict(counts) for name, counts in prediction.effect.items()}
    for name, counts in expected.items():
        if is_temporary(name):
            counts.pop("dropped", None)
    actual = {name: dict(counts) for name, counts in reported.items()}
    for name, counts in actual.items():
        is_own = name in prediction.exempt_dropped or ".own" in name
        if is_own and counts.pop("lower_bound", False):
            dropped_count = expected.get(name, {}).get("dropped", 0)
            minimum = dropped_count - prediction.exempt_dropped.get(name, 0)
            assert minimum <= counts.get("dropped", 0) <= dropped_count
            counts.update({"dropped": dropped_count} if dropped_count else {})
    assert remove_empty_entries(actual) == remove_empty_entries(expected)


def remove_empty_entries(effect):
    return {name: counts for name, counts in effect.items() if counts}


def check_replies(replies, protocol, predictions, limits):
    *passed, last = predictions
    if not last.is_error:
        assert not replies.errors, "a statement within all budgets was refused"
        assert replies.tags == [tag for prediction in predictions for tag in prediction.tags]
        return

    assert replies.errors, "a statement that must fail succeeded"
    assert replies.error.sqlstate == (last.sqlstate or "54000"), replies.error.text
    # As on the server, Execute completes before Sync commits and runs the deferred triggers.
    if protocol == "extended" and last.fails_at_implicit_commit:
        passed.append(last)
    assert replies.tags == [tag for prediction in passed for tag in prediction.tags]
    if last.exceeded_budgets:
        detail = replies.error.detail
        budget = detail["budget"]
        assert budget in last.exceeded_budgets
        assert detail["code"] == f"rows_{'dropped' if budget == DROPPED else 'changed'}_limit"
        check_reported_tables(detail["tables"], last)
        assert (detail["limit"], detail["observed"]) == (limits[budget], last.usage[budget])


def classify_outcomes(statement, prediction, limits):
    if prediction.sqlstate:
        return ["server error"]
    is_trip = prediction.is_error
    conditions = {
        statement.kind: True,
        "refused before execution": prediction.is_refused_before_execution,
        "trip at commit": is_trip and statement.kind == "commit",
        "trip at implicit commit": prediction.fails_at_implicit_commit,
        f"{'trip' if is_trip else 'passed'} on several tables": len(prediction.effect) > 1,
        "passed with an exempt drop": not is_trip and bool(prediction.exempt_dropped),
    }
    for budget, limit in limits.items():
        conditions[f"over {budget}"] = prediction.exceeded_budgets == [budget]
        is_at_limit = 0 < limit == prediction.usage.get(budget)
        conditions[f"exactly at {budget}"] = is_at_limit and not is_trip
    return [outcome for outcome, is_reached in conditions.items() if is_reached]


def run_seed(seed, db, serve, reference, observer, log):
    """Returns the count of each outcome, and appends to `log` what reproduces a failure."""
    rng = random.Random(seed)
    schema, limits = generate_schema(rng), choose_limits(rng)
    log += [f"-- seed {seed}, {limits}", f"{schema.setup_sql};"]
    reference.ok(f"discard temp; {schema.setup_sql}")
    observer.ok(schema.setup_sql)
    oracle = WriteOracle(reference, limits)
    generator = StatementGenerator(rng, schema, oracle, db.version)
    client = serve(db, access="schema", **({HOURLY: "unlimited"} | limits)).wire()
    outcomes = Counter()

    for _ in range(TRANSACTIONS_PER_SEED):
        is_pipelined = rng.random() < 0.3
        batch, predictions = [], []
        for statement in generator.generate_transaction():
            prediction = oracle.predict(statement)
            outcomes.update(classify_outcomes(statement, prediction, limits))
            batch.append(statement)
            predictions.append(prediction)
            if is_pipelined and oracle.status == "T":
                continue
            protocol = rng.choice(["simple", "extended"])
            replies = client.exchange(encode_batch(batch, protocol))
            log += [f"{each.sql};" for each in batch]
            log.append(f"-- {protocol}: {replies.summary} {[e.text for e in replies.errors]}")
            if prediction.is_error or replies.errors:
                log.append(f"-- expected: {prediction}")
            check_replies(replies, protocol, predictions, limits)
            assert replies.status == oracle.status
            batch, predictions = [], []
        contents = get_permanent_contents(take_snapshot(observer))
        assert contents == get_permanent_contents(oracle.snapshot)
    return outcomes


@pytest.fixture
def reference(db):
    """A direct connection to a second database, where the oracle runs its statements."""
    db.cluster.write(f"create database {REFERENCE_DATABASE} owner {OWNER.name}")
    target = db.direct.in_database(REFERENCE_DATABASE)
    target.as_role(SUPERUSER).wire().ok("drop schema public")
    yield target.wire()
    db.cluster.write(f"drop database {REFERENCE_DATABASE} with (force)")


@pytest.mark.timeout(120 + 2 * len(SEEDS))
def test_write_budgets_agree_with_the_diff_of_the_tables(db, serve, reference):
    observer = db.wire()
    outcomes = Counter()

    for seed in SEEDS:
        log = []
        try:
            with ExitStack() as cleanup:
                upstream = replace(db, cleanup=cleanup)
                outcomes += run_seed(seed, upstream, serve, reference, observer, log)
        except AssertionError as error:
            error.add_note("\n".join(log))
            raise

    if len(SEEDS) >= DEFAULT_SEED_COUNT:
        assert not EXPECTED_OUTCOMES - outcomes.keys(), outcomes
