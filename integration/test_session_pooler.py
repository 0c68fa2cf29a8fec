"""What a session pooler hides from pgtether. scripts/matrix runs all the tests behind one."""

import pytest

from harness.pgbouncer import start_pgbouncer

pytestmark = pytest.mark.one_server


@pytest.mark.parametrize("ignored", ["", "extra_float_digits"], ids=["refuses", "drops"])
def test_mcp_keeps_floats_exact(db, mcp, ignored):
    db.execute("alter role app set extra_float_digits = -5")
    pooler = start_pgbouncer(db.direct, ignore_startup_parameters=ignored)
    client = mcp(pooler, upstream_pooling="session")

    for _ in ("on a new connection", "on one that has been reset"):
        assert client.sql("select 0.1::float8 + 0.2").rows == [[0.1 + 0.2]]


def test_own_notifications_count_though_the_process_id_is_made_up(db, serve):
    pooler = start_pgbouncer(db.direct)
    client = serve(pooler, upstream_pooling="session", max_bytes="10kB", access="read-write").wire()
    client.ok("listen news")

    replies = client.query(
        "select count(pg_notify('news', n || repeat('x', 3000))) from generate_series(1, 9) n"
    )

    assert replies.summary == "T D C A*3 N Z(I)"
