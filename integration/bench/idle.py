"""What a relay keeps in memory for a session that is doing nothing."""

import resource
from contextlib import ExitStack
from dataclasses import replace

from bench.routes import Route
from bench.usage import resident_memory

# For the listeners, the logs and the like.
_SPARE_DESCRIPTORS = 100
# These pay for what a relay sets up only once.
_FIRST_SESSIONS = 20


class Idle:
    """Sessions that have each run `select 1` against a mock upstream, and then wait."""

    @staticmethod
    def make_room(wanted: int) -> int:
        """How many can be held, at two descriptors each. The relays inherit the raised limit."""
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        return min(wanted, (most - _SPARE_DESCRIPTORS) // 2)

    @staticmethod
    def bytes_each(route: Route, sessions: int) -> float:
        assert route.relay_pid is not None
        with ExitStack() as held:
            target = replace(route.target.at(route.target.host), cleanup=held)

            def hold(count: int) -> None:
                for _ in range(count):
                    target.wire().ok("select 1")

            hold(_FIRST_SESSIONS)
            before = resident_memory(route.relay_pid)
            hold(sessions - _FIRST_SESSIONS)
            added = resident_memory(route.relay_pid) - before
        return added / (sessions - _FIRST_SESSIONS)
