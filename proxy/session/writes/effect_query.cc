#include "proxy/session/writes/effect_query.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <array>

#include "proxy/session/internal_query.h"

namespace pgtether::session {
namespace {

// The server releases its locks on the catalogs of large objects early, so those are always listed.
// An added column is found by probing, since has_column_privilege() is null for a missing one.
constexpr std::string_view kEffectTemplate = R"(/* pgtether: measure effects */
SELECT oid, inserted, updated, deleted, relkind, relpersistence,
  CASE WHEN relkind IS NULL THEN (@pg_identify_object(1259, oid, 0)).type END,
  {name},
  CASE WHEN is_exclusive THEN relfilenode END,
  CASE WHEN is_exclusive THEN @pg_relation_filenode(oid) END,
  relnatts,
  CASE WHEN is_exclusive THEN (
    SELECT attnum FROM (SELECT @generate_series(relnatts + 1, 1601) AS attnum) candidate
    WHERE @has_column_privilege(oid, attnum::@int2, 'SELECT') IS NULL LIMIT 1) END,
  CASE WHEN is_exclusive THEN (
    SELECT @array_agg(attnum) FROM @pg_attribute
    WHERE attrelid = oid AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
      AND @has_column_privilege(attrelid, attnum, 'SELECT') IS NULL) END,
  inserted + updated + deleted > 0 AND (is_altered OR relhastriggers AND (
    SELECT true FROM @pg_trigger
    WHERE tgrelid = tables.oid AND tgdeferrable AND tgfoid >= 16384::@oid LIMIT 1)),
  @current_setting('track_counts'),
  EXISTS (SELECT FROM @pg_cursor() WHERE is_holdable AND creation_time >= @now()){flush}
FROM (
  SELECT locked.*, old.*, {counters}
  FROM (
    SELECT relation AS oid, @bool_or(mode = 'AccessExclusiveLock') AS is_exclusive,
      @bool_or(mode <> 'RowExclusiveLock') AS is_altered
    FROM @pg_lock_status()
    WHERE pid = @pg_backend_pid() AND locktype = 'relation' AND relation >= 16384::@oid
      AND mode = ANY ('{{RowExclusiveLock,ShareRowExclusiveLock,AccessExclusiveLock}}')
    GROUP BY relation
    UNION ALL VALUES ({pages}::@oid, false, false), ({metadata}::@oid, false, false)) locked
  LEFT JOIN LATERAL (
    SELECT relkind, relpersistence, relnamespace, relname, relfilenode, relnatts, relhastriggers
    FROM @pg_class class WHERE class.oid = locked.oid OFFSET 0) old ON true
  WHERE relkind IS NULL OR relkind = ANY ('{{r,m,f}}') OFFSET 0) tables
WHERE (inserted + updated + deleted > 0 OR is_exclusive OR relkind = 'f' OR oid = {metadata}::@oid){filter})";

constexpr std::string_view kCountersSql =
    "@pg_stat_get_xact_tuples_inserted(oid) AS inserted, @pg_stat_get_xact_tuples_updated(oid) AS "
    "updated, "
    "@pg_stat_get_xact_tuples_deleted(oid) AS deleted";

// The columns of kEffectTemplate. The first four are also those of the counter queries.
enum EffectColumn : std::uint8_t {
  kOidColumn,
  kInsertedColumn,
  kUpdatedColumn,
  kDeletedColumn,
  kOldKindColumn,
  kOldPersistenceColumn,
  kNewTypeColumn,
  kNameColumn,
  kOldFileColumn,
  kNewFileColumn,
  kOldColumnCountColumn,
  kFirstFreeAttnumColumn,
  kDroppedAttnumsColumn,
  kDeferredTriggersColumn,
  kTrackCountsColumn,
  kHoldableCursorColumn,
  kEffectColumnCount,
};

std::string make_effect_sql(bool only_if_written, bool flushes_counters) {
  const std::string name = fmt::format(
      "CASE WHEN relkind IS NULL THEN (@pg_identify_object(1259, oid, 0)).identity ELSE {} END",
      make_table_name_sql("tables"));
  return qualify_sql(fmt::format(
      kEffectTemplate, fmt::arg("name", make_utf8_value_sql(name)),
      fmt::arg("counters", kCountersSql), fmt::arg("pages", kLargeObjectPagesOid),
      fmt::arg("metadata", kLargeObjectMetadataOid),
      fmt::arg("flush", flushes_counters ? ", @pg_stat_force_next_flush()" : ""),
      fmt::arg("filter", only_if_written ? " AND @txid_current_if_assigned() IS NOT NULL" : "")));
}

template <typename Number>
Number read_number(const InternalRow& row, EffectColumn column) {
  return parse_number<Number>(row[column]).value_or(0);
}

TupleCounters read_counters(const InternalRow& row) {
  return {read_number<std::uint64_t>(row, kInsertedColumn),
          read_number<std::uint64_t>(row, kUpdatedColumn),
          read_number<std::uint64_t>(row, kDeletedColumn)};
}

// No result for an index, a TOAST table, or a relation that was created and dropped again.
std::optional<MeasuredTable::Kind> read_kind(const InternalRow& row, std::string_view name) {
  using Kind = MeasuredTable::Kind;
  const std::string& old_kind = row[kOldKindColumn];
  const std::string& new_type = row[kNewTypeColumn];
  if (old_kind == "m" || new_type == "materialized view") return Kind::kMaterializedView;
  if (old_kind == "f" || new_type == "foreign table") return Kind::kForeign;
  if (old_kind != "r" && new_type != "table") return std::nullopt;
  // Names that begin with pg_ are reserved, so no other schema can have this one.
  return row[kOldPersistenceColumn] == "t" || name.starts_with("pg_temp") ? Kind::kTemporary
                                                                          : Kind::kPermanent;
}

// Both files are null unless the table is locked exclusively.
MeasuredTable::Change read_change(const InternalRow& row) {
  using Change = MeasuredTable::Change;
  const std::string& old_file = row[kOldFileColumn];
  const std::string& new_file = row[kNewFileColumn];
  if (old_file == new_file) return Change::kNone;
  if (old_file.empty()) return Change::kCreated;
  return new_file.empty() ? Change::kDropped : Change::kReplaced;
}

std::optional<MeasuredTable> parse_table(const InternalRow& row) {
  MeasuredTable table{.oid = read_number<std::uint32_t>(row, kOidColumn),
                      .name = decode_utf8_value(row[kNameColumn]),
                      .change = read_change(row),
                      .counters = read_counters(row)};
  const std::optional<MeasuredTable::Kind> kind = read_kind(row, table.name);
  if (!kind) return std::nullopt;
  table.kind = *kind;
  if (table.kind == MeasuredTable::Kind::kTemporary)
    table.name.replace(0, table.name.find('.'), "pg_temp");

  const auto first_free = read_number<std::int16_t>(row, kFirstFreeAttnumColumn);
  table.last_column = read_number<std::int16_t>(row, kOldColumnCountColumn);
  for (int attnum = table.last_column + 1; attnum < first_free; ++attnum) {
    table.added_columns.push_back(attnum);
  }
  for (const auto item :
       absl::StrSplit(row[kDroppedAttnumsColumn], absl::ByAnyChar("{,}"), absl::SkipEmpty())) {
    table.dropped_columns.push_back(
        parse_number<std::int32_t>({item.data(), item.size()}).value_or(0));
  }
  return table;
}

}  // namespace

const std::string& get_effect_sql(bool only_if_written, bool flushes_counters) {
  static const std::array kVariants = {make_effect_sql(false, false), make_effect_sql(false, true),
                                       make_effect_sql(true, false), make_effect_sql(true, true)};
  return kVariants.at((only_if_written ? 2U : 0U) + (flushes_counters ? 1U : 0U));
}

Measurement parse_measurement(const InternalRows& rows) {
  Measurement measurement{.has_rows = !rows.empty()};
  for (const InternalRow& row : rows) {
    // A row that cannot be read is as good as no counts.
    if (row.size() < kEffectColumnCount) return {.has_rows = true, .tracks_counts = false};
    measurement.tracks_counts = row[kTrackCountsColumn] == "on";
    measurement.has_holdable_cursor = row[kHoldableCursorColumn] == "t";
    std::optional<MeasuredTable> table = parse_table(row);
    if (!table) continue;
    measurement.may_have_deferred_triggers |= row[kDeferredTriggersColumn] == "t";
    measurement.tables.push_back(*std::move(table));
  }
  return measurement;
}

const std::string& get_listed_counters_sql() {
  static const std::string kSql =
      qualify_sql(fmt::format("SELECT oid, {} FROM @unnest($1::@oid[]) oid", kCountersSql));
  return kSql;
}

const std::string& get_all_counters_sql() {
  static const std::string kSql = qualify_sql(
      fmt::format("SELECT * FROM (SELECT oid, {} FROM @pg_class WHERE relkind = ANY ('{{r,m}}') "
                  "AND (oid >= 16384::@oid OR oid = ANY ('{{{},{}}}'))) tables WHERE inserted + "
                  "updated + deleted > 0",
                  kCountersSql, kLargeObjectPagesOid, kLargeObjectMetadataOid));
  return kSql;
}

void update_counters(const InternalRows& rows, CounterMap& counters) {
  for (const InternalRow& row : rows) {
    if (row.size() <= kDeletedColumn) continue;
    const auto oid = read_number<std::uint32_t>(row, kOidColumn);
    counters[oid] = read_counters(row);
    if (counters[oid] == TupleCounters()) counters.erase(oid);
  }
}

}  // namespace pgtether::session
