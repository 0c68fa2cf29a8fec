-- Each query ends with a semicolon at the end of a line.
-- Aggregates
select count(*), count(email), count(distinct country) from customer;
select country, count(*) from customer group by country order by 2 desc, 1 nulls first;
select status, min(placed), max(placed), avg(shipping) from "order" group by 1 having count(*) > 40;
select count(*) filter (where status = 'refunded')::numeric / nullif(count(*), 0) from "order";
select percentile_cont(array[.25, .5, .75]) within group (order by amount) from sale;
select mode() within group (order by quantity), percentile_disc(.9) within group (order by quantity) from line;
select rank(50) within group (order by price), cume_dist(50) within group (order by price) from product;
select corr(price, weight), regr_slope(price, weight), covar_pop(price, weight) from product;
select stddev_samp(amount), var_pop(amount), exp(avg(ln(amount))) from sale;
select country, mood, count(*), grouping(country, mood) from customer group by rollup (country, mood);
select category, quantity, sum(amount) from sale group by cube (category, quantity) order by 1, 2;
select status, customer % 2, count(*) from "order" group by grouping sets ((1), (2), ());
select country, mood from customer group by distinct rollup (country), rollup (country, mood);
select string_agg(distinct country, ', ' order by country desc), array_agg(id order by joined) from customer;
select bool_and(quantity > 0), every(discount < 1), bit_or(quantity), bit_xor(product) from line;
select width_bucket(price, 0, 100, 5) b, repeat('#', count(*)::int) from product group by b order by b;
select sum(case status when 'paid' then 1 else 0 end) paid, sum((status = 'sent')::int) sent from "order";
select c.id, c.name, sum(amount) from customer c join sale on customer = c.id group by c.id order by 3 desc limit 5;
select lower(email), count(*) from customer group by lower(email) having count(*) > 1;
select range_agg(delivery), range_intersect_agg(delivery) from "order" where id < 20;
select sum(price * weight) / sum(weight) as weighted from product where weight is not null;
select avg(n) from (select count(*) n from line group by "order") as sizes;
-- Windows
select id, sum(amount) over (order by id, product rows unbounded preceding) from sale;
select title, rank() over w, dense_rank() over w, percent_rank() over w from product window w as (order by category);
select customer, placed - lag(placed) over (partition by customer order by placed) from "order";
select id, lead(status, 2, 'none') over (order by id) from "order" limit 10 offset 190;
select customer, ntile(4) over (order by total desc) quartile from revenue;
select id, avg(price) over (order by id rows between 2 preceding and 2 following exclude current row) from product;
select at, count(*) over (order by at range between interval '1 day' preceding and current row) from event;
select id, sum(price) over (order by category groups 1 preceding exclude ties) from product;
select distinct category, first_value(title) over w, nth_value(title, 2) over w from product
  window w as (partition by category order by price rows between unbounded preceding and unbounded following);
select category, round(100 * sum(amount) / sum(sum(amount)) over (), 1) share from sale group by 1;
select * from (select *, row_number() over (partition by customer order by placed desc) n from "order") r where n <= 2;
select id, count(*) filter (where quantity > 3) over (b rows 5 preceding) from sale
  window a as (partition by category), b as (a order by id);
select min(id), max(id) from (select id, id - row_number() over (order by id) island from "order"
  where status = 'paid') i group by island order by 1;
with gaps as (select customer, at, at - lag(at) over (partition by customer order by at) > '1 day' as fresh from event)
  select customer, count(*) filter (where fresh) + 1 as visits from gaps group by 1 order by 1;
-- Joins
select c.name from customer c left join "order" o on o.customer = c.id where o.id is null;
select p.title, l.quantity from line l right outer join product p on p.id = l.product and l."order" < 3;
select * from (select customer from revenue) a full join (select distinct customer from event) b using (customer);
select j.id from customer join category using (id) as j;
select count(*) from product natural left join category;
select a.title, b.title from category a cross join category b where a.id + b.id = 5;
select c.name, r.name referred_by from customer c, customer r where r.id = c.referrer;
select c.id, last.placed from customer c left join lateral
  (select placed from "order" where customer = c.id order by 1 desc fetch first row only) last on true;
select count(*) from ("order" o inner join (line l join product p on p.id = l.product) on l."order" = o.id);
select a.product, b.product, count(*) from line a join line b on a."order" = b."order" and a.product < b.product
  group by 1, 2 order by 3 desc, 1, 2 limit 7;
select band, count(*) from product join (values ('low', 0, 30), ('high', 30, 200)) b(band, lo, hi)
  on price between lo and hi group by band;
select count(*) from customer a join customer b on a.country is not distinct from b.country;
select count(*) from line join product join category on category.id = category on product.id = product;
select x, y from category as c (x, y) where y is distinct from 1;
select count(*) from only event;
select tableoid::regclass, count(*) from event * group by 1;
select count(*) from "order" tablesample bernoulli (30) repeatable (7);
-- Subqueries and set operations
select title from product p where price > (select avg(price) from product where category = p.category);
select name from customer c where exists (select from event where customer = c.id and kind = 'buy');
select id from product where id not in (select product from line);
select title from product where price >= all (select price from product) or id = some (array[1, 2]);
select id from "order" where (customer, status) in (values (8, 'paid'), (15, 'sent'));
select title, array(select id from product where category = c.id order by 1) from category c;
select (select max(total) from revenue) - (select min(total) from revenue) as spread;
select id from "order" where (placed, id) > (select placed, id from "order" where id = 195) order by placed, id;
select customer from "order" intersect select customer from event order by 1;
select product from line except all select id from product order by 1 limit 9;
(select title from product order by price limit 2) union all (select title from category order by id desc limit 2);
table category except distinct (table category limit 3) order by 1;
values (1, 'a'), (2, null) union values (3, 'c') order by column1 using >;
((select 1) intersect (((select 1) union select 2)));
select id from product where not exists ((table line limit 0));
select distinct on (customer) customer, id from "order" order by customer, placed desc;
select quantity from line order by quantity desc offset 2 rows fetch next 3 rows with ties;
select all id from category limit all offset (select 7);
select from category;
select c.id from customer c where not exists (select 1 from category k where k.id < 3 and not exists
  (select 1 from sale s where s.customer = c.id and s.category = k.id));
-- Common table expressions
with recursive up(id, depth) as (values (9, 0) union all select parent, depth + 1 from category join up using (id)
  where parent is not null) table up;
with recursive tree as (select * from category where parent is null union all select c.* from category c, tree t
  where c.parent = t.id) search depth first by id set place select title, place from tree order by place;
with recursive ring(n) as (select 1 union all select n % 4 + 1 from ring) cycle n set seen to 'y' default 'n' using path
  select * from ring;
with recursive fib(a, b) as (select 0::numeric, 1::numeric union all select b, a + b from fib) select a from fib limit 90;
with cheap as materialized (select * from product where price < 20), heavy as not materialized
  (select * from cheap where weight > 1) select title from heavy;
with customer as (select 1 as id) select count(*) from customer, public.customer real;
select * from (with a as (with b as (select 2 n) select n * n n from b) select n + 1 from a) nested;
with cohort as (select customer, date_trunc('month', min(placed)) start from "order" group by 1)
  select start, extract(month from age(placed, start)) months, count(distinct customer)
  from cohort join "order" using (customer) group by 1, 2 order by 1, 2;
with steps(n, kind) as (values (1, 'view'), (2, 'cart'), (3, 'buy'))
  select kind, count(*), count(*)::float / lag(count(*)) over (order by n) from steps join event using (kind) group by n, kind;
with ranked as (select customer, sum(total) over (order by total desc) / sum(total) over () part from revenue)
  select count(*) from ranked where part <= .8;
with a as (select 1) (select * from a) union all (with a as (select 2) select * from a);
-- Dates and times
select date_trunc('week', placed)::date, count(*) from "order" group by 1 order by 1;
select extract(isodow from placed), extract('hour' from placed), date_part('doy', placed) from "order" where id % 40 = 0;
select placed at time zone 'Asia/Kolkata', timezone('America/Lima', placed) from "order" where id = 77;
select day::date, count(id) from generate_series(timestamptz '2024-01-01', '2024-01-20', '1 day') day
  left join "order" on placed::date = day group by 1 order by 1;
select date_bin('6 hours', at, timestamp '2024-01-01'), count(*) from event group by 1 order by 1 limit 8;
select to_char(joined, 'FMDay, DD "of" Mon YYYY'), age(date '2025-01-01', joined) from customer limit 4;
select justify_interval(sum(shipping)), extract(epoch from max(shipping)) / 3600 from "order";
select interval '1-2' year to month, interval '3 4:05:06' day to second(0), interval 'P1W', '90'::interval minute;
select (date '2024-01-01', interval '9 days') overlaps (lower(delivery), upper(delivery)) from "order" limit 12;
select make_timestamptz(2024, 3, 31, 2, 30, 0, 'Europe/Berlin'), make_interval(days => 3, hours := 4);
select timestamp(0) with time zone '2024-05-05 10:00:00.7+02', time without time zone 'allballs', isfinite(date 'infinity');
select count(*) from "order" where placed < now() - interval '1 day' and placed::date <= current_date;
select to_timestamp(1700000000), to_date('05/2024', 'MM/YYYY') + 30, localtimestamp(2) > 'epoch';
select id from "order" where placed between symmetric '2024-01-03' and '2024-01-02';
-- Text
select name from customer where name like 'O''%' or name ilike '%EDAR _' or name not like '%!_%' escape '!' limit 6;
select title from product where title similar to 'Item-(1|2)[05]?';
select name from customer where name ~* '^(ash|elm)\s\d$' and name !~ '5';
select substring(name from 2 for 3), substring(email from '^[^@]+'), substring(name for 1) from customer limit 5;
select substring('foobar' similar '%#"o_b#"%' escape '#'), overlay(title placing '**' from 2 for 2) from product limit 2;
select trim(both 'I' from title), trim(leading from '  a'), position('-' in title), rpad(title, 9, '.') from product limit 3;
select regexp_replace(email, '(.).*@', '\1***@'), split_part(email, '.', -1) from customer limit 5;
select m[1] from product, regexp_matches(about, '(\w{5,})', 'g') m limit 10;
select word, count(*) from product, regexp_split_to_table(about, '\s+') word group by 1 order by 2 desc, 1;
select format('%I = %L; %3$s', name, country, id), concat_ws('/', country, mood, null) from customer limit 4;
select initcap(about), reverse(title), left(about, -4), translate(about, 'aeiou', '') from product limit 3;
select name collate "C", collation for (name), name is nfc normalized, normalize(name, nfd) from customer limit 3;
select md5(name), encode(sha256(convert_to(name, 'UTF8')), 'base64'), octet_length(name) from customer limit 3;
select to_char(price, '999G990D00'), to_hex(id * 999), to_number('1,234.5', '9G999D9'), to_char(id, 'RN') from product limit 4;
select * from string_to_table('a,b,,d', ',', '') with ordinality;
-- Since version 15.
select regexp_count(about, 'e'), regexp_instr(about, 'r', 1, 1), about ^@ 'red' from product limit 3;
select title, ts_rank(words, q) from product, websearch_to_tsquery('english', 'red -lamp') q where words @@ q;
select ts_headline('english', about, phraseto_tsquery('english', 'running shoe')) from product where id = 1;
select ts_rewrite(to_tsquery('simple', 'a & b'), 'a'::tsquery, 'c | d'::tsquery), setweight(words, 'A') from product limit 1;
select token, lexemes from ts_debug('english', 'The cats were updating');
-- JSON and XML
select profile -> 'likes' ->> 0, profile #>> '{contact,sms}', profile['age'] from customer limit 5;
select id from customer where profile @> '{"contact": {"sms": true}}' and profile ? 'age' and profile ?| array['x', 'likes'];
select jsonb_path_query(profile, '$.likes[*] ? (@ > $n)', '{"n": 4}') from customer;
select count(*) from customer where profile @? '$.age ? (@ < 30)' or profile @@ '$.likes[0] == 2';
select key, jsonb_typeof(value) from customer, jsonb_each(profile) where id = 1;
select jsonb_pretty(jsonb_set(profile - 'likes', '{age}', '0') #- '{contact,sms}') from customer limit 2;
select json_agg(row_to_json(c) order by id) from (select id, name, home from customer limit 3) c;
select jsonb_object_agg(status, n) from (select status, count(*) n from "order" group by 1) s;
select * from jsonb_to_recordset('[{"a": 1, "b": "x"}, {"a": 2}]') as r(a int, b text);
select (json_populate_record(null::address, '{"city": "Oslo"}')).*;
select kind, avg((payload ->> 'ms')::int) from event group by kind order by kind;
select e.value::int, count(*) from customer cross join lateral jsonb_array_elements_text(profile -> 'likes') e group by 1;
select to_jsonb(p) - '{spec,words,picture}'::text[] from product p where id = 2;
select xpath('//part/text()', spec), xmlexists('//spec[@size=1]' passing by ref spec) from product limit 3;
select x.* from product, xmltable('/spec/part' passing spec columns n for ordinality, part text path '.',
  size int path '../@size' default 0) x where id < 3;
select xmlelement(name item, xmlattributes(id as key), xmlforest(title, price as cost)) from product limit 2;
select xmlserialize(content xmlagg(xmlparse(content '<a/>')) as text), xmlpi(name php, 'x') from category;
select spec is document, xmlroot(spec, version '1.0', standalone yes) from product where id = 1;
-- Arrays, rows, ranges and other types
select tags[1], tags[2:], cardinality(tags), array_position(tags, 'vip') from customer limit 6;
select id from customer where tags && '{bulk}' and not tags @> array['new'] and 'late' = any (tags);
select tag, count(*) from customer, unnest(tags) tag group by tag order by tag;
select * from unnest(array[1, 2, 3], array['a', 'b']) with ordinality as u(n, letter, place);
select * from rows from (generate_series(1, 2), json_to_recordset('[{"a": 1}]') as (a int));
select (array[[1, 2], [3, 4]])[2][1], array_dims(array_fill(0, array[2, 3])), array[]::int[] || 1, trim_array('{1,2}'::int[], 1);
select generate_subscripts(tags, 1), unnest(tags) from customer where id = 3;
select (home).city, (c.home).*, row(id, name) from customer c where home is not null limit 3;
select mood, mood > 'sad', enum_last(mood) from customer order by mood, id limit 3;
select delivery * '[2024-01-05,2024-01-09)', delivery -|- '[2024-01-01,2024-01-03)', upper_inf(delivery) from "order" limit 6;
select unnest(int4multirange(int4range(1, 9)) - '{[3,4)}'), numrange(1, 2, '(]') @> 2.0;
select network(set_masklen(ip, 22)), count(*) from "order" where ip << '10.0.0.0/20' group by 1 order by 1;
select id, spot <-> point '(3,3)' from "order" where spot <@ circle '((3,3),1.5)' order by 2, 1 limit 5;
select area(box '((0,0),(2,3))'), @@ polygon '((0,0),(0,2),(2,0))', ?- lseg '((0,0),(1,0))';
select code, picture, get_byte(picture, 3), picture || '\xff00'::bytea from product limit 3;
select "a;b" & b'1100', "a;b" << 1, x'1F'::int, bit_count("a;b") from "Änderungen".log;
select macaddr '08:00:2b:01:02:03', '12.5'::money, pg_lsn '1/A' - '0/0', '(0,1)'::tid, 'a'::"char";
-- Numbers and conditions
select 7 / 2, 7 % -2, 2 ^ .5, |/ 16, ||/ 27, @ -3, 5 # 1, ~1, 1 << 4, factorial(20), gcd(12, 18);
select 1e3, 1.e-2, .5E+1, 9223372036854775808, 'NaN'::float8, '-infinity'::numeric, 1::real / 3;
select round(price, -1), trunc(price), ceil(weight), sign(-price), log(2, price), trim_scale(price * 100) from product limit 4;
select degrees(atan2(spot[1], spot[0])), sind(30), cbrt(id) from "order" limit 3;
select cast(price as double precision), price::decimal(5, 1), cast(id as character varying(3)), float8(id) from product limit 2;
select coalesce(country, '??'), nullif(mood, 'fine'), greatest(id, referrer), least(id, null), num_nulls(email, country) from customer;
select case when price < 10 then 'low' when price < 60 then case category when 1 then 'one' end else 'high' end from product;
select (weight > 1) is not true, (weight > 1) is unknown, weight isnull, weight notnull from product limit 9;
select 1 operator(pg_catalog.+) 2, 3 operator(pg_catalog.=) any (array[3]), 2*-1, 1+/* a */+1;
-- Functions of the database's own
select name, spent(id) from customer order by 2 desc nulls last, 1 limit 3;
select c.label, label(c) from customer c limit 4;
select title from cheapest(n => 2) union all select (cheapest()).title;
select concat(variadic array['a', 'b']), public.spent(8), "spent"(15);
select lo_get(4242, 2, 5), convert_from(lo_get(4242), 'UTF8');
select table_to_xml('category', false, true, '');
-- Spellings
select insert, update, delete, "select", log.select, "a;b" from "Änderungen".log;
select coalesce(update, delete) as insert, (delete) merge from U&"\00C4nderungen".log where "select" = 'for update';
SeLeCt "c"."id"AS"for"FROM"customer"AS"c"WHERE(id)IN(1,2);
select 'it''s', e'tab\there \u00e9 \' ; ', $$a 'b' ; $$, $q$ $$ $q$, u&'d!0061t' uescape '!', n'x', '日本語 🙂';
select 'one' -- a comment; with a quote '
  'string' as joined;
/* update product /* set price = 0; */ where true */ select 1 as a$1, 2 as "1""2", 3 as é;
select 1 zone, 2 as month, 3 name, 4 value, 5 as user, 6 as end, 7 as table, 8 lock, 9 as into;
select shop.public.category.title from shop.public.category where category.id = 1;
select title from product order by weight desc nulls last, title collate "POSIX" limit 2 + 1 for read only;
-- Plans and copies
explain (costs off) select * from sale where customer = 8;
explain (format json, verbose) select count(*) from event where at > '2024-03-01';
explain verbose (select 1) union (select 2);
explain (analyze, timing off, summary off, costs off, buffers off) select * from category where id > 3;
explain (format yaml, costs off) update product set price = price * 2 where id = 1;
copy customer (id, name, tags) to stdout;
copy (select * from "Änderungen".log) to stdout with (format csv, header, force_quote *);
copy category to stdout (format binary);
copy (with top as (table revenue order by total desc limit 3) table top) to stdout delimiter '|' null 'none' csv header;
