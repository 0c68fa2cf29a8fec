"""describe_schema and list_profiles."""

import json

import pytest

from harness.cluster import SUPERUSER
from harness.proxy import as_yaml

SHOP = """
create type state as enum ('open', 'paid');
create table customer (id int primary key, email text unique);
create table invoice (id int primary key, customer_id int not null references customer,
                      state state);
create index by_state on invoice (state);
comment on table invoice is 'One for each order';
comment on column invoice.state is 'Set by billing';
create table event (day int) partition by range (day);
create table event_1 partition of event for values from (0) to (10);
create table event_2 partition of event for values from (10) to (20);
insert into event select generate_series(0, 19);
analyze event;
"""


def test_the_overview_folds_partitions_and_hides_what_cannot_be_read(db, mcp):
    db.execute(SHOP)
    db.execute("create table payroll (id int)", SUPERUSER)
    client = mcp(max_rows=1)

    assert client.call("describe_schema").rows == [
        ["customer", "table", None, None],
        ["event", "partitioned table", 20, None],
        ["invoice", "table", None, "One for each order"],
    ]
    assert [row[0] for row in client.call("describe_schema", name="*voi*").rows] == ["invoice"]
    assert len(client.call("describe_schema", name="public").rows) == 3
    assert client.call("describe_schema", name="event_1").rows[0][1] == "event"
    for name in ["payroll", "'; drop table invoice; --", '"']:
        assert client.call("describe_schema", name=name).code == "undefined_table"
    assert client.call("describe_schema", name="invoices").error["suggestions"] == ["invoice"]


def test_a_relation_is_shown_with_keys_in_both_directions(db, mcp):
    db.execute(SHOP)
    db.execute(
        "create table staff (name text, salary int check (salary > 0)); "
        "create index on staff (salary); grant select (name) on staff to app",
        SUPERUSER,
    )
    client = mcp()
    reference = "FOREIGN KEY (customer_id) REFERENCES customer(id)"

    assert client.call("describe_schema", name="invoice").rows == [
        ["table", "invoice", "", "One for each order"],
        ["column", "id", "integer not null", None],
        ["column", "customer_id", "integer not null", None],
        ["column", "state", "state enum ('open', 'paid')", "Set by billing"],
        ["primary key", "invoice_pkey", "PRIMARY KEY (id)", None],
        ["foreign key", "invoice_customer_id_fkey", reference, None],
        ["index", "by_state", "btree (state)", None],
    ]
    customer = client.call("describe_schema", name="public.Customer").rows
    assert ["referenced by", "invoice", reference, None] in customer
    assert "salary" not in json.dumps(client.call("describe_schema", name="staff").rows)


def test_types_are_shown_down_to_their_values(db, mcp):
    labels = ", ".join(f"'label number {n}'" for n in range(400))
    db.execute(
        f"create type long as enum ({labels}); create type mood as enum ('glad', 'sad'); "
        "create domain inner_mood as mood; create domain outer_mood as inner_mood; "
        "create domain email as varchar(80); "
        "create table t (a outer_mood, b inner_mood[], c email, d long not null)"
    )

    _, *columns, long = (row[2] for row in mcp().call("describe_schema", name="t").rows)

    assert columns == [
        "outer_mood over mood enum ('glad', 'sad')",
        "inner_mood[] over mood enum ('glad', 'sad')",
        "email over character varying(80)",
    ]
    left_out = 400 - long.count("label number")
    assert long.endswith(f"' and {left_out} more: see enum_range(NULL::long)) not null")


def test_an_estimate_says_what_it_holds(db, mcp):
    db.execute(SHOP)
    db.execute(
        "create table event_3 partition of event for values from (20) to (30); "
        "create table log (n int); create table log_a () inherits (log); "
        "create table log_b () inherits (log_a); insert into log values (1); "
        "insert into log_b select generate_series(1, 50); analyze log, log_a, log_b"
    )
    client = mcp()

    def heading(name):
        return client.call("describe_schema", name=name).rows[0][2]

    assert heading("event_1") == (
        "about 20 rows; partitioned by RANGE (day) into 3 partitions; "
        "1 of those not analysed, and not in the estimate; event_1 is a partition of it"
    )
    assert heading("log") == "about 51 rows; includes 2 inheriting tables"
    assert [row[2] for row in client.call("describe_schema", name="log*").rows] == [51, 50, 50]
    db.execute("create table fresh (); alter table log_b inherit fresh")
    assert heading("fresh") == "includes 1 inheriting tables"


def test_a_name_may_be_given_as_the_overview_prints_it(db, mcp):
    db.execute('create schema "Sales"; create table "Sales"."Lead" ()')
    client = mcp()

    for name in ['"Sales"."Lead"', '"Sales".*', '"Sales"', "sales"]:
        assert '"Sales"."Lead"' in client.call("describe_schema", name=name).rows[0], name


@pytest.mark.one_server
def test_five_thousand_tables_come_in_small_pages(db, mcp):
    def for_each_table(command):
        for start in range(0, 5000, 1000):
            db.execute(
                f"do $$ begin for n in {start}..{start + 999} loop "
                f"execute format('{command}', n); end loop; end $$"
            )

    # One transaction could not lock them all.
    db.cleanup.callback(for_each_table, "drop table if exists t%s")
    for_each_table("create table t%s ()")
    client = mcp()

    pages = list(client.pages(client.call("describe_schema")))

    assert len({row[0] for page in pages for row in page.rows}) == 5000
    assert max(page.result["bytes_returned"] for page in pages) <= 16 * 1024
    assert "pattern" in pages[0]["summary"]
    assert client.call("describe_schema", continuation=pages[0].continuation) == pages[1]
    assert len(client.call("describe_schema", name="t499?").rows) == 10


@pytest.mark.one_server
def test_a_caller_sees_only_its_own_profiles(db, mcp):
    profiles = {"shop": db.url, "spare": db.in_database("postgres").url, "hidden": db.url}
    agent = {"secret": "long-enough-s3cret", "profiles": ["shop", "spare"]}
    client = mcp(config=as_yaml(profiles=profiles, principals={"agent": agent}))

    listed = client.call("list_profiles")

    assert [profile["name"] for profile in listed.result["profiles"]] == ["shop", "spare"]
    assert "s3cret" not in json.dumps(listed)
    assert "profile" in client.tools()["run_sql"]["inputSchema"]["properties"]
    page = client.sql("select current_database() from generate_series(1, 101)", profile="spare")
    assert client.fetch(page).rows == [["postgres"]]
    for name in ["hidden", "absent"]:
        assert client.sql("select 1", profile=name).code == "unknown_profile"
