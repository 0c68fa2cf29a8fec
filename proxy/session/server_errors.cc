#include "proxy/session/server_errors.h"

#include <fmt/format.h>

#include <string>
#include <utility>

#include "proxy/session/writes/write_state.h"
#include "rules/sql/tokenizer.h"

namespace pgtether::session {
namespace {

constexpr std::string_view kQueryCanceled = "57014";

// An injected setting can act before the proxy's own clock does. That is a trip all the same.
void report_if_budget(SessionState& state, const Diagnostic& error) {
  const Policy& policy = state.policy();
  if (!policy.enforced()) return;
  const auto is = [&](Code code) { return error.sqlstate() == info(code).sqlstate; };

  if (is(Code::kStatementTimeout) &&
      state.deadlines.statement.reached(policy.statement_timeout, state.now)) {
    state.report(statement_timeout(*policy.statement_timeout));
  } else if (is(Code::kLockTimeout) && policy.lock_timeout &&
             error.get(Diagnostic::kRoutine) == "ProcessInterrupts") {
    state.report({Code::kLockTimeout, "pgtether: gave up waiting for a lock"});
  } else if (is(Code::kIdleInTransactionTimeout) && policy.idle_in_transaction_timeout) {
    state.report(idle_in_transaction_timeout(*policy.idle_in_transaction_timeout));
  } else if (is(Code::kReadonlyViolation) && policy.access == Access::kReadOnly) {
    state.report({Code::kReadonlyViolation, "pgtether: the server refused a write"});
  }
}

bool trip_takes_its_place(const Trip& trip, const Diagnostic& error) {
  if (trip.stage() == Trip::Stage::kPast) return true;
  if (!trip.pending()) return false;
  if (error.sqlstate() != kQueryCanceled) return trip.stage() == Trip::Stage::kBiting;
  // To a client's cancel, the server's answer is the right one.
  return trip.violation().message != query_canceled().message;
}

// Parse and Bind find fault with $1 in other words than Query does, and pools drop a connection on
// an error of class 08.
void blame_first_parameter(Diagnostic& error, std::string_view sql,
                           const ServerParameters& parameters) {
  if (error.sqlstate() != "08P01" && error.sqlstate() != "42P18") return;
  sql::Tokenizer tokenizer(sql, parameters.dialect());
  for (auto token = tokenizer.next(); token.kind != sql::TokenKind::kEnd;
       token = tokenizer.next()) {
    if (token.kind != sql::TokenKind::kParameter) continue;
    const std::string_view before =
        sql.substr(0, static_cast<std::size_t>(token.text.data() - sql.data()));
    error = Diagnostic::error("42P02", fmt::format("there is no parameter {}", token.text));
    error.set(Diagnostic::kPosition, std::to_string(parameters.positions_in(before) + 1));
    return;
  }
}

void skip_to_sync(SessionState& state) {
  state.registry.undo_from(state.upstream.awaited().number);
  state.registry.confirm();
  state.upstream.on_error();
  if (state.writes) state.writes->on_server_error();
}

}  // namespace

void mark_shortened(Diagnostic& error, sql::Encoding encoding) {
  constexpr std::size_t kLongestCharacter = 4;
  for (Diagnostic::Field& field : error.fields()) {
    if (field.text.size() < kShortenedFieldSize) continue;
    field.text.resize(
        sql::clip(field.text, kShortenedFieldSize - kLongestCharacter, encoding).size());
    field.text += "... (shortened by pgtether)";
  }
}

void on_server_error(SessionState& state, Diagnostic error) {
  if (error.is_fatal() || !state.upstream.owes()) {
    report_if_budget(state, error);
    state.end(std::move(error));
    return;
  }
  const Request& request = state.upstream.awaited();
  if (trip_takes_its_place(state.trip, error)) {
    state.trip.advance_to(Trip::Stage::kPast);
    skip_to_sync(state);
    return;
  }
  if (request.expect == Expect::kAcknowledgement) {
    blame_first_parameter(error, request.parameterless_sql, state.setup.parameters);
  }
  error.shift_position(request.position_shift);
  if (request.origin == Origin::kProbe) {
    if (request.result != nullptr) request.result->error = std::move(error);
    skip_to_sync(state);
    return;
  }
  // In a block, a Query and the effect query go up together, each with a Sync. If one fails, so
  // does the other.
  if (state.failed) {
    skip_to_sync(state);
    return;
  }
  if (state.writes && error.sqlstate() == state.writes->error_substitution.sqlstate &&
      !error.sqlstate().empty()) {
    error = state.report(state.writes->error_substitution.make_violation());
  } else if (!state.trip.pending()) {
    report_if_budget(state, error);
  }
  state.deliver_error(error);
  state.tracker.fail(error.sqlstate(), error.message());
  on_server_error_forwarded(state);
}

void on_server_error_forwarded(SessionState& state) {
  state.failed = true;
  // Unless it has been told already, this is an error too large to read.
  state.tracker.fail("", "");
  state.trip.take();
  // What remains is clearing up, which gets time of its own.
  state.deadlines.statement.restart(state.now);
  skip_to_sync(state);
}

}  // namespace pgtether::session
