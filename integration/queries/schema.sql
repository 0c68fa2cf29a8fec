-- A small shop, with an object of most kinds so that catalog queries and dumps have work to do.
create type mood as enum ('sad', 'fine', 'happy');
create type address as (street text, city text);
create domain email as text check (value like '%@%');
create table customer (
  id int generated always as identity primary key, name text not null, email email unique,
  country char(2), mood mood, home address, tags text[], profile jsonb, joined date,
  referrer int references customer);
create table category (id int primary key, parent int references category, title text);
create table product (
  id serial primary key, category int references category, title varchar(80), about text,
  price numeric(8, 2) check (price > 0), weight float8, spec xml, code uuid, picture bytea,
  words tsvector generated always as (to_tsvector('english', about)) stored);
create table "order" (
  id int primary key, customer int references customer, placed timestamptz, status text,
  shipping interval, ip inet, spot point, delivery daterange);
create table line ("order" int references "order", product int references product, quantity int,
  discount real default 0, primary key ("order", product));
create table event (at timestamp, customer int, kind text, payload json) partition by range (at);
create table event_old partition of event for values from (minvalue) to ('2024-02-01');
create table event_new partition of event default;
create schema "Änderungen";
create table "Änderungen".log (insert int, update int, delete int, "select" text, "a;b" bit(4));

insert into customer (name, email, country, mood, home, tags, profile, joined, referrer)
select (array['Ash', 'Birch', 'Çedar', 'O''Oak', 'Elm'])[n % 5 + 1] || ' ' || n,
  nullif('c' || n % 40, 'c0') || '@example.com', (array['DE', 'JP', 'US', null])[n % 4 + 1],
  (enum_range(null::mood))[n % 3 + 1], row(n || ' Main St', 'Town ' || n % 6)::address,
  (array['new', 'vip', 'late', 'bulk'])[n % 3 + 1:n % 4 + 2],
  jsonb_build_object('age', 20 + n, 'likes', jsonb_build_array(n % 3, n % 7),
    'contact', jsonb_build_object('sms', n % 2 = 0)),
  date '2023-01-01' + n * 11, nullif(n / 3, 0)
from generate_series(1, 40) n;
insert into category select n, nullif(n / 2, 0), 'Category ' || n from generate_series(1, 9) n;
insert into product (category, title, about, price, weight, spec, code, picture)
select n % 9 + 1, 'Item-' || n,
  (array['red wooden chairs', 'quick running shoes', 'a red steel lamp'])[n % 3 + 1],
  n * 37 % 101 + 0.99, nullif(n % 8, 0) / 3.0,
  format('<spec size="%s"><part>p%s</part><part>q</part></spec>', n % 4, n)::xml,
  md5(n::text)::uuid, int4send(n * 1001)
from generate_series(1, 25) n;
insert into "order"
select n, n * 7 % 37 + 1, timestamptz '2024-01-01 00:00Z' + n * n * interval '17 min',
  (array['paid', 'paid', 'sent', 'refunded'])[n % 4 + 1], n % 9 * interval '13 hours',
  inet '10.0.0.0' + n * 19, point(n % 13, n % 7),
  daterange(date '2024-01-02' + n, date '2024-01-03' + n + n % 5)
from generate_series(1, 200) n;
insert into line
select o, (o * 3 + k * 7) % 24 + 1, (o + k) % 5 + 1, o % 4 * 0.05
from generate_series(1, 200) o, generate_series(0, o % 3) k;
insert into event
select timestamp '2024-01-20' + n * n * interval '31 s', n % 11 + 1,
  (array['view', 'view', 'cart', 'view', 'buy'])[n % 5 + 1], json_build_object('ms', n * 13 % 400)
from generate_series(1, 300) n;
insert into "Änderungen".log values (1, 2, 3, 'for update', '1010'), (4, null, 6, e'a\\b\n', '0110');

create view sale as
select o.id, o.customer, o.placed, p.id as product, p.category, l.quantity,
  l.quantity * p.price as amount
from "order" o join line l on l."order" = o.id join product p on p.id = l.product;
create materialized view revenue as select customer, sum(amount) as total from sale group by 1;
create function spent(int) returns numeric stable language sql
  return (select sum(amount) from sale where customer = $1);
create function label(customer) returns text language sql as 'select $1.name || $1.country';
create function cheapest(n int default 3) returns setof product language plpgsql
  as $$ begin return query select * from product order by price, id limit n; end $$;
create function keep() returns trigger language plpgsql as 'begin return new; end';
create trigger keep before update on product for each row execute function keep();
create index on "order" (customer, placed desc) where status <> 'refunded';
create index on customer (lower(name));
create index on product using gin (words);
create statistics by_place on country, mood from customer;
create policy adults on customer using ((profile ->> 'age')::int >= 18);
comment on table customer is 'People who buy; never "delete from customer"';
comment on column product.price is 'Before tax';
grant select on sale to public;
select lo_from_bytea(4242, 'a large object');
analyze customer, category, product, "order", line, event;
