"""Compares the suite's output through the proxy with its output directly."""

import contextlib
import difflib
import shutil
import subprocess
import sys
from pathlib import Path

from harness.cluster import SUPERUSER, Cluster, make_server_folder, servers_under_test
from harness.proxy import Setting, start_proxy
from harness.target import Target

# High but on, so that every statement takes the path that it would under a real policy.
BUDGETS: dict[str, Setting] = {
    "access": "unrestricted",
    "max_rows": 10**9,
    "max_catalog_rows": 10**9,
    "max_bytes": "100GB",
    "max_rows_changed": 10**9,
    "max_rows_dropped": 10**9,
    "statement_timeout": "1h",
    "lock_timeout": "1h",
    "idle_in_transaction_timeout": "1h",
    "transaction_timeout": "2h",
    "max_concurrent": 50,
}

# The tests that can see the gate. They lack some rows, and docs/compatibility.md says why.
SEE_THE_GATE = {"rules"}


def run_suite(suite: Path, tests: list[str], through_proxy: bool) -> dict[str, list[str]]:
    """Each test's output. Each run gets a new server, since the suite leaves roles behind."""
    results = {}
    with contextlib.ExitStack() as cleanup:
        cluster = Cluster(servers_under_test()[0])
        cleanup.callback(cluster.destroy)
        # The server writes files here too.
        output = make_server_folder()
        cleanup.callback(shutil.rmtree, output)
        (output / "results").mkdir()
        (output / "results").chmod(0o777)

        target: Target = cluster.empty_database(cleanup).as_role(SUPERUSER)
        if through_proxy:
            target = start_proxy(target, output, BUDGETS)
        done = subprocess.run(
            [
                cluster.programs.parent / "lib/pgxs/src/test/regress/pg_regress",
                f"--bindir={cluster.programs}",
                f"--inputdir={suite}",
                f"--dlpath={suite}",
                f"--outputdir={output}",
                "--max-connections=4",
                *(tests or [f"--schedule={suite}/parallel_schedule"]),
            ],
            env=target.environment,
            cwd=output,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode in (0, 1), done.stdout + done.stderr
        # Two runs that fail alike would prove nothing.
        assert through_proxy or done.returncode == 0, f"it fails without the proxy:\n{done.stdout}"
        for file in (output / "results").glob("*.out"):
            text = file.read_text(errors="replace").replace(str(output), "")
            results[file.stem] = text.splitlines(keepends=True)
    return results


def is_documented(name: str, changes: list[str]) -> bool:
    return name in SEE_THE_GATE and not any(line.startswith(("+", "-ERROR")) for line in changes)


def main() -> int:
    suite, tests = Path(sys.argv[1]), sys.argv[2:]
    with contextlib.redirect_stdout(sys.stderr):
        direct = run_suite(suite, tests, through_proxy=False)
        proxied = run_suite(suite, tests, through_proxy=True)
    assert direct, "no test ran"

    differing = sorted(name for name in direct if direct[name] != proxied.get(name))
    unexpected = []
    for name in differing:
        labels = f"{name}, directly", f"{name}, through the proxy"
        diff = list(difflib.unified_diff(direct[name], proxied.get(name, []), *labels))
        sys.stdout.writelines(diff)
        if not is_documented(name, diff[2:]):
            unexpected.append(name)
    print(f"{len(direct) - len(differing)} of {len(direct)} tests give the same output.")
    if unexpected:
        print(f"These must not differ as they do: {', '.join(unexpected)}")
    return 1 if unexpected else 0


if __name__ == "__main__":
    sys.exit(main())
