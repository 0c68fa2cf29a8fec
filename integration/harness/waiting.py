"""Waits that end as soon as they can, and fail only when even a loaded machine would be done."""

import socket
import time
from collections.abc import Callable

PATIENCE_S = 20.0


def wait_until(condition: Callable[[], object], what: str, timeout_s: float = PATIENCE_S) -> None:
    deadline = time.monotonic() + timeout_s
    pause_s = 0.002
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout_s} s in vain until {what}")
        time.sleep(pause_s)
        pause_s = min(pause_s * 1.5, 0.05)


def free_port() -> int:
    """For programs that cannot bind port 0. Another process may take it, so be ready to retry."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
