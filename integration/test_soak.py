"""Every kind of work at once, for as long as PGTETHER_TEST_SOAK_S says."""

import os
import statistics
import time
from pathlib import Path

import pytest

from harness.audit import Operator
from harness.load import Load
from harness.proxy import assert_memory_below

DURATION_S = int(os.environ.get("PGTETHER_TEST_SOAK_S", "8"))
SAMPLES = 40


def resident_kb(proxy):
    status = Path(f"/proc/{proxy.pid}/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0])


@pytest.mark.one_server
@pytest.mark.timeout(120 + DURATION_S)
def test_memory_and_descriptors_stay_flat(db, tmp_path, capsys):
    # Kept results are meant to take memory, until they expire.
    load = Load(db, tmp_path, continuation_ttl="5s").start(steps_per_s=150)
    proxy, operator = load.proxy, Operator(load.proxy)
    memory, descriptors = [], []

    for sample in range(SAMPLES):
        end = time.monotonic() + DURATION_S / SAMPLES
        while (left_s := end - time.monotonic()) > 0:
            proxy.reload(load.config(statement_timeout=f"{30 + sample % 2}s"))
            operator.status()
            operator.metrics()
            time.sleep(min(left_s, 3))
        memory.append(resident_kb(proxy))
        descriptors.append(proxy.open_descriptors())
    summary = load.finish()

    quarters = [slice(start, start + SAMPLES // 4) for start in range(0, SAMPLES, SAMPLES // 4)]
    memory_kb = [statistics.median_low(memory[quarter]) for quarter in quarters]
    open_files = [statistics.median_low(descriptors[quarter]) for quarter in quarters]
    with capsys.disabled():
        print(f"\n{summary}\nby quarter: resident kB {memory_kb}, descriptors {open_files}")
        print(f"setbacks: {dict(load.setbacks)}")
    # A change of policy ends a continuation.
    load.assert_undisturbed("continuation_")
    assert open_files[-1] - open_files[1] <= 5
    # The first quarter warms up.
    assert_memory_below((memory_kb[-1] - memory_kb[1]) << 10, 1 << 20)
