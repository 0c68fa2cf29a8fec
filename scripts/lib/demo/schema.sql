\getenv password PGPASSWORD

create role agent login password :'password';
create role writer login password :'password';
create role migrator login password :'password';

-- About 40 MB as a result, though much less on disk.
create table events as
select id,
       timestamptz '2025-01-01 00:00Z' + id * interval '1 minute' as happened_at,
       (array['signup', 'login', 'purchase', 'refund'])[1 + id % 4] as kind,
       repeat(md5(id::text), 64) as payload
from generate_series(1, 20000) as id;

alter table events add primary key (id);
analyze events;

-- The database would let either role do anything to these rows. What stops them is the proxy.
grant all on events to agent, writer;

-- The migrator owns this schema, so the database would let it drop everything in it.
create schema shop authorization migrator;
alter role migrator set search_path = shop;
set role migrator;
set search_path = shop;

create table tenants (id int primary key);
create table users (id int primary key, tenant_id int not null references tenants on delete cascade);
create table orders (id int primary key, user_id int not null references users on delete cascade);
create index on orders (user_id);

insert into tenants select generate_series(1, 4);
insert into users select id, 1 + id % 4 from generate_series(1, 2000) as id;
insert into orders select id, 1 + id % 2000 from generate_series(1, 200000) as id;
