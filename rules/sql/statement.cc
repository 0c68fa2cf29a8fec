#include "rules/sql/statement.h"

#include <algorithm>

#include "rules/sql/calls.h"
#include "rules/sql/commands.h"
#include "rules/sql/functions.h"
#include "rules/sql/reading.h"
#include "rules/sql/settings.h"

namespace pgtether::sql {
namespace {

TokenStream statement_from(std::string_view text, Dialect dialect, std::size_t offset) {
  TokenStream tokens(text, dialect, offset);
  tokens.skip_empty_statements();
  return tokens;
}

// The rest of the text could be any statements at all.
void assume_the_worst(Reading& reading, std::string_view subject) {
  reading.demands.require_unrestricted(subject);
  reading.statement.plannable.reset();
  reading.statement.is_plain_insert = false;
  note_opaque_change(reading, subject);
  if (!reading.policy.deny_functions.empty()) {
    reading.demands.deny(subject, "cannot be checked against deny_functions; ask the user");
  }
}

// The cost is learnt from EXPLAIN EXECUTE, which would evaluate the arguments a second time.
void check_cost_can_be_learnt(Reading& reading) {
  if (reading.computes_arguments && reading.statement.plannable && reading.policy.max_cost) {
    reading.demands.deny("EXECUTE with a function call among its arguments",
                         "cannot be checked against max_cost without making the call twice; "
                         "select the value first and pass it as a constant");
  }
}

// Up to PostgreSQL 15, set_config with a null lifts read-only mode for the rest of the statement.
// The rollback that follows would not take back what a function or a view then did to a sequence.
void check_server_stops_writers(Reading& reading) {
  if (reading.may_reset_access_mode && !reading.runs_no_user_code) {
    reading.demands.require_for_call(
        Access::kReadWrite, "beside other relations or functions, a computed name for set_config");
  }
}

MayWrite classify_writes(const Reading& reading) {
  const Statement& statement = reading.statement;
  if (!reading.may_run_user_code || statement.commits_itself) return MayWrite::kNo;
  // A cursor's query runs at each FETCH or, WITH HOLD, at the commit.
  if (statement.kind == Kind::kDeclare) return statement.with_hold ? MayWrite::kYes : MayWrite::kNo;
  if (!reading.is_read || reading.calls_user_function || statement.changes != Changes::kNone) {
    return MayWrite::kYes;
  }
  return reading.runs_no_user_code && statement.needs == Access::kReadOnly ? MayWrite::kNo
                                                                           : MayWrite::kIndirectly;
}

void conclude(Reading& reading) {
  Statement& statement = reading.statement;
  const Demands& demands = reading.demands;
  statement.needs = demands.level();
  statement.refusal = demands.refusal(reading.policy);
  statement.may_write = classify_writes(reading);
  (statement.kind == Kind::kDeclare ? statement.declares_pure_read : statement.pure_read) =
      reading.pure();
  if (statement.needs != Access::kReadOnly) statement.reads_only_catalogs = false;
  if (reading.policy.access != Access::kReadWrite ||
      !demands.only_command_exceeds(Access::kReadWrite)) {
    statement.only_if_temporary.clear();
  }
  // A transaction that was open when a reload took free SQL away can still be ended.
  if (reading.policy.free_sql || statement.kind == Kind::kRollback) return;
  statement.only_if_temporary.clear();
  statement.refusal = Violation{Code::kStatementDenied,
                                "pgtether: this policy has free_sql off; call its approved "
                                "operations over MCP, or ask the user"};
}

}  // namespace

std::optional<Statement> StatementReader::next() {
  std::optional<Statement> statement;
  const TokenStream tokens = statement_from(text_, dialect_, offset_);
  if (tokens.current().kind == TokenKind::kEnd) return statement;

  Reading reading{.tokens = tokens, .policy = *policy_, .statement = statement.emplace()};
  read_command(reading);
  if (reading.tokens.current().kind == TokenKind::kUnreadable) {
    assume_the_worst(reading, "text with a string, name or comment whose end is not certain");
  }
  check_cost_can_be_learnt(reading);
  check_server_stops_writers(reading);
  conclude(reading);

  const std::size_t end = reading.tokens.offset() + reading.tokens.current().text.size();
  statement->span = {offset_, end - offset_};
  offset_ = end;
  return statement;
}

bool StatementReader::at_end() const {
  return statement_from(text_, dialect_, offset_).current().kind == TokenKind::kEnd;
}

bool ends_transaction(const Statement& statement) {
  return statement.kind == Kind::kCommit || statement.kind == Kind::kRollback ||
         statement.kind == Kind::kPrepareTransaction;
}

bool controls_transaction(const Statement& statement) {
  return ends_transaction(statement) || statement.kind == Kind::kBegin ||
         statement.kind == Kind::kSavepoint || statement.kind == Kind::kReleaseSavepoint ||
         statement.kind == Kind::kRollbackToSavepoint;
}

bool depends_on_dialect(std::string_view text) {
  return std::ranges::any_of(text, [](char c) { return c == '\\' || !is_ascii(c); });
}

Statement function_call(std::uint32_t oid, const Policy& policy) {
  Statement statement;
  Reading reading{.tokens = TokenStream("", {}), .policy = policy, .statement = statement};
  reading.may_run_user_code = true;
  const std::string_view name = large_object_function(oid);
  if (name.empty()) {
    assume_the_worst(reading, "a FunctionCall message for other than large objects");
  } else {
    check_function(reading, name, Notation::kCall);
    reading.may_run_user_code = reading.has_effects;
  }
  if (!policy.pinned_settings.empty()) note_opaque_change(reading, "a FunctionCall message");
  conclude(reading);
  return statement;
}

}  // namespace pgtether::sql
