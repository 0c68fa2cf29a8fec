#include "rules/writes/effect.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

namespace pgtether {
namespace {

using NamedEffect = std::pair<std::string, TableEffect>;

// In descending order of `get_rows`, and without the tables for which it is certainly zero.
std::vector<NamedEffect> sort_tables(const WriteEffect& effect, auto get_rows) {
  std::vector<NamedEffect> tables(effect.tables.begin(), effect.tables.end());
  std::erase_if(tables, [&](const NamedEffect& table) {
    return get_rows(table.second) == Rows{0} && !table.second.is_lower_bound;
  });
  std::ranges::stable_sort(tables, std::greater(),
                           [&](const NamedEffect& table) { return get_rows(table.second); });
  return tables;
}

nlohmann::ordered_json make_json_object(const TableEffect& table) {
  auto object = nlohmann::ordered_json::object();
  for (const auto& [operation, rows] : list_counts(table)) {
    if (rows.value > 0) object[operation] = rows.value;
  }
  if (table.is_lower_bound) object["lower_bound"] = true;
  return object;
}

std::string describe_table(std::string name, const TableEffect& table, Rows rows) {
  constexpr std::string_view kDefaultSchema = "public.";
  if (name.starts_with(kDefaultSchema)) name.erase(0, kDefaultSchema.size());
  std::ranges::replace_if(name, absl::ascii_iscntrl, '?');
  if (rows.value == 0) return name + " not counted";
  return fmt::format("{} {}{}{}", name, table.is_lower_bound ? "at least " : "", rows.value,
                     table.is_deleted_by_cascade ? " by cascade" : "");
}

}  // namespace

void TableEffect::add(const TableEffect& other) {
  inserted += other.inserted;
  updated += other.updated;
  deleted += other.deleted;
  dropped += other.dropped;
  is_lower_bound |= other.is_lower_bound;
  is_deleted_by_cascade |= other.is_deleted_by_cascade;
}

std::array<std::pair<const char*, Rows>, 4> list_counts(const TableEffect& table) {
  return {{{"inserted", table.inserted},
           {"updated", table.updated},
           {"deleted", table.deleted},
           {"dropped", table.dropped}}};
}

void WriteEffect::add(const WriteEffect& other) {
  for (const auto& [name, table] : other.tables) tables[name].add(table);
}

TableEffect WriteEffect::get_total() const {
  TableEffect total;
  for (const auto& [name, table] : tables) total.add(table);
  return total;
}

std::string to_json(const WriteEffect& effect) {
  constexpr std::size_t kMaxTables = 100;

  auto json = nlohmann::ordered_json::object();
  TableEffect others;
  const auto get_rows = [](const TableEffect& table) {
    return table.get_rows_changed() + table.dropped;
  };
  for (const auto& [name, table] : sort_tables(effect, get_rows)) {
    if (json.size() < kMaxTables) {
      json[name] = make_json_object(table);
    } else {
      others.add(table);
    }
  }
  if (others != TableEffect()) json["(others)"] = make_json_object(others);
  return json.dump(-1, ' ', /*ensure_ascii=*/true, nlohmann::json::error_handler_t::replace);
}

std::string describe_tables(const WriteEffect& effect, Rows (*get_rows)(const TableEffect&)) {
  constexpr std::size_t kMaxTables = 5;

  const std::vector<NamedEffect> tables = sort_tables(effect, get_rows);
  std::vector<std::string> parts;
  for (const auto& [name, table] : tables) {
    if (parts.size() == kMaxTables) {
      parts.push_back(fmt::format("and {} more", tables.size() - kMaxTables));
      break;
    }
    parts.push_back(describe_table(name, table, get_rows(table)));
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

}  // namespace pgtether
