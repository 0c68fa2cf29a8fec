"""Compares pgtether with other MCP servers for PostgreSQL, and prints Markdown."""

import argparse
import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median

from bench import report
from harness.cluster import Cluster, Database, servers_under_test
from harness.mcp import NODE, http_config, http_port
from harness.principals import AGENT, principal
from harness.proxy import binary, private_environment, start_proxy
from harness.waiting import free_port, wait_until

CLIENT = Path(__file__).parents[1] / "clients/mcp_bench.js"

SERVER_POSTGRES = "server-postgres"
DBHUB = "DBHub"
STDIO = "pgtether, stdio"
DBHUB_HTTP = "DBHub, HTTP"
HTTP = "pgtether, HTTP"
# Each of pgtether's transports, and the peers on the same one.
RIVALS = {STDIO: [SERVER_POSTGRES, DBHUB], HTTP: [DBHUB_HTTP]}

# Each with its heading, and the most that pgtether's ratio to the better peer is meant to be.
MEASURES = {
    "select_1": ("`select 1`, back to back, ms", "0.50"),
    "select_1_paused": ("`select 1` after a pause of 10 ms, ms", "none"),
    "ping": ("`ping`, which is the client and its transport alone, ms", ""),
    "rows": ("1,000 rows of 10 columns, ms", "0.33"),
    "rows_cpu": ("The MCP server's own CPU time for them, ms", "none"),
    "start": ("Start to first answer, ms", "0.20"),
    "idle_memory": ("Memory after that answer, MB", "0.50"),
    "peak_memory": ("Peak memory, MB", "0.50"),
    "text": ("Text for 100 rows, bytes", "0.50"),
    "tools": ("`tools/list`, bytes", ""),
}

# In each round. A single start varies by a third.
STARTS = 5

ITEMS = """
create table item as
select n as id, n % 97 as customer_id, n * 1000::bigint as serial_number, n % 5 as quantity,
       (n * 1.37)::numeric(10, 2) as price, n % 2 = 0 as in_stock,
       (array['open', 'paid', 'shipped'])[n % 3 + 1] as status, 'item ' || n || '.' as name,
       timestamptz '2030-01-01' + n * interval '1 minute' as created_at, md5(n::text) as checksum
from generate_series(1, 1000) n;
alter table item add primary key (id);
analyze item
"""

# As near to pgtether's defaults as it can be set.
DBHUB_SETTINGS = """
[[sources]]
id = "shop"
dsn = "{url}?sslmode=disable"
query_timeout = 30

[[tools]]
name = "execute_sql"
source = "shop"
readonly = true
max_rows = 10000
"""

Plan = dict[str, object]
Figures = Mapping[str, float]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench --mcp", description=__doc__)
    parser.add_argument("--peers", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--rounds", type=int, default=5, help="default: %(default)s")
    parser.add_argument(
        "--seconds", type=float, default=2, help="of each measurement; default: %(default)s"
    )
    options = parser.parse_args()
    if options.rounds < 1 or options.seconds <= 0:
        parser.error("--rounds and --seconds must be above zero")
    return options


def start_dbhub(command: Sequence[str | Path], db: Database, folder: Path) -> Plan:
    port = free_port()
    process = subprocess.Popen(
        [*command, "--transport", "http", "--host", "127.0.0.1", "--port", str(port)],
        cwd=folder,
        env=private_environment(folder),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    db.cleanup.enter_context(process)
    db.cleanup.callback(process.kill)

    def listens() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_until(listens, "DBHub listens")
    return {"server": [f"http://127.0.0.1:{port}/mcp", "none"], "pid": process.pid}


def make_plans(db: Database, peers: Path, folder: Path) -> dict[str, Plan]:
    programs = peers / "node_modules/.bin"
    settings = folder / "dbhub.toml"
    settings.write_text(DBHUB_SETTINGS.format(url=db.url))
    dbhub: list[str | Path] = [NODE, programs / "dbhub", "--config", settings]
    config = http_config(db, principals=principal(AGENT), http_rate_limit=10**6)
    proxy = start_proxy(db, folder, {}, config)
    ours: Plan = {"tool": "run_sql", "large_page": {"page_rows": 1000, "page_bytes": 256 * 1024}}
    url = f"http://127.0.0.1:{http_port(proxy)}/mcp"
    return {
        SERVER_POSTGRES: {
            "tool": "query",
            "server": [NODE, programs / "mcp-server-postgres", db.url],
        },
        DBHUB: {"tool": "execute_sql", "server": [*dbhub, "--transport", "stdio"]},
        STDIO: ours | {"server": [binary(), "mcp", "--upstream", db.url]},
        DBHUB_HTTP: {"tool": "execute_sql", **start_dbhub(dbhub, db, folder)},
        HTTP: ours | {"server": [url, AGENT.password], "pid": proxy.pid},
    }


def run_client(name: str, plan: Plan, db: Database, folder: Path) -> dict[str, float]:
    """A plan without `seconds` ends at the first answer."""
    run = db.run(NODE, CLIENT, json.dumps(plan, default=str), cwd=folder, HOME=str(folder))
    if run.returncode != 0:
        sys.exit(f"{name} failed:\n{run.stderr}")
    return dict(json.loads(run.stdout))


def take_samples(
    plans: Mapping[str, Plan], db: Database, folder: Path, rounds: int, seconds: float
) -> dict[str, list[Figures]]:
    """Each round starts one server further on, so that a drift in the machine favours none."""
    samples: dict[str, list[Figures]] = {name: [] for name in plans}
    names = list(plans)
    for number in range(rounds):
        first = number % len(names)
        for name in names[first:] + names[:first]:
            figures = run_client(name, plans[name] | {"seconds": seconds}, db, folder)
            if "pid" not in plans[name]:
                starts = [run_client(name, plans[name], db, folder) for _ in range(STARTS - 1)]
                figures["start"] = median(each["start"] for each in [figures, *starts])
            print(f"  {number + 1} {name:18}{json.dumps(figures)}")
            samples[name].append(figures)
    return samples


def row_of(measure: str, samples: Mapping[str, Sequence[Figures]]) -> list[str]:
    values = {name: median(each[measure] for each in taken) for name, taken in samples.items()}
    # Those servers were running already.
    if measure == "start":
        del values[HTTP], values[DBHUB_HTTP]
    heading, aim = MEASURES[measure]

    def ratio(name: str) -> str:
        if not aim or name not in values:
            return ""
        return f"{values[name] / min(values[rival] for rival in RIVALS[name]):.2f}"

    return [
        heading,
        *(report.figure(values[name]) if name in values else "" for name in samples),
        *map(ratio, RIVALS),
        aim,
    ]


def main() -> None:
    options = parse_options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    # Progress and the proxy's log stay out of the report.
    with contextlib.redirect_stdout(sys.stderr), contextlib.ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        cluster = Cluster(servers_under_test()[0])
        cleanup.callback(cluster.destroy)
        db = cluster.empty_database(cleanup)
        db.execute(ITEMS)
        plans = make_plans(db, options.peers, folder)
        samples = take_samples(plans, db, folder, options.rounds, options.seconds)

    peers = json.loads((options.peers / "package-lock.json").read_text())["packages"]
    versions = [
        f"{name} {peers[f'node_modules/{name}']['version']}" for name in peers[""]["dependencies"]
    ]
    print(
        f"{', '.join(versions)} and PostgreSQL {db.version}, through the official SDK's client, "
        f"on {len(os.sched_getaffinity(0))} cores ({report.processor()}).\n"
        f"Medians of {options.rounds} x {options.seconds:g} s, interleaved. The ratios are "
        "pgtether's to the best peer on the same transport.\n"
    )
    headings = ["Measure", *samples, "Ratio, stdio", "Ratio, HTTP", "Aim"]
    print(report.table(headings, [row_of(measure, samples) for measure in MEASURES]))


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit("interrupted")
