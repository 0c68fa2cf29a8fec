"""A session that is doing nothing costs little."""

from dataclasses import replace

import pytest

from bench.idle import Idle
from bench.routes import PGTETHER, Route
from harness.cluster import TRUSTED_USER
from harness.proxy import assert_memory_below
from harness.stand_in import StandIn

pytestmark = pytest.mark.one_server


def test_idle_session_takes_at_most_4_kb(db, serve):
    sessions = Idle.make_room(1000)
    upstream = StandIn(replace(db, role=TRUSTED_USER)).target
    proxy = serve(upstream, max_connections=sessions)

    assert_memory_below(int(Idle.bytes_each(Route(PGTETHER, proxy, proxy.pid), sessions)), 4096)
