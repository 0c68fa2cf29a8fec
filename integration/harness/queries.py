"""The SQL in integration/queries."""

import re
from pathlib import Path

_FOLDER = Path(__file__).resolve().parents[1] / "queries"

SHOP = (_FOLDER / "schema.sql").read_text()


def queries(name: str, version: int) -> list[str]:
    """Those that a server of this version can run. Each comes with the comments before it."""

    def is_known(sql: str) -> bool:
        since = re.search(r"-- Since version (\d+)", sql)
        return not since or int(since[1]) <= version

    return list(filter(is_known, (_FOLDER / f"{name}.sql").read_text().split(";\n")[:-1]))


# For clients that are held to 20 rows: more rows than that, and more tables and columns.
ITEMS = """
create table item (id int primary key, name text);
insert into item select n, 'item ' || n from generate_series(1, 100) n;
select lo_from_bytea(4242, 'a large object');
"""


def many_tables(count: int) -> str:
    columns = ", ".join(f"c{number} int default {number}" for number in range(12))
    return "".join(f"create table t{n} (id serial primary key, {columns});" for n in range(count))
