#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "proxy/cli/audit.h"
#include "proxy/cli/committed_rows.h"
#include "proxy/cli/table.h"

namespace pgtether::cli {
namespace {

constexpr std::size_t kMostGroups = 20'000;
constexpr std::size_t kMostListed = 20;
constexpr std::size_t kMostOfText = 100;
constexpr std::string_view kOthers = "(others)";

struct Group {
  Cost cost;
  std::uint64_t trips = 0;
  std::string sql;
};

class Groups {
 public:
  Group& operator[](std::string_view name) {
    const std::string key = one_line(name, kMostOfText);
    const bool fits = groups_.size() < kMostGroups || groups_.contains(key);
    return groups_[fits ? key : std::string(kOthers)];
  }

  // Lists the groups that took longest, or else tripped most.
  std::string list(TableRow heading, const std::function<TableRow(const Group&)>& cells) const {
    if (groups_.empty()) return "";
    std::vector<std::pair<std::string, Group>> sorted(groups_.begin(), groups_.end());
    std::ranges::stable_sort(sorted, std::greater(), [](const auto& entry) {
      return std::pair(entry.second.cost.milliseconds, entry.second.trips);
    });
    const std::size_t left_out = sorted.size() - std::min(sorted.size(), kMostListed);
    sorted.resize(sorted.size() - left_out);

    std::vector<TableRow> rows = {std::move(heading)};
    for (auto& [name, group] : sorted) {
      if (name == kOthers) group.sql.clear();
      TableRow& row = rows.emplace_back(cells(group));
      row.insert(row.begin(), name);
    }
    return '\n' + table(std::move(rows)) +
           (left_out > 0 ? fmt::format("and {} more\n", left_out) : "");
  }

 private:
  std::map<std::string, Group> groups_;
};

TableRow cost_cells(const Group& group) {
  const Cost& cost = group.cost;
  return {std::to_string(cost.statements), std::to_string(cost.failures),
          std::to_string(group.trips),     std::to_string(cost.rows),
          rough_size(cost.bytes),          std::to_string(cost.rows_changed),
          rough_time(cost.milliseconds)};
}

class Summary {
 public:
  void add(const AuditRecord& record) {
    const std::string_view event = record.text("event");
    const std::string_view time = record.text("time");
    if (records_++ == 0 || time < first_) first_ = time;
    if (time > last_) last_ = time;
    if (event == "lost") lost_ += record.count("records");
    if (event == "admin") ++admin_actions_;
    if (event == "tool_call") ++tool_calls_;
    if (event == "login") ++(record.text("outcome") == "ok" ? logins_ : refused_logins_);
    if (event == "statement" || event == "refusal") add_work(record, event == "statement");
    committed_rows_.add(record);
  }

  [[nodiscard]] std::string report() const {
    if (records_ == 0) return "No records.\n";
    std::string text = fmt::format(
        "Records: {}, from {} to {}\nLogins: {}, refused: {}. Tool calls: {}. Admin actions: {}.\n",
        records_, one_line(first_), one_line(last_), logins_, refused_logins_, tool_calls_,
        admin_actions_);
    if (lost_ > 0) text += fmt::format("INCOMPLETE: {} more records were lost.\n", lost_);

    TableRow heading = {"PRINCIPAL", "STATEMENTS", "FAILED",  "TRIPS",
                        "ROWS",      "BYTES",      "CHANGED", "TIME"};
    text += principals_.list(heading, cost_cells);
    text += budgets_.list({"BUDGET", "TRIPS", "LATEST SQL"}, [](const Group& group) {
      return TableRow{std::to_string(group.trips), group.sql};
    });
    heading.front() = "DIGEST";
    heading.emplace_back("SQL");
    return text + digests_.list(heading, [](const Group& group) {
      TableRow row = cost_cells(group);
      row.push_back(group.sql);
      return row;
    });
  }

 private:
  void add_work(const AuditRecord& record, bool is_statement) {
    const std::string code(record.text("code"));
    const auto count = [&](Group& group) {
      if (is_statement) group.cost.add(record);
      if (!code.empty()) ++group.trips;
    };
    count(principals_[record.text("principal")]);
    if (is_statement) {
      Group& group = digests_[record.text("digest")];
      count(group);
      if (group.sql.empty()) group.sql = one_line(record.text("sql"), kMostOfText);
    }
    if (code.empty()) return;
    const bool observed = record.text("mode") == "observe" && code != "paused";
    Group& budget = budgets_[observed ? code + " (observed)" : code];
    ++budget.trips;
    if (is_statement) budget.sql = one_line(record.text("sql"), kMostOfText);
  }

  std::uint64_t records_ = 0;
  std::uint64_t lost_ = 0;
  std::uint64_t logins_ = 0;
  std::uint64_t refused_logins_ = 0;
  std::uint64_t tool_calls_ = 0;
  std::uint64_t admin_actions_ = 0;
  std::string first_;
  std::string last_;
  Groups principals_;
  Groups budgets_;
  Groups digests_;
  CommittedRows committed_rows_{
      [this](const std::string& principal, const std::string& digest, std::uint64_t row_count) {
        principals_[principal].cost.rows_changed += row_count;
        digests_[digest].cost.rows_changed += row_count;
      }};
};

}  // namespace

std::string summarise(const AuditReader& read) {
  Summary summary;
  read([&](const AuditRecord& record) { summary.add(record); });
  return summary.report();
}

}  // namespace pgtether::cli
