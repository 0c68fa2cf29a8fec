#include "proxy/observe/metrics.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <iterator>

#include "proxy/observe/audit_log.h"

namespace pgtether::observe {
namespace {

struct Plain {
  std::string_view name;
  std::uint64_t Counts::* member;
  std::string_view help;
};

// Those with no label but the principal.
constexpr auto kPlain = std::to_array<Plain>({
    {"delivered_rows_total", &Counts::rows, "Rows delivered to clients."},
    {"delivered_bytes_total", &Counts::bytes, "Bytes of results delivered to clients."},
    {"changed_rows_total", &Counts::rows_changed,
     "Rows inserted, updated or deleted, and committed."},
    {"dropped_rows_total", &Counts::rows_dropped,
     "Rows removed by TRUNCATE or DROP, and committed."},
    {"logins_total", &Counts::logins, "Logins of wire clients."},
    {"refused_logins_total", &Counts::refused_logins, "Logins and bearer tokens that failed."},
    {"tool_calls_total", &Counts::tool_calls, "MCP tool calls."},
    {"sessions", &Counts::sessions, "Sessions that are open."},
    {"running_statements", &Counts::running, "Statements that are running."},
    {"queued_statements", &Counts::queued, "Statements that wait for a slot."},
    {"paused", &Counts::paused, "1 while an operator has paused the principal."},
});

double seconds_of(Instant::duration time) { return std::chrono::duration<double>(time).count(); }

std::string escape_label(const std::string& text) {
  return absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}});
}

// Clients choose the names of tables, so their number needs a bound.
void add_tables(WriteEffect& sum, const WriteEffect& effect) {
  constexpr std::size_t kMaxTables = 200;
  for (const auto& [name, table] : effect.tables) {
    const bool fits = sum.tables.size() < kMaxTables || sum.tables.contains(name);
    sum.tables[fits ? name : "(others)"].add(table);
  }
}

class Exposition {
 public:
  explicit Exposition(const Metrics& metrics) {
    for (const auto& [name, counts] : metrics.by_principal) {
      principals_.emplace(fmt::format("principal=\"{}\"", escape_label(name)), &counts);
    }
  }

  std::string write(const AuditHealth* audit) && {
    begin("build_info", "Always 1. Its label has the version.");
    sample("version=\"" PGTETHER_VERSION "\"", 1);
    write_statements();
    write_durations();
    write_trips();
    write_tables();
    for (const Plain& plain : kPlain) {
      begin(plain.name, plain.help);
      for (const auto& [label, counts] : principals_) sample(label, counts->*plain.member);
    }
    if (audit != nullptr) {
      begin("audit_records_total", "Audit records, written or lost.");
      sample("outcome=\"written\"", audit->written);
      sample("outcome=\"lost\"", audit->lost);
    }
    return std::move(text_);
  }

 private:
  void write_statements() {
    begin("statements_total", "Statements that have ended.");
    for (const auto& [label, counts] : principals_) {
      for (std::size_t index = 0; index < counts->statements.size(); ++index) {
        sample(fmt::format("{},outcome=\"{}\"", label, session::kOutcomeNames.at(index)),
               counts->statements.at(index));
      }
    }
  }

  void write_durations() {
    begin("statement_duration_seconds", "How long statements took.", "histogram");
    for (const auto& [label, counts] : principals_) {
      std::uint64_t so_far = 0;
      for (std::size_t index = 0; index < counts->durations.size(); ++index) {
        const bool bounded = index < Counts::kBucketSeconds.size();
        so_far += counts->durations.at(index);
        const std::string bound =
            bounded ? fmt::to_string(Counts::kBucketSeconds.at(index)) : "+Inf";
        sample(fmt::format("{},le=\"{}\"", label, bound), so_far, "_bucket");
      }
      sample(label, seconds_of(counts->time), "_sum");
      sample(label, so_far, "_count");
    }
  }

  void write_trips() {
    begin("trips_total", "Budgets that tripped and statements that were refused.");
    for (const auto& [label, counts] : principals_) {
      for (const auto& [kind, count] : counts->trips) {
        sample(fmt::format(R"({},code="{}",mode="{}")", label, info(kind.first).name,
                           kind.second ? "enforce" : "observe"),
               count);
      }
    }
  }

  void write_tables() {
    begin("table_rows_total", "Committed rows, by table and operation.");
    for (const auto& [label, counts] : principals_) {
      for (const auto& [name, table] : counts->by_table.tables) {
        for (const auto& [operation, rows] : list_counts(table)) {
          if (rows.value == 0) continue;
          sample(
              fmt::format(R"({},table="{}",operation="{}")", label, escape_label(name), operation),
              rows.value);
        }
      }
    }
  }

  void begin(std::string_view name, std::string_view help, std::string_view type = "") {
    if (type.empty()) type = name.ends_with("_total") ? "counter" : "gauge";
    name_ = name;
    text_ += fmt::format("# HELP pgtether_{0} {1}\n# TYPE pgtether_{0} {2}\n", name, help, type);
  }

  void sample(std::string_view labels, auto value, std::string_view suffix = "") {
    text_ += fmt::format("pgtether_{}{}{{{}}} {}\n", name_, suffix, labels, value);
  }

  std::map<std::string, const Counts*> principals_;
  std::string_view name_;
  std::string text_;
};

}  // namespace

void Counts::add(const session::StatementReport& report) {
  ++statements.at(static_cast<std::size_t>(report.outcome));
  const auto* bucket = std::ranges::lower_bound(kBucketSeconds, seconds_of(report.duration));
  ++durations.at(static_cast<std::size_t>(bucket - kBucketSeconds.begin()));
  time += report.duration;
  rows += report.delivered.rows.value;
  bytes += report.delivered.bytes.value;
}

void Counts::add_committed(const WriteEffect& effect) {
  const TableEffect total = effect.get_total();
  rows_changed += total.get_rows_changed().value;
  rows_dropped += total.dropped.value;
  add_tables(by_table, effect);
}

void Counts::add(const Counts& other) {
  std::ranges::transform(statements, other.statements, statements.begin(), std::plus());
  std::ranges::transform(durations, other.durations, durations.begin(), std::plus());
  time += other.time;
  for (const Plain& plain : kPlain) this->*plain.member += other.*plain.member;
  for (const auto& [kind, count] : other.trips) trips[kind] += count;
  by_table.add(other.by_table);
}

History::Step& History::place_of(std::int64_t number) {
  return steps_.at(static_cast<std::size_t>((number % kSteps + kSteps) % kSteps));
}

History::Step& History::at(std::int64_t number) {
  Step& step = place_of(number);
  if (step.number != number) step = {number};
  return step;
}

void History::add(const History& other) {
  for (const Step& step : other.steps_) {
    if (step.number < place_of(step.number).number) continue;
    at(step.number).statements += step.statements;
    at(step.number).trips += step.trips;
  }
}

void Metrics::add(const Metrics& other) {
  for (const auto& [name, counts] : other.by_principal) by_principal[name].add(counts);
  history.add(other.history);
}

std::string exposition(const Metrics& metrics, const AuditHealth* audit) {
  return Exposition(metrics).write(audit);
}

}  // namespace pgtether::observe
