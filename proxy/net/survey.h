#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "proxy/net/worker.h"
#include "proxy/observe/metrics.h"

// Looking at all workers from one of them.
namespace pgtether::net {

using Workers = std::vector<Worker*>;

// Runs `action` on each worker's thread in turn. It must own what it uses, since the caller may be
// abandoned meanwhile.
Task on_each(Worker& home, const Workers& workers, std::function<void(Worker&)> action);

struct StatementSighting {
  std::string trace_id;
  // Redacted as in the audit file.
  std::string sql;
  Instant::duration elapsed{};
  Tally used;
  Limit<Rows> max_rows;
  bool queued = false;
};

struct SessionSighting {
  std::string name;
  Holder holder;
  std::string database;
  std::string operation;
  std::optional<Instant::duration> in_transaction_for;
  std::optional<StatementSighting> statement;
};

struct Survey {
  observe::Metrics metrics;
  std::vector<SessionSighting> sessions;
};

enum class Depth : std::uint8_t { kCounts, kSessions };

Async<Survey> take_survey(Worker& home, const Workers& workers, Depth depth);

// What /admin/status answers.
std::string status_json(Worker& home, Survey survey);

}  // namespace pgtether::net
