#pragma once

#include <cstdint>

#include "rules/policy.h"
#include "rules/sql/statement.h"
#include "rules/writes/limits.h"

// How a statement that the policy allows is run. A session and `check --sql` both ask here.
namespace pgtether {

// The defaults describe a new session.
struct ExecutionContext {
  bool in_block = false;
  bool in_failed_block = false;
  // The next Sync would commit what an earlier statement did.
  bool has_uncommitted_effects = false;
  bool has_deferred_triggers = false;
  bool is_read_only_by_default = true;
  bool is_disposable = false;
};

// Whether what follows a statement, such as its Sync, waits until it has ended within budget.
enum class Gate : std::uint8_t {
  kClosed,
  // The others give the reason why the gate is open.
  kObserving,
  kControlsTransaction,
  kCommitsItself,
  kInBlock,
  kNothingToUndo,
};

struct ExecutionPlan {
  Gate gate = Gate::kClosed;
  // The next plain INSERT may follow it at once. Anything else waits.
  bool can_be_pipelined = false;
  bool checks_cost = false;

  WriteLimits write_limits;
  bool measures_effect = false;
  // If it drops rows, it is undone so that they can be counted, and then replayed.
  bool counts_dropped_rows = false;
  // The rows of its target are counted first.
  bool checks_unfiltered_write = false;
  // A routine may not commit by itself. Otherwise one that might is not measured.
  bool forbids_inner_commit = false;
};

bool needs_cost_check(const sql::Statement& statement, const Policy& policy);

// Whether a session measures the effect of its writes.
bool measures_writes(const Policy& policy, bool is_disposable);

// Whether the proxy may have to send the statement in place of the client's Execute, or again.
bool may_be_replayed(const sql::Statement& statement);

ExecutionPlan plan_execution(const sql::Statement& statement, const Policy& policy,
                             const ExecutionContext& context);

}  // namespace pgtether
