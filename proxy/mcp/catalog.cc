#include "proxy/mcp/catalog.h"

#include <absl/strings/str_replace.h>

namespace pgtether::mcp::catalog {
namespace {

// `label` is the shortest name that finds the relation. A table that was never analysed has no
// estimate, which is not 0. Inlining lets each use filter first, and compute only what it shows; a
// volatile function in here would stop that.
constexpr std::string_view kReadable = R"sql(
WITH readable AS NOT MATERIALIZED (
  SELECT c.oid, c.relname, n.nspname, c.relkind, c.relispartition, c.relhassubclass,
         c.relrowsecurity,
         c.oid::regclass::text AS label,
         n.nspname ~ '^pg_' OR n.nspname = 'information_schema' AS is_system,
         CASE c.relkind WHEN 'r' THEN 'table' WHEN 'p' THEN 'partitioned table' WHEN 'v' THEN 'view'
                        WHEN 'm' THEN 'materialized view' ELSE 'foreign table' END AS kind,
         CASE WHEN c.relkind NOT IN ('p', 'v') AND c.reltuples >= 0
              THEN c.reltuples::bigint END AS estimate
  FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
  WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND c.relpersistence <> 't'
    AND has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT'))
)sql";

// Totals for each table that has partitions or heirs. pg_partition_tree would lock every one of
// them.
constexpr std::string_view kLeaves = R"sql(,
leaves AS (
  WITH RECURSIVE below (parent, child) AS (
    SELECT inhparent, inhrelid FROM pg_catalog.pg_inherits
    UNION SELECT inhparent, child FROM below JOIN pg_catalog.pg_inherits ON inhrelid = parent)
  SELECT parent, count(*) AS children, count(*) FILTER (WHERE reltuples < 0) AS uncounted,
         sum(reltuples::bigint) FILTER (WHERE reltuples >= 0)::bigint AS total
  FROM below JOIN pg_catalog.pg_class ON oid = child
  WHERE relkind IN ('r', 'f')
  GROUP BY parent)
)sql";

constexpr std::string_view kDetail = R"sql(,
named AS (
  SELECT CASE WHEN relispartition
               AND EXISTS (SELECT FROM readable root WHERE root.oid = pg_partition_root(r.oid))
              THEN pg_partition_root(oid)::oid ELSE oid END AS oid,
         label
  FROM readable r,
       LATERAL (SELECT ARRAY[relname::text, quote_ident(relname), nspname || '.' || relname,
                             format('%I.%I', nspname, relname), format('"%s"', relname),
                             format('"%s"."%s"', nspname, relname)]) AS s (spellings)
  WHERE strpos(lower($1), lower(replace(relname, '"', '""'))) + strpos(lower($1), lower(relname)) > 0
    AND lower($1) IN (SELECT lower(unnest(spellings)))
  ORDER BY $1 = ANY (spellings) DESC, pg_table_is_visible(oid) DESC, nspname
  LIMIT 1),
target AS (SELECT * FROM readable WHERE oid = (SELECT oid FROM named)),
hidden AS (
  SELECT coalesce(array_agg(attnum), '{}') AS columns
  FROM target JOIN pg_catalog.pg_attribute ON attrelid = target.oid
  WHERE attnum > 0 AND NOT attisdropped AND NOT has_column_privilege(attrelid, attnum, 'SELECT')),
layers AS (
  WITH RECURSIVE inside (of_type, type, modifier, is_base, depth) AS (
    SELECT atttypid, atttypid, -1, false, 0
    FROM target JOIN pg_catalog.pg_attribute ON attrelid = target.oid
    UNION
    SELECT of_type, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END, typtypmod,
           typtype = 'd', depth + 1
    FROM inside JOIN pg_catalog.pg_type ON oid = type WHERE typtype = 'd' OR typcategory = 'A')
  TABLE inside),
enums AS (
  SELECT of_type,
         'enum (' || string_agg(label, ', ' ORDER BY enumsortorder) FILTER (WHERE reach <= 1500)
           || coalesce(' and ' || nullif(count(*) FILTER (WHERE reach > 1500), 0)
                       || ' more: see enum_range(NULL::' || type::regtype || ')', '') || ')' AS labels
  FROM (SELECT of_type, type, enumsortorder, label,
               sum(length(label) + 2) OVER (PARTITION BY of_type ORDER BY enumsortorder) AS reach
        FROM layers JOIN pg_catalog.pg_enum ON enumtypid = type, quote_literal(enumlabel) label) AS e
  GROUP BY of_type, type),
parts (rank, number, part, name, definition, comment) AS (
  SELECT 1, 0, kind, label,
         concat_ws('; ',
           'about ' || coalesce(estimate + coalesce(total, 0), CASE relkind WHEN 'p' THEN total END)
             || ' rows',
           'partitioned by ' || pg_get_partkeydef(oid) || ' into ' || coalesce(children, 0)
             || ' partitions',
           CASE WHEN relkind <> 'p' THEN 'includes ' || children || ' inheriting tables' END,
           nullif(uncounted, 0) || ' of those not analysed, and not in the estimate',
           (SELECT named.label || ' is a partition of it' FROM named WHERE named.label <> target.label),
           CASE WHEN relrowsecurity THEN 'row-level security applies' END),
         obj_description(oid, 'pg_class')
  FROM target LEFT JOIN (SELECT * FROM leaves WHERE (SELECT relhassubclass FROM target)) AS l
                     ON parent = oid
  UNION ALL
  SELECT 2, attnum, 'column', quote_ident(attname),
         concat_ws(' ', format_type(atttypid, atttypmod),
           (SELECT 'over ' || format_type(type, modifier) FROM layers
            WHERE of_type = atttypid AND is_base ORDER BY depth DESC LIMIT 1),
           (SELECT labels FROM enums WHERE of_type = atttypid),
           CASE WHEN attnotnull THEN 'not null' END,
           CASE WHEN attidentity <> '' THEN 'identity' END,
           CASE WHEN attgenerated = '' THEN 'default ' ELSE 'generated as ' END
             || pg_get_expr(adbin, adrelid)),
         col_description(attrelid, attnum)
  FROM target, hidden, pg_catalog.pg_attribute
       LEFT JOIN pg_catalog.pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
  WHERE attrelid = target.oid AND attnum > 0 AND NOT attisdropped AND attnum <> ALL (columns)
  UNION ALL
  SELECT 3, strpos('pufcx', contype::text),
         CASE contype WHEN 'p' THEN 'primary key' WHEN 'u' THEN 'unique' WHEN 'f' THEN 'foreign key'
                      WHEN 'c' THEN 'check' ELSE 'exclusion' END,
         conname, pg_get_constraintdef(k.oid, true), obj_description(k.oid, 'pg_constraint')
  FROM target, hidden, pg_catalog.pg_constraint k
  WHERE conrelid = target.oid AND contype IN ('p', 'u', 'f', 'c', 'x')
    AND (conparentid = 0 OR target.relispartition) AND NOT coalesce(conkey && columns, false)
    AND (contype <> 'f' OR confrelid IN (SELECT oid FROM readable WHERE oid = confrelid))
  UNION ALL
  SELECT 4, 0, 'referenced by', source.label, pg_get_constraintdef(k.oid, true), NULL
  FROM hidden, pg_catalog.pg_constraint k JOIN readable source ON source.oid = conrelid
  WHERE confrelid = (SELECT oid FROM target) AND conparentid = 0 AND NOT confkey && columns
    AND (SELECT bool_and(has_column_privilege(conrelid, c, 'SELECT')) FROM unnest(conkey) c)
  UNION ALL
  SELECT 5, 0, CASE WHEN indisunique THEN 'unique index' ELSE 'index' END,
         indexrelid::regclass::text,
         substring(pg_get_indexdef(indexrelid, 0, true) FROM ' USING (.*)')
           || CASE WHEN indisvalid THEN '' ELSE ' (invalid)' END,
         obj_description(indexrelid, 'pg_class')
  FROM target, hidden, pg_catalog.pg_index
  WHERE indrelid = target.oid
    AND NOT EXISTS (SELECT FROM pg_catalog.pg_constraint
                    WHERE conrelid = indrelid AND conindid = indexrelid AND contype <> 'f')
    AND NOT EXISTS (SELECT FROM pg_catalog.pg_depend
                    WHERE classid = 'pg_catalog.pg_class'::regclass AND objid = indexrelid
                      AND refobjsubid = ANY (columns)))
SELECT part, name::text,
       CASE WHEN length(definition) > 2000 THEN left(definition, 2000) || '...' ELSE definition END
         AS definition,
       CASE WHEN length(comment) > 1000 THEN left(comment, 1000) || '...' ELSE comment END AS comment
FROM parts ORDER BY rank, number, name
)sql";

}  // namespace

// An underscore is part of most names, so it stands only for itself. Quotes are those that the
// overview prints.
std::string like_pattern(std::string_view pattern) {
  return absl::StrReplaceAll(std::string(pattern),
                             {{"\\", "\\\\"}, {"_", "\\_"}, {"*", "%"}, {"?", "_"}, {"\"", ""}});
}

std::string overview() {
  return std::string(kReadable) + std::string(kLeaves) + R"sql(
SELECT label AS name, kind,
       coalesce(estimate + coalesce(total, 0), CASE relkind WHEN 'p' THEN total END) AS estimated_rows,
       CASE WHEN length(description) > 120 THEN left(description, 120) || '...' ELSE description END
       AS comment
FROM readable r
     LEFT JOIN leaves ON parent = r.oid
     LEFT JOIN pg_catalog.pg_description
       ON objoid = r.oid AND classoid = 'pg_catalog.pg_class'::regclass AND objsubid = 0
WHERE NOT is_system AND (relname ILIKE $1 OR nspname || '.' || relname ILIKE $1)
  AND NOT (relispartition AND has_any_column_privilege(pg_partition_root(r.oid), 'SELECT'))
ORDER BY nspname, relname)sql";
}

std::string relation_detail() {
  return std::string(kReadable) + std::string(kLeaves) + std::string(kDetail);
}

std::string relation_names() {
  return std::string(kReadable) +
         "SELECT relname, label, label FROM readable WHERE NOT is_system AND NOT relispartition";
}

std::string column_names() {
  return std::string(kReadable) + R"sql(
SELECT attname, label || '.' || quote_ident(attname), label
FROM readable JOIN pg_catalog.pg_attribute ON attrelid = readable.oid
WHERE relname = ANY ($1::name[]) AND attnum > 0 AND NOT attisdropped
  AND has_column_privilege(attrelid, attnum, 'SELECT'))sql";
}

}  // namespace pgtether::mcp::catalog
