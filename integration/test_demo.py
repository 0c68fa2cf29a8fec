"""scripts/demo, which is the first thing that a newcomer runs."""

import os
import re
import signal
import subprocess
from pathlib import Path

import psycopg
import pytest

from harness.proxy import binary, private_environment
from harness.waiting import PATIENCE_S, wait_until

DEMO = Path(__file__).parents[1] / "scripts/demo"

pytestmark = pytest.mark.one_server


@pytest.fixture
def demo(db, tmp_path):
    def start(*arguments, until):
        log = tmp_path / "output"
        with log.open("w") as output:
            process = subprocess.Popen(
                [DEMO, *arguments],
                cwd=tmp_path,
                env=private_environment(tmp_path) | {"PGTETHER_TEST_BINARY": str(binary())},
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        db.cleanup.enter_context(process)
        db.cleanup.callback(process.terminate)
        wait_until(
            lambda: until in log.read_text() or process.poll() is not None,
            "the demo serves",
            timeout_s=5 * PATIENCE_S,
        )
        assert process.poll() is None, log.read_text()
        return process, log.read_text()

    return start


def test_the_tour_trips_each_budget_and_ctrl_c_removes_the_database(demo):
    process, output = demo(until="Ctrl-C")

    sqlstates = set(re.findall(r"(?:ERROR|FATAL): +(\w+)", output))
    assert sqlstates == {"54000", "25006", "57014", "55P03", "25P03", "25P04"}
    budgets = set(re.findall(r'"budget":"(\w+)"', output))
    assert budgets == {"max_rows_changed", "max_rows_changed_per_hour", "max_rows_dropped"}
    assert "orders 100000 by cascade" in output
    url = re.search(r"postgresql://\S+", output)[0]
    with psycopg.connect(url) as connection:
        assert connection.execute("select count(*) from events").fetchone() == (20000,)
    with psycopg.connect(url, user="migrator") as connection:
        for table, row_count in {"tenants": 4, "users": 2000, "orders": 200000}.items():
            assert connection.execute(f"select count(*) from {table}").fetchone() == (row_count,)

    os.killpg(process.pid, signal.SIGINT)
    process.wait(PATIENCE_S)

    assert not Path(re.search(r"/tmp/pgtether-demo\.\w+", output)[0]).exists()


def test_it_serves_the_database_that_it_is_given(db, demo):
    flags = ["--upstream", db.bare_url, "--listen", "127.0.0.1:0", "--max-rows", "5"]

    _, output = demo(*flags, until="listening on")

    proxy = db.at("127.0.0.1", int(re.search(r"listening on 127.0.0.1:(\d+)", output)[1]))
    assert proxy.wire().query("select generate_series(1, 6)").error.code == "row_limit"
