"""export_query against psql's \\copy, each from one table to a file."""

import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from bench.clients import ClientError
from bench.usage import peak_memory
from harness.cluster import Database
from harness.mcp import StdioClient
from harness.proxy import as_yaml

COPY = "psql's `\\copy`, as CSV"

_TABLE = """
create unlogged table exported as
select n::bigint as id, n % 1000 as customer, (n % 99991 / 100.0)::numeric(10, 2) as amount,
       timestamptz '2030-01-01 00:00+00' + n * interval '1.5 s' as paid_at, md5(n::text) as note
from generate_series(1, {rows}) n
"""


@dataclass
class Figures:
    seconds: list[float] = field(default_factory=list)
    file_bytes: int = 0
    # Of the whole `pgtether mcp` process.
    peak_bytes: int | None = None


def _copy(db: Database, file: Path) -> None:
    done = db.psql("--command", f"\\copy (table exported) to '{file}' csv")
    if done.returncode != 0:
        raise ClientError(done.stderr)


def _export(client: StdioClient, file_format: str, file: Path) -> None:
    arguments = {"sql": "table exported", "path": file.name, "format": file_format, "async": True}
    reply = client.call("export_query", **arguments)
    while reply.result["state"] == "running":
        reply = client.call("get_results", continuation=reply.result["continuation"])


class Export:
    def measure(self, db: Database, rows: int, rounds: int) -> dict[str, Figures]:
        db.execute(_TABLE.format(rows=rows))
        # Spares whichever comes first the setting of hint bits.
        db.cluster.admin.execute("vacuum exported")
        with tempfile.TemporaryDirectory() as name:
            file = Path(name) / "exported"
            ways: dict[str, Callable[[Path], None]] = {COPY: partial(_copy, db)}
            clients = {}
            for way, file_format in (("JSON Lines", "json"), ("Parquet", "parquet")):
                home = db.cluster.folder / f"mcp-{file_format}"
                home.mkdir()
                settings = {"exports": "out", "export_max_rows": str(rows), "fetch_timeout": "10s"}
                config = as_yaml(exports={"out": file.parent.as_uri()})
                clients[way] = StdioClient(db, home, settings, config)
                ways[way] = partial(_export, clients[way], file_format)

            results = {way: Figures() for way in ways}
            for _ in range(rounds):
                for way, write in ways.items():
                    start = time.monotonic()
                    write(file)
                    results[way].seconds.append(time.monotonic() - start)
                    results[way].file_bytes = file.stat().st_size
                    file.unlink()
        for way, client in clients.items():
            results[way].peak_bytes = peak_memory(client.process.pid)
        db.execute("drop table exported")
        return results
