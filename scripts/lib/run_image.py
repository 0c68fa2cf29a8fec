"""Has the image's proxy stop a runaway query. The arguments run a command in the image."""

import subprocess
import sys
from contextlib import ExitStack

from harness.cluster import Cluster, servers_under_test
from harness.target import Role
from harness.waiting import free_port, wait_until

AGENT = Role("agent", "agent-s3cret")

# Ends the proxy when its input closes, whatever the launcher does with signals.
SERVE = "pgtether serve & read -r _; kill $!; wait $!"


def main(launcher: list[str]) -> None:
    with ExitStack() as cleanup:
        cluster = Cluster(servers_under_test()[0])
        cleanup.callback(cluster.destroy)
        db = cluster.empty_database(cleanup)
        proxy = db.at("127.0.0.1", free_port()).as_role(AGENT)
        in_image = [
            *launcher,
            "env",
            f"PGTETHER_LISTEN={proxy.address}",
            f"PGTETHER_UPSTREAM={db.url}",
            f"PGTETHER_SECRET={AGENT.password}",
        ]

        def is_healthy() -> bool:
            check = subprocess.run([*in_image, "pgtether-healthcheck"], capture_output=True)
            return check.returncode == 0

        assert subprocess.check_output([*in_image, "id", "-u"]) == b"10001\n"
        assert not is_healthy()
        with subprocess.Popen([*in_image, "sh", "-c", SERVE], stdin=subprocess.PIPE) as serving:
            wait_until(is_healthy, "the health check passes")
            assert proxy.psql("-c", "select 6 * 7").stdout == "42\n"
            assert "max_rows" in proxy.psql("-c", "select generate_series(1, 1e9)").stderr
        assert serving.returncode == 0


if __name__ == "__main__":
    main(sys.argv[1:])
