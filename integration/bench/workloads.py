"""What is measured, and the data that it needs."""

from dataclasses import dataclass, field, replace

from bench.clients import Bulk, ClientError, Crowded, Steady, Stream
from bench.exports import Export
from bench.idle import Idle
from bench.routes import Login, Setup
from bench.runaway import Runaway
from harness.cluster import TRUSTED_USER, Database


@dataclass(frozen=True)
class Workload:
    name: str
    description: str
    client: Steady | Bulk | Crowded | Runaway | Stream | Idle | Export
    setup: Setup = field(default_factory=Setup)


# These accounts fit in the server's buffers, so that its own work hides little of the relay's.
_SOME_ACCOUNT = "\\set aid random(1, 100000)\n"
_READ = _SOME_ACCOUNT + "select abalance from pgbench_accounts where aid = :aid;"
_UPDATE = _SOME_ACCOUNT + "update pgbench_accounts set abalance = abalance + 1 where aid = :aid;"
_INSERT = "insert into sink values (:aid, 1, 0, 'filler');\n"
_PIPELINE = _SOME_ACCOUNT + "\\startpipeline\n" + _INSERT * 1000 + "\\endpipeline\n"


def _psql(command: str) -> Bulk:
    return Bulk("psql", ("--no-psqlrc", "--command", command))


def _small_reads(protocol: str, clients: int) -> Workload:
    return Workload(
        f"read-{protocol}-{clients}",
        f"One row by its key; {protocol}; {clients} client{'s' if clients > 1 else ''}",
        Steady(_READ, clients, protocol),
    )


_LARGE_RESULTS = [
    Workload(
        "rows-1m",
        "1M rows of 120 bytes",
        Bulk(
            "pgbench",
            ("--no-vacuum", "--transactions=1", "--file=-"),
            stdin="select * from pgbench_accounts",
        ),
    ),
    Workload("copy-to", "COPY TO of 1M rows", _psql(r"\copy pgbench_accounts to /dev/null")),
]

# Reads come before writes, which leave dead rows behind.
WORKLOADS = [
    Workload("select-1", "`select 1`; 1 client", Steady("select 1")),
    *(
        _small_reads(protocol, clients)
        for protocol in ("simple", "extended", "prepared")
        for clients in (1, 16, 64)
    ),
    *(
        replace(
            read,
            name=f"audited-{read.name.removeprefix('read-')}",
            description=f"{read.description}; with an audit file",
            setup=Setup(audit=True),
        )
        for read in (_small_reads("simple", 1), _small_reads("simple", 16))
    ),
    Workload(
        "rows-1000",
        "1,000 rows of 120 bytes; 4 clients",
        Steady("select * from pgbench_accounts limit 1000", clients=4),
    ),
    *_LARGE_RESULTS,
    *(
        Workload(f"{each.name}-tls", f"{each.description}; TLS", each.client, Setup(tls=True))
        for each in _LARGE_RESULTS
    ),
    Workload(
        "crowded",
        "One row by its key, while 8 clients read results of 20,000 rows",
        Crowded(Steady(_READ), Steady("select * from pgbench_accounts limit 20000", clients=8)),
    ),
    Workload("runaway-table", "Rows of 120 bytes from a table", Runaway("table pgbench_accounts")),
    Workload(
        "runaway-series",
        "An endless series of integers",
        Runaway("select generate_series(1, 1e12::bigint)"),
    ),
    Workload(
        "gated-read",
        "One row by its key, in autocommit under `read-write`; simple; 16 clients",
        Steady(_READ, clients=16),
        Setup(access="read-write"),
    ),
    Workload(
        "gated-update",
        "UPDATE of one row, in autocommit; prepared; 16 clients",
        Steady(_UPDATE, clients=16, protocol="prepared"),
        Setup(access="read-write"),
    ),
    Workload(
        "pgbench",
        "pgbench's default transaction; 8 clients",
        Steady(None, clients=8),
        Setup(access="read-write"),
    ),
    Workload(
        "pipeline",
        "1,000 pipelined INSERTs; prepared",
        Steady(_PIPELINE, protocol="prepared"),
        Setup(access="read-write"),
    ),
    Workload(
        "copy-from",
        "COPY FROM of 1M rows",
        _psql(r"\copy sink from accounts.tsv"),
        Setup(access="read-write"),
    ),
    Workload(
        "connect",
        "Connect with SCRAM and `select 1`, on a new backend",
        Steady("select 1", reconnect=True),
        Setup(login=Login.SCRAM),
    ),
    Workload(
        "connect-pooled",
        "Connect with SCRAM and `select 1`, on a pooled backend",
        Steady("select 1", reconnect=True),
        Setup(login=Login.POOLED),
    ),
    Workload("memory-stream", "1 GB in rows of 8 kB", Stream(rows=128 << 10, row_bytes=8 << 10)),
    Workload("memory-row", "One row of 100 MB", Stream(rows=1, row_bytes=100 << 20)),
    Workload("memory-idle", "Idle sessions, against a mock upstream", Idle()),
    Workload("export", "export_query against psql's \\copy", Export()),
]


def load_data(db: Database) -> None:
    result = db.run(db.programs / "pgbench", "--initialize", "--scale=10", "--unlogged-tables")
    if result.returncode != 0:
        raise ClientError(result.stderr)
    db.execute("create unlogged table sink (like pgbench_accounts)")
    db.execute(f"grant all on all tables in schema public to {TRUSTED_USER.name}")
    db.cluster.admin.execute(f"copy pgbench_accounts to '{db.cluster.folder}/accounts.tsv'")


def discard_inserted_rows(db: Database) -> None:
    db.execute("truncate sink, pgbench_history")
