"""What stands around pgtether in a run, and which tests cannot apply there."""

import functools
import os
import re
import tomllib
from enum import StrEnum
from pathlib import Path

_NOT_APPLICABLE = Path(__file__).resolve().parents[1] / "not_applicable.toml"


class Topology(StrEnum):
    PLAIN = "plain"
    # client -> pgtether -> a streaming replica
    STANDBY = "standby"
    # client -> pgtether -> PgBouncer -> server
    POOLED_SERVER = "pooled-server"
    # client -> PgBouncer -> pgtether -> server
    POOLED_CLIENTS = "pooled-clients"


TOPOLOGY = Topology(os.environ.get("PGTETHER_TEST_TOPOLOGY", Topology.PLAIN))


@functools.cache
def exclusions() -> dict[str, str]:
    """The reason for each pattern that is listed for this topology."""
    return {
        pattern: entry["reason"]
        for entry in tomllib.loads(_NOT_APPLICABLE.read_text())["entry"]
        if TOPOLOGY in entry["topologies"]
        for pattern in entry["tests"]
    }


def matches(pattern: str, test_id: str) -> bool:
    """A pattern names a file, a class, a function or a case. `*` stands for any text."""
    expression = re.escape(pattern).replace(r"\*", ".*")
    return re.match(rf"{expression}(::|\[|$)", test_id.removeprefix("integration/")) is not None
