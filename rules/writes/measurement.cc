#include "rules/writes/measurement.h"

#include <algorithm>

namespace pgtether {
namespace {

using Change = MeasuredTable::Change;
using Kind = MeasuredTable::Kind;

// TRUNCATE and DROP reset the counters, which then cover only what followed.
TableEffect subtract_baseline(const MeasuredTable& table, CounterMap& baseline) {
  const TupleCounters& after = table.counters;
  const auto entry = baseline.find(table.oid);
  TupleCounters before = entry == baseline.end() ? TupleCounters() : entry->second;
  if (after.inserted < before.inserted || after.updated < before.updated ||
      after.deleted < before.deleted) {
    before = {};
  }
  // A rollback restores the counters that a TRUNCATE or DROP has reset, so that table stays listed.
  if (entry != baseline.end() || after != TupleCounters() || table.change != Change::kNone) {
    baseline[table.oid] = after;
  }
  return {.inserted = {after.inserted - before.inserted},
          .updated = {after.updated - before.updated},
          .deleted = {after.deleted - before.deleted}};
}

TableEffect select_counted_rows(const MeasuredTable& table, TableEffect rows) {
  // A large object counts once when it is unlinked, whatever the number of its pages, and a GRANT
  // on it changes no data.
  if (table.oid == kLargeObjectPagesOid) rows.deleted = {};
  if (table.oid == kLargeObjectMetadataOid) rows.updated = {};
  // REFRESH only recomputes rows from other tables.
  const bool is_refresh = table.kind == Kind::kMaterializedView && table.change != Change::kCreated;
  return is_refresh ? TableEffect() : rows;
}

void add_rows(WriteCharge& charge, const std::string& name, const TableEffect& rows, Kind kind,
              bool is_own) {
  if (rows == TableEffect()) return;
  charge.effect.tables[name].add(rows);
  const TableEffect charged =
      kind == Kind::kTemporary ? TableEffect{.inserted = rows.inserted} : rows;
  if (charged != TableEffect()) charge.charged.tables[name].add(charged);
  if (!is_own) charge.hourly += charged.updated + charged.deleted;
}

void add_drops(StatementEffect& result, const MeasuredTable& table, Rows inserted_rows,
               const sql::Statement& statement, const OwnershipTest& is_own) {
  const bool is_replaced = table.change == Change::kReplaced && !statement.is_alter;
  const auto is_charged = [&](std::int32_t column) {
    if (!is_own({table.oid}) && (column == 0 || !is_own({table.oid, column}))) return true;
    result.charge.effect.tables[table.name].is_lower_bound = true;
    return false;
  };
  if (table.change == Change::kDropped) {
    if (is_charged(0)) result.drops.push_back({table.oid, table.name});
    return;
  }
  if (is_replaced && is_charged(0)) {
    result.replaced_tables.push_back(
        {{table.oid, table.name}, inserted_rows, {table.counters.inserted}});
  }
  for (const std::int32_t column : table.dropped_columns) {
    if (is_charged(column)) result.drops.push_back({table.oid, table.name, column});
  }
}

void add_rows_missing_from_counters(WriteCharge& charge, const std::vector<MeasuredTable>& tables,
                                    TableEffect tag) {
  const auto foreign = std::ranges::find(tables, Kind::kForeign, &MeasuredTable::kind);
  const TableEffect measured = charge.effect.get_total();
  for (const auto operation :
       {&TableEffect::inserted, &TableEffect::updated, &TableEffect::deleted}) {
    // A trigger or a rule can turn one operation into another, so any operation accounts for the
    // tag. Not so beside a foreign table, where a trigger's inserts would hide its deletes.
    const Rows counted =
        foreign == tables.end() ? measured.get_rows_changed() : measured.*operation;
    (tag.*operation).value -= std::min(tag.*operation, counted).value;
  }
  const bool is_identified = std::ranges::count(tables, Kind::kForeign, &MeasuredTable::kind) == 1;
  add_rows(charge, is_identified ? foreign->name : std::string(WriteEffect::kUnknownTable), tag,
           Kind::kForeign, /*is_own=*/false);
}

}  // namespace

StatementEffect derive_effect(const std::vector<MeasuredTable>& tables, const TableEffect& tag,
                              const sql::Statement& statement, const OwnershipTest& is_own,
                              CounterMap& baseline) {
  StatementEffect result;
  for (const MeasuredTable& table : tables) {
    const TableEffect rows = select_counted_rows(table, subtract_baseline(table, baseline));
    const bool is_created = table.change == Change::kCreated;
    const bool has_changes = rows.updated.value > 0 || rows.deleted.value > 0;
    add_rows(result.charge, table.name, rows, table.kind,
             is_created || (has_changes && is_own({table.oid})));
    if (table.kind == Kind::kForeign && table.change != Change::kNone && statement.is_truncate) {
      add_uncounted_drop(result.charge, {table.oid, table.name}, "they are in a foreign table");
    }
    if (table.kind != Kind::kPermanent) continue;

    if (is_created) result.charge.created.push_back({table.oid});
    for (const std::int32_t column : table.added_columns) {
      result.charge.created.push_back({table.oid, column});
    }
    add_drops(result, table, rows.inserted, statement, is_own);
  }
  add_rows_missing_from_counters(result.charge, tables, tag);
  return result;
}

TableEffect read_command_tag(std::string_view command, Rows row_count) {
  if (command.starts_with("INSERT") || command.starts_with("COPY")) return {.inserted = row_count};
  if (command.starts_with("DELETE")) return {.deleted = row_count};
  // The tag of MERGE does not tell its actions apart, so it counts under the strictest budget.
  if (command.starts_with("UPDATE") || command.starts_with("MERGE")) return {.updated = row_count};
  return {};
}

void add_uncounted_drop(WriteCharge& charge, const Drop& drop, std::string_view reason) {
  charge.effect.tables[drop.name].is_lower_bound = true;
  charge.charged.tables[drop.name].is_lower_bound = true;
  charge.max_dropped.reset();
  charge.uncounted_reason = reason;
}

}  // namespace pgtether
