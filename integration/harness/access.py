"""A database in which whatever gets past an access level would show."""

from collections.abc import Callable

import pytest

from harness.cluster import OWNER, SUPERUSER, Database

_SET_UP = """
create table t (a int primary key);
insert into t values (1), (2);
create sequence s;
create materialized view m as select 1 as a;
select lo_from_bytea(4242, 'abc');
create function add_row() returns int language sql as 'insert into t values (3) returning a';
create function bump() returns bigint language sql as $$ select nextval('s') $$;
create view bumps as select bump();
create view adds_row as select add_row();
create procedure escape() language plpgsql as
  $$ begin commit; set transaction read write; insert into t values (3); end $$;
"""

# relfilenode and reltuples show maintenance.
_STATE = """
select (select array_agg(a order by a) from t), (select (last_value, is_called)::text from s),
  (select array_agg((oid, relname, relfilenode, relnatts, reltuples, relacl)::text order by oid)
   from pg_class where relnamespace = 'public'::regnamespace),
  (select array_agg((oid, lo_get(oid))::text) from pg_largeobject_metadata),
  (select array_agg(r::text order by oid) from pg_roles r), (select count(*) from pg_auth_members),
  (select count(*) from pg_proc), (select count(*) from pg_description),
  (select count(*) from pg_database), (select count(*) from pg_db_role_setting),
  (select count(*) from pg_extension), (select count(*) from pg_prepared_xacts),
  (select count(*) from pg_replication_slots), (select count(*) from pg_file_settings),
  (select count(*) from pg_ls_dir('.') file where file = 'escaped')
"""

COMPUTED_ACCESS_MODE = "set_config('transaction_' || 'read_only', null, true)"

either_role = pytest.mark.parametrize("role", [OWNER, SUPERUSER], ids=["owner", "superuser"])


def set_up_and_watch(db: Database) -> Callable[[], bool]:
    """Its result says whether the database is still as it was set up."""
    db.execute(_SET_UP)
    before = db.rows(_STATE)
    return lambda: db.rows(_STATE) == before
