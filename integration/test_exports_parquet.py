"""Parquet exports, as DuckDB reads them."""

from pathlib import Path

import pytest

from harness.cluster import Database
from harness.exports import duckdb
from harness.mcp import Mcp, StdioClient
from harness.proxy import as_yaml

pytestmark = pytest.mark.one_server

# PostgreSQL's type, DuckDB's, and values. A pair is how each of the two spells one.
TYPES: list[tuple[str, str, list[str | tuple[str, str]]]] = [
    ("boolean", "BOOLEAN", ["true", "false", "true"]),
    ("smallint", "SMALLINT", ["-32768", "32767"]),
    ("integer", "INTEGER", ["-2147483648", "2147483647"]),
    ("bigint", "BIGINT", ["-9223372036854775808", "9223372036854775807"]),
    ("oid", "BIGINT", ["4294967295"]),
    ("real", "FLOAT", ["0.1", "3.4028235e38", "1e-45", "NaN", "-Infinity"]),
    ("float8", "DOUBLE", ["0.30000000000000004", "5e-324", "-0", "NaN", "Infinity"]),
    ("numeric(9,2)", "DECIMAL(9,2)", ["0", "-0.01", "9999999.99"]),
    ("numeric(18)", "DECIMAL(18,0)", ["-" + "9" * 18]),
    ("numeric(38,10)", "DECIMAL(38,10)", ["9" * 28 + "." + "9" * 10, "-1.5", "-" + "9" * 28]),
    ("numeric(39)", "VARCHAR", ["9" * 39]),
    ("numeric(3,-2)", "VARCHAR", ["12300"]),
    ("numeric(2,5)", "VARCHAR", ["0.00012"]),
    ("numeric", "VARCHAR", ["1.10", "NaN", "Infinity", "1" * 60]),
    ("text", "VARCHAR", ["", "é€😀", "two\nlines"]),
    ("char(3)", "VARCHAR", [("a", "a  ")]),
    ("bytea", "BLOB", ["", ("\\x00ff5c41", "\\x00\\xFF\\x5CA")]),
    ("date", "DATE", ["1969-12-31", "2024-02-29", "5874897-12-31", ("0044-03-15 BC", "-43-03-15")]),
    ("time", "TIME", ["00:00:00", "23:59:59.999999", "12:00:00.5"]),
    (
        "timestamp",
        "TIMESTAMP",
        ["1969-12-31 23:59:59.999999", ("0001-01-01 12:00 BC", "0001-01-01 (BC) 12:00:00")],
    ),
    (
        "timestamptz",
        "TIMESTAMP WITH TIME ZONE",
        ["2030-06-30 23:30:00.25+00", "1850-01-01 00:00:00+00"],
    ),
    ("uuid", "UUID", ["f0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"]),
    ("json", "JSON", ['{"a":  1.10}']),
    ("jsonb", "JSON", ['{"a": [1, null]}']),
    ("interval", "VARCHAR", ["1 mon 2 days 03:00:00"]),
    ("int[]", "VARCHAR", ["{1,NULL}"]),
    ("inet", "VARCHAR", ["10.0.0.0/8"]),
    ("mood", "VARCHAR", ["glad"]),
]


@pytest.fixture
def client(mcp: Mcp, tmp_path: Path) -> StdioClient:
    return mcp(config=as_yaml(exports={"out": tmp_path.as_uri()}), exports="out")


def rows_of_values(side: int, casts: list[str]) -> str:
    """Columns that have fewer values end in nulls."""

    def cell(values: list[str | tuple[str, str]], row: int) -> str:
        if row >= len(values):
            return "null"
        value = values[row]
        return f"'{value if isinstance(value, str) else value[side]}'"

    return " union all ".join(
        f"select {row} as n, "
        + ", ".join(
            f"{cell(values, row)}::{cast} as c{number}"
            for number, ((_, _, values), cast) in enumerate(zip(TYPES, casts, strict=True))
        )
        for row in range(6)
    )


@pytest.mark.parametrize(
    ("zone", "bytea_output"), [("Asia/Kathmandu", "hex"), ("America/St_Johns", "escape")]
)
def test_every_common_type_reads_back_exactly(
    mcp: Mcp, db: Database, tmp_path: Path, zone: str, bytea_output: str
) -> None:
    db.execute("create type mood as enum ('glad')")
    ours = [name for name, _, _ in TYPES]
    if db.version < 15:
        # It has no scale below zero or above the precision.
        ours = ["numeric" if name in ("numeric(3,-2)", "numeric(2,5)") else name for name in ours]
    db.execute("create table sample as " + rows_of_values(0, ours))
    upstream = f"{db.url}?options=-cTimeZone%3D{zone}%20-cbytea_output%3D{bytea_output}"
    config = as_yaml(upstream=upstream, exports={"out": tmp_path.as_uri()})
    client = mcp(config=config, exports="out")

    result = client.call("export_query", sql="table sample", path="a", format="parquet").result

    theirs = [name for _, name, _ in TYPES]
    file = f"read_parquet('{tmp_path}/a')"
    assert [column["column_type"] for column in duckdb(f"from (describe from {file})")][
        1:
    ] == theirs
    as_text = "select columns(*)::varchar from {} order by n"
    assert duckdb(as_text.format(file)) == duckdb(as_text.format(f"({rows_of_values(1, theirs)})"))
    assert result["columns"][8] == {"name": "c7", "type": "numeric", "stored_as": "DECIMAL(9,2)"}
    assert result["columns"][14] == {"name": "c13", "type": "numeric", "stored_as": "STRING"}


def test_a_value_that_the_type_cannot_hold_fails_the_export(
    client: StdioClient, tmp_path: Path
) -> None:
    for value, sql_type in [
        ("NaN", "numeric(10,2)"),
        ("NaN", "numeric(30,2)"),
        ("infinity", "date"),
        ("-infinity", "timestamp"),
        ("infinity", "timestamptz"),
        ("294276-12-31 00:00:00", "timestamp"),
        ("24:00:00", "time"),
    ]:
        sql = f"select null::{sql_type} as odd union all select '{value}'::{sql_type}"
        error = client.call("export_query", sql=sql, path="a.parquet").error

        assert error["code"] == "value_not_representable", sql
        assert error["message"].startswith(f'row 2 has {value} in column "odd"')
        assert not list(tmp_path.glob("*a.parquet*"))


def test_a_decimal_that_belies_its_column_is_not_misread(client: StdioClient) -> None:
    for value in ["1.234", "1.2", "12", "123.45", "1e30"]:
        sql = f"select * from unnest(array[row({value}::numeric)]) as loose (n numeric(4,2))"

        reply = client.call("export_query", sql=sql, format="parquet")

        assert reply.code == "value_not_representable", value


def test_a_large_result_spans_pages_and_row_groups(client: StdioClient, tmp_path: Path) -> None:
    sql = """select n, nullif(n % 3, 0) = 1 as flag, repeat(md5(n::text), n % 16) as filler
             from generate_series(1, 70001) n"""

    result = client.call("export_query", sql=sql, path="a.parquet").result

    file = f"'{tmp_path}/a.parquet'"
    is_right = """n = file_row_number + 1 and filler = repeat(md5(n::text), n % 16)
                  and flag is not distinct from (nullif(n % 3, 0) = 1)"""
    assert duckdb(f"select count(*) as n from {file} where {is_right}") == [{"n": 70_001}]
    assert duckdb(f"select num_rows, num_row_groups from parquet_file_metadata({file})") == [
        {"num_rows": result["total_rows"], "num_row_groups": 3}
    ]


def test_an_empty_result_keeps_its_columns(client: StdioClient, tmp_path: Path) -> None:
    reply = client.call("export_query", sql="select 1 as id where false", path="a.parquet")

    assert reply.result["total_rows"] == 0
    assert duckdb(f"select count(id) as n from '{tmp_path}/a.parquet'") == [{"n": 0}]
