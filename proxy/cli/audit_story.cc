#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <map>
#include <vector>

#include "proxy/cli/audit.h"
#include "proxy/cli/committed_rows.h"
#include "proxy/cli/table.h"

namespace pgtether::cli {
namespace {

constexpr std::size_t kMostSteps = 200;
constexpr std::size_t kMostOfSql = 4'000;
constexpr std::size_t kMostPages = 1'000'000;
constexpr auto kFacts = std::to_array<std::string_view>(
    {"principal", "tenant", "environment", "profile", "database", "role", "policy",
     "policy_version", "snapshot", "input_digest", "sandbox"});

// A code span, which keeps the text from being read as Markdown, even in a table.
std::string code(std::string_view text, std::size_t most = 200) {
  const std::string line = one_line(text, most);
  std::string fence = "`";
  while (line.find(fence) != std::string::npos) fence += '`';
  return fmt::format("{0}{1}{2}{1}{0}", fence, fence.size() > 1 ? " " : "", line);
}

std::string outcome_of(const AuditRecord& record) {
  std::string outcome = code(record.text("outcome"));
  const std::string_view cause = record.text(record["code"].is_null() ? "sqlstate" : "code");
  if (!cause.empty()) outcome += ": " + code(cause);
  if (record["is_complete"] == true) outcome += ", complete";
  if (record["truncation_reason"].is_string()) {
    outcome += ", cut at " + code(record.text("truncation_reason"));
  }
  if (record["state"].is_string() && record["state"] != "done") {
    outcome += ", " + code(record.text("state"));
  }
  return outcome;
}

// What a write or an export did, which matters more than the rows of its reply.
std::string effect_of(const AuditRecord& record) {
  if (record["dry_run"] == true) return "**Dry run.** It was rolled back.";
  if (record["replayed"] == true) return "**Replayed.** An earlier call had committed.";
  if (record["committed"] == true) {
    return fmt::format("**Committed** as transaction {}.", code(record.text("transaction_id")));
  }
  if (!record["destination"].is_string()) return "";
  return fmt::format("**Exported** to {}.", code(record.text("destination"), kMostOfSql));
}

class Story {
 public:
  void add(const AuditRecord& record) {
    for (const std::string_view fact : kFacts) {
      if (record[fact].is_string()) facts_[fact] = code(record.text(fact));
    }
    committed_rows_.add(record);
    if (effect_.empty()) effect_ = effect_of(record);
    const std::string_view event = record.text("event");
    if (event == "statement") {
      add_statement(record);
    } else if (event == "tool_call") {
      add_call(record);
    } else {
      if (record["code"].is_string()) cause_ = record.text("code");
      add_step(record, event == "operation" ? "Work ended" : code(event), record["rows"]);
    }
  }

  [[nodiscard]] std::string tell(const std::string& id) const {
    if (step_count_ == 0) return "";
    std::string text = fmt::format("### Operation {}\n\n{}\n\n", code(id), verdict());
    text += fmt::format("- cost: statements {}, time {}, rows read {}, bytes {}, rows changed {}\n",
                        cost_.statements, rough_time(cost_.milliseconds), cost_.rows_read,
                        rough_size(cost_.bytes), cost_.rows_changed);
    for (const std::string_view fact : kFacts) {
      if (facts_.contains(fact)) text += fmt::format("- {}: {}\n", fact, facts_.at(fact));
    }
    text += "\n| Time | Step | Rows | Took | Outcome |\n|---|---|--:|--:|---|\n" + steps_;
    if (step_count_ > kMostSteps) {
      text += fmt::format("\n{} later steps are left out.\n", step_count_ - kMostSteps);
    }
    return text + statements_;
  }

 private:
  void add_statement(const AuditRecord& record) {
    cost_.add(record);
    add_step(record, fmt::format("Statement {}", cost_.statements), record["rows"]);
    if (step_count_ > kMostSteps) return;
    statements_ +=
        fmt::format("\nStatement {}: {}\n", cost_.statements, code(record.text("sql"), kMostOfSql));
    if (record["parameters"].is_array()) {
      statements_ += fmt::format("with {}\n", code(mcp::dump(record["parameters"]), kMostOfSql));
    }
  }

  void add_call(const AuditRecord& record) {
    std::string step = code(record.text("tool"));
    if (record["code"].is_string()) cause_ = record.text("code");
    if (record.text("outcome") == "canceled") cause_ = "canceled";
    if (record.text("outcome") == "ok" && record["state"] != "running") answered_ = true;
    if (record["rows_returned"].is_number() && record["state"] != "running") {
      // A result that is whole in one reply has no page number.
      const std::uint64_t page = std::max<std::uint64_t>(record.count("page"), 1);
      step += fmt::format(", page {}", page);
      if (pages_.size() < kMostPages) pages_[page] = record.count("rows_returned");
      if (record["is_complete"] == true) last_page_ = page;
      if (record["truncation_reason"].is_string()) cause_ = record.text("truncation_reason");
    }
    add_step(record, step, record["rows_returned"]);
  }

  void add_step(const AuditRecord& record, const std::string& step, const mcp::Json& rows) {
    if (++step_count_ > kMostSteps) return;
    TableRow cells = {code(record.text("time")), step, rows.is_number() ? rows.dump() : "",
                      rough_time(record.milliseconds()), outcome_of(record)};
    for (std::string& cell : cells) absl::StrReplaceAll({{"|", "\\|"}}, &cell);
    steps_ += fmt::format("| {} |\n", fmt::join(cells, " | "));
  }

  [[nodiscard]] std::string verdict() const {
    if (!effect_.empty()) return effect_;
    std::uint64_t rows = 0;
    for (const auto& [page, count] : pages_) rows += count;
    const std::string extent = fmt::format("{} row{} in {} page{}", rows, rows == 1 ? "" : "s",
                                           pages_.size(), pages_.size() == 1 ? "" : "s");
    if (last_page_ > 0 && pages_.size() == last_page_) {
      return fmt::format("**Complete.** The caller got the whole result: {}.", extent);
    }
    if (!pages_.empty()) {
      return fmt::format("**Partial.** The caller got {}, which is not the whole result{}.", extent,
                         cause_.empty() ? "" : ": " + code(cause_));
    }
    if (!cause_.empty()) return fmt::format("**Failed** with {}.", code(cause_));
    return answered_ ? "**Done.**" : "**Unfinished.** The file holds no result for it.";
  }

  std::map<std::string_view, std::string> facts_;
  Cost cost_;
  CommittedRows committed_rows_{
      [this](const std::string&, const std::string&, std::uint64_t row_count) {
        cost_.rows_changed += row_count;
      }};
  std::string steps_;
  std::size_t step_count_ = 0;
  std::string statements_;
  // Rows by page, so that a page that was fetched twice counts once.
  std::map<std::uint64_t, std::uint64_t> pages_;
  std::uint64_t last_page_ = 0;
  std::string cause_;
  std::string effect_;
  bool answered_ = false;
};

}  // namespace

std::string tell_operation(const AuditReader& read, const std::string& id) {
  Story story;
  read([&](const AuditRecord& record) {
    if (record.text("operation_id") == id) story.add(record);
  });
  return story.tell(id);
}

}  // namespace pgtether::cli
