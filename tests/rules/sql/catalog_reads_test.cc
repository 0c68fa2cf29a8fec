#include "tests/rules/sql/support.h"

namespace pgtether::sql {
namespace {

void expect_catalog_read(bool expected, Texts texts) {
  expect_flag(&Statement::reads_only_catalogs, expected, texts);
}

TEST(CatalogReads, CoverTheFormsThatToolsUse) {
  expect_catalog_read(
      true,
      {"select * from pg_class", "table information_schema.columns", "show all",
       "copy pg_catalog.pg_proc to stdout", "select 1 from db.pg_catalog.pg_of_a_later_version",
       "declare c cursor for select 1 from only \"pg_type\"",
       "select 1 from (pg_class c left join pg_index i on i.indkey = any (array[1, a])) join pg_am "
       "using (oid), pg_type",
       "select (select max(a) from pg_attrdef), extract(year from a), a is distinct from b from "
       "pg_class order by a, b",
       "select 1 from unnest('{1}'::oid[]) as src(id) join pg_attribute a on (src.id = a.attrelid)",
       "select 1 from pg_index, lateral unnest(indkey) with ordinality k(a, n) group by a, n",
       "select (information_schema._pg_expandarray(indkey)).n, format_type(a, b)::varchar(9) from "
       "pg_index",
       "select 1 from pg_proc p, generate_series(0, pg_catalog.array_upper(p.a::int2[], 1) - 1) s",
       "select 1 from pg_constraint, pg_catalog.generate_series(1, 32) pos(n)",
       "select row_number() over (partition by a, b) from pg_class, (values (1), (2)) v(n)",
       "with a as (table pg_class), b as (table a) select * from a, b union all select * from b",
       "with recursive r(o) as (select oid from pg_type union select 1 from r) table r"});
}

TEST(CatalogReads, HaveAtMost24Ctes) {
  std::string ctes = "with c as (table pg_class)";
  for (int count = 1; count < 24; ++count) ctes += ", c" + std::to_string(count) + " as (table c)";
  expect_catalog_read(true, {ctes + " table c"});
  expect_catalog_read(false, {ctes + ", more as (table c) table c"});
}

TEST(CatalogReads, EndAtAnyUserRelation) {
  expect_catalog_read(false, {"select 1",
                              "select * from users",
                              "select * from public.pg_class",
                              "select * from pg_mine",
                              "select * from \"PG_CLASS\"",
                              "select * from columns",
                              "select 1 from pg_class, users",
                              "select 1 from pg_class c natural join users",
                              "select 1 from pg_class join pg_am on true, users",
                              "select 1 from pg_class join pg_am on a = collation for (b), users",
                              "select 1 from pg_class join (pg_am cross join users) on true",
                              "select 1 from (table pg_class) a, only (users)",
                              "select (select a from users) from pg_class",
                              "select 1 from pg_class where a in (table users)",
                              "select 1 from pg_class union table users",
                              "select 1 from pg_class, lateral (select * from users) u",
                              "select 1 from pg_class, values",
                              "select (table pg_am), 1 distinct from users",
                              "select 1 from pg_class as where, users",
                              "select 1 from pg_class, unnest(array(select a from users))",
                              "copy users to stdout",
                              "select * into t from pg_class",
                              "insert into t select * from pg_class",
                              "select 1 from pg_class for update"});
}

TEST(CatalogReads, FollowTheScopeOfCtes) {
  expect_catalog_read(false, {"with pg_class as (select 1) select * from pg_class, pg_am",
                              "with users as (table users) select * from users, pg_class",
                              "with a as (table users), users as (table pg_class) table a",
                              "select * from (with users as (table pg_class) table users) a, users",
                              "with users as (table pg_class) table public.users"});
}

TEST(CatalogReads, EndAtFunctionsThatCouldAddRows) {
  expect_catalog_read(false,
                      {"select 1 from pg_class, all_users()", "select all_users() from pg_class",
                       "select app.lower(a) from pg_class",
                       "select 1 from pg_class, rows from (unnest(a), all_users())",
                       "select 1 from pg_class, generate_series(1, 100000)",
                       "select pg_catalog.generate_series(1, $1) from pg_class",
                       "select 1 from pg_class, generate_series(1, 99 * 99)",
                       "select 1 from pg_class, generate_series(1, relpages)",
                       "select pg_catalog.table_to_xml(oid, true, true, '') from pg_class"});
}

TEST(CatalogReads, ExcludeCatalogsThatHoldUserData) {
  expect_catalog_read(false, {"table pg_largeobject", "table pg_catalog.pg_statistic",
                              "table pg_stats", "table pg_stats_ext"});
}

}  // namespace
}  // namespace pgtether::sql
