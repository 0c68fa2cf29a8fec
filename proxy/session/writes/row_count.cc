#include "proxy/session/writes/row_count.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "proxy/session/internal_query.h"

namespace pgtether::session {
namespace {

constexpr Rows kMaxReportedCount{1'000'000};
// A heap tuple takes at least a 24-byte header and a 4-byte line pointer.
constexpr std::uint64_t kMinTupleSize = 28;

enum TargetColumn : std::uint8_t {
  kTargetOid,
  kTargetAttnum,
  kTargetName,
  kTargetTableSql,
  kTargetColumnSql,
  kTargetFileSize,
  kTargetHasPrivilege,
  kTargetHasRowSecurity,
  kTargetIsLockable,
  kTargetIsolation,
  kTargetColumnCount,
};

// `drops` is a query for the columns oid and attnum.
std::string make_describe_sql(std::string_view drops) {
  return qualify_sql(fmt::format(
      "SELECT oid, drop.attnum, {}, oid::@regclass, @quote_ident(attname), @pg_relation_size(oid) "
      "AS size, "
      "@has_schema_privilege(relnamespace, 'USAGE') AND @has_table_privilege(oid, 'SELECT'), "
      "@row_security_active(oid), "
      "@has_schema_privilege(relnamespace, 'USAGE') AND @has_table_privilege(oid, 'UPDATE, DELETE, "
      "TRUNCATE'), "
      "@current_setting('transaction_isolation') "
      "FROM ({}) drop (relid, attnum) JOIN @pg_class class ON oid = relid "
      "LEFT JOIN @pg_attribute attribute ON attrelid = relid AND attribute.attnum = drop.attnum "
      "WHERE drop.attnum = 0 OR NOT attisdropped ORDER BY size, relid, drop.attnum",
      make_utf8_value_sql(make_table_name_sql("class")), drops));
}

std::string_view find_uncounted_reason(const InternalRow& row) {
  if (row[kTargetHasPrivilege] != "t") return "this role may not read them";
  if (row[kTargetHasRowSecurity] != "f") return "row-level security hides them";
  if (!row[kTargetIsolation].starts_with("read")) {
    return "a REPEATABLE READ or SERIALIZABLE transaction does not see the latest of them";
  }
  return {};
}

Async<std::optional<std::vector<CountTarget>>> run_describe_query(QueryRunner run_query,
                                                                  std::string_view drops) {
  const std::optional<InternalRows> rows = co_await run_query(make_describe_sql(drops));
  if (!rows) co_return std::nullopt;

  std::vector<CountTarget> targets;
  for (const InternalRow& row : *rows) {
    if (row.size() != kTargetColumnCount) continue;
    CountTarget& target = targets.emplace_back();
    target.drop.oid = parse_number<std::uint32_t>(row[kTargetOid]).value_or(0);
    target.drop.name = decode_utf8_value(row[kTargetName]);
    target.drop.column = parse_number<std::int32_t>(row[kTargetAttnum]).value_or(0);
    target.table_sql = row[kTargetTableSql];
    target.column_sql = row[kTargetColumnSql];
    target.max_rows.value =
        parse_number<std::uint64_t>(row[kTargetFileSize]).value_or(0) / kMinTupleSize;
    target.is_readable = row[kTargetHasPrivilege] == "t" && row[kTargetHasRowSecurity] == "f";
    target.is_lockable = row[kTargetIsLockable] == "t";
    target.uncounted_reason = find_uncounted_reason(row);
  }
  co_return targets;
}

// IS NOT NULL would be false for a composite value with one null field.
std::string make_target_count_sql(const CountTarget& target, Rows max_count) {
  std::string source = "ONLY " + target.table_sql;
  if (target.drop.column != 0) {
    source += fmt::format(" WHERE pg_catalog.num_nonnulls({})::pg_catalog.bool", target.column_sql);
  }
  return make_count_sql(source, max_count);
}

// As many targets as one query can count without reading much more than `max_count` rows.
std::span<CountTarget> take_batch(std::span<CountTarget>& targets, Rows max_count) {
  constexpr std::size_t kMaxBatchSize = 200;

  std::size_t size = 1;
  Rows max_rows = targets.front().max_rows;
  for (; size < std::min(targets.size(), kMaxBatchSize); ++size) {
    max_rows += targets[size].max_rows;
    if (max_rows > max_count) break;
  }
  return std::exchange(targets, targets.subspan(size)).first(size);
}

}  // namespace

Rows get_max_count(const Limit<Rows>& limit) {
  const Rows over_limit{std::min<std::uint64_t>(limit.value_or(Rows()).value, INT64_MAX - 1) + 1};
  return std::max(over_limit, kMaxReportedCount);
}

std::string make_count_sql(std::string_view source, Rows max_count) {
  return fmt::format("SELECT pg_catalog.count(*) FROM (SELECT FROM {} LIMIT {}) counted", source,
                     max_count.value);
}

Async<std::optional<std::vector<CountTarget>>> describe_targets(QueryRunner run_query,
                                                                std::span<const Drop> drops) {
  std::vector<std::string> values;
  for (const Drop& drop : drops)
    values.push_back(fmt::format("({}::@oid, {})", drop.oid, drop.column));
  const std::string query = fmt::format("VALUES {}", fmt::join(values, ", "));
  co_return co_await run_describe_query(std::move(run_query), query);
}

Async<bool> count_targets(QueryRunner run_query, std::span<CountTarget> targets, Rows max_count) {
  while (!targets.empty() && max_count.value > 0) {
    const std::span<CountTarget> batch = take_batch(targets, max_count);
    std::vector<std::string> counts;
    for (const CountTarget& target : batch) {
      counts.push_back(
          target.is_readable ? fmt::format("({})", make_target_count_sql(target, max_count)) : "0");
    }
    const std::optional<InternalRows> rows =
        co_await run_query(fmt::format("SELECT {}", fmt::join(counts, ", ")));
    if (!rows) co_return false;

    Rows total;
    for (std::size_t index = 0;
         index < batch.size() && !rows->empty() && index < rows->front().size(); ++index) {
      CountTarget& target = batch[index];
      target.row_count.value = parse_number<std::uint64_t>(rows->front()[index]).value_or(0);
      target.is_exact = target.uncounted_reason.empty() && target.row_count < max_count;
      total += target.row_count;
    }
    max_count.value -= std::min(total, max_count).value;
  }
  co_return true;
}

Async<bool> count_dropped_rows(QueryRunner run_query, std::span<CountTarget> targets,
                               Limit<Rows> limit) {
  Rows max_rows;
  for (const CountTarget& target : targets) max_rows += target.max_rows;
  // Files too small to exceed the limit are counted only for the report.
  return count_targets(std::move(run_query), targets,
                       get_max_count(exceeds(max_rows, limit) ? limit : std::nullopt));
}

void add_counted_drop(WriteCharge& charge, const CountTarget& target) {
  const Rows max_rows =
      target.is_exact ? target.row_count : std::max(target.row_count, target.max_rows);
  if (max_rows.value == 0) return;
  const TableEffect table{.dropped = target.row_count, .is_lower_bound = !target.is_exact};
  charge.effect.tables[target.drop.name].add(table);
  charge.charged.tables[target.drop.name].add(table);
  if (charge.max_dropped) *charge.max_dropped += max_rows;
  if (!target.uncounted_reason.empty()) charge.uncounted_reason = target.uncounted_reason;
}

Async<std::optional<WriteCharge>> count_database_rows(QueryRunner run_query, Rows limit) {
  const std::string all_tables = fmt::format(
      "SELECT oid, 0 FROM @pg_class WHERE relkind = 'r' AND relpersistence <> 't' "
      "AND (oid >= 16384::@oid OR oid = {}::@oid)",
      kLargeObjectMetadataOid);
  std::optional<std::vector<CountTarget>> targets =
      co_await run_describe_query(run_query, all_tables);
  if (!targets) co_return std::nullopt;
  const bool is_counted = co_await count_dropped_rows(run_query, *targets, limit);
  if (!is_counted) co_return std::nullopt;

  WriteCharge charge;
  for (const CountTarget& target : *targets) add_counted_drop(charge, target);
  co_return charge;
}

}  // namespace pgtether::session
