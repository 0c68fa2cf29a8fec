"""A schema with cascades, triggers and routines, for the tests of the write budgets."""

from typing import Any

from harness.cluster import Database
from harness.messages import SYNC, query, run
from harness.replies import Replies
from harness.wire import Wire

TENANT_COUNT = 4
USER_COUNT = 200
ORDER_COUNT = 20_000

_SCHEMA = f"""
create table tenants (id int primary key);
create table users (id int primary key, tenant int references tenants on delete cascade);
create table products (id int primary key, price int);
create table orders (id int primary key, "user" int references users on delete cascade,
                     product int, price int, note text, unused text);
create index on orders ("user");
create index on orders (product);
insert into tenants select generate_series(1, {TENANT_COUNT});
insert into users select n, 1 + n % {TENANT_COUNT} from generate_series(1, {USER_COUNT}) n;
insert into products select n, 10 from generate_series(1, 500) n;
insert into orders select n, 1 + n % {USER_COUNT}, 1 + n % 500, 10, 'note'
  from generate_series(1, {ORDER_COUNT}) n;

create function reprice() returns trigger language plpgsql as $$ begin
  update orders set price = new.price where product = new.id; return null;
end $$;
create trigger reprice after update on products for each row execute function reprice();
create function archive_all() returns void language sql as 'delete from orders';
create procedure purge_orders() language sql as 'delete from orders';
create procedure purge_in_batches() language plpgsql as $$ begin
  for batch in 0..39 loop delete from orders where id % 40 = batch; commit; end loop;
end $$;
"""

_FINGERPRINT = """
select (select count(*) from tenants), (select count(*) from users),
       (select sum(price) from products), count(*), sum(price), count(note)
from orders
"""


def create_tenants(db: Database) -> list[tuple[Any, ...]]:
    """Returns the fingerprint of the data."""
    db.execute(_SCHEMA)
    return get_fingerprint(db)


def get_fingerprint(db: Database) -> list[tuple[Any, ...]]:
    return db.rows(_FINGERPRINT)


def send_statement(client: Wire, sql: str, protocol: str) -> Replies:
    """`protocol` is "simple" or "extended", with " in block" to wrap it in BEGIN and COMMIT."""
    message = query(sql) if protocol.startswith("simple") else run(sql) + SYNC
    if not protocol.endswith("in block"):
        return client.exchange(message)
    return client.exchange(query("begin"), message, query("commit"), ready=3)


PROTOCOLS = ["simple", "extended", "simple in block", "extended in block"]
