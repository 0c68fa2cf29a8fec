#include "proxy/session/session_state.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "proxy/session/statement_sequence.h"
#include "proxy/session/writes/write_state.h"
#include "rules/name_patterns.h"
#include "rules/sql/ascii.h"

namespace pgtether::session {

std::string trace_id(std::uint64_t seed, std::uint32_t number) {
  return fmt::format("{:016x}{:08x}", seed, number);
}

Diagnostic to_diagnostic(const Violation& violation, std::string_view policy,
                         std::string_view trace_id) {
  const CodeInfo& code = info(violation.code);
  Diagnostic error = Diagnostic::error(code.sqlstate, violation.message);
  if (violation.code == Code::kQueryCanceled) return error;
  error.set(Diagnostic::kDetail, detail_json(violation, policy, trace_id));
  error.set(Diagnostic::kHint, code.hint);
  return error;
}

SessionState::SessionState(Setup initial, Account& session_account, Observer& session_observer,
                           WriteServices& services, Instant start)
    : setup(std::move(initial)),
      account(session_account),
      observer(session_observer),
      write_services(services),
      now(start),
      inbox(setup.max_message_size) {}

SessionState::~SessionState() = default;

bool SessionState::quiet() const {
  return !upstream.owes() && !trip.cancel_in_flight() && !mid_message;
}

bool SessionState::has_come(Wait wait) const {
  if (ended) return false;
  switch (wait) {
    case Wait::kClient:
      return trip.pending() || (!inbox.empty() && !backlogged());
    case Wait::kServer:
      return quiet();
    case Wait::kAccount:
      return trip.pending() || may_retry_claim;
    case Wait::kRemoteQuery:
      return trip.pending() || remote_result;
  }
  return false;
}

void SessionState::resume() {
  if (waiter_ && has_come(wait_)) std::exchange(waiter_, nullptr).resume();
}

bool SessionState::raise(Violation violation) {
  if (violation.code != Code::kQueryCanceled && !enforces(violation)) return false;
  if (!trip.pending()) trip.raise(std::move(violation), now);
  return true;
}

bool SessionState::enforces(const Violation& violation) {
  if (!policy().enforced()) report(violation);
  return policy().enforced();
}

Diagnostic SessionState::report(const Violation& violation) {
  const std::string id = trace_id(setup.trace_seed, tracker.note_violation(violation));
  if (violation.code != Code::kQueryCanceled) observer.on_violation(violation, policy(), id);
  Diagnostic error = to_diagnostic(violation, policy().name, id);
  // The names of tables are in UTF-8, which would be invalid in another client encoding.
  if (violation.effect && !setup.parameters.accepts_utf8()) {
    std::string message = violation.message;
    std::ranges::replace_if(message, [](char byte) { return !sql::is_ascii(byte); }, '?');
    error.set(Diagnostic::kMessage, message);
  }
  return error;
}

void SessionState::end(std::optional<Diagnostic> error) {
  if (std::exchange(ended, true)) return;
  const bool may_commit = writes && writes->is_committing && upstream.owes() && !failed;
  notify_transaction_end(
      *this, may_commit ? TransactionOutcome::kUnknown : TransactionOutcome::kRolledBack);
  failed = true;
  discard_held_completion();
  release_slot();
  if (error) tracker.fail(error->sqlstate(), error->message());
  tracker.close_all();
  if (!error) return;
  observer.on_fatal(error->make_fatal());
  if (!mid_message) to_client.append(error->as_error());
}

void SessionState::shrink() {
  inbox.shrink();
  to_client.shrink();
  upstream.shrink();
  registry.shrink();
  held_completion.row.shrink_to_fit();
  held_completion.message.shrink_to_fit();
}

void SessionState::release_slot() {
  if (std::exchange(holds_slot, false)) account.release();
  allowance = {};
}

void SessionState::deliver_held_row() {
  if (held_completion.row.empty()) return;
  to_client.append(held_completion.row);
  held_completion.row.clear();
}

void SessionState::deliver_held_completion() {
  deliver_held_row();
  if (!failed) to_client.append(held_completion.message);
  held_completion.message.clear();
}

void SessionState::deliver_error(const Diagnostic& error) {
  deliver_held_row();
  to_client.append(error.as_error());
}

bool SessionState::is_database_disposable() const {
  return now < database_ownership_expiry ||
         matches_any_pattern(policy().disposable_databases, setup.database);
}

}  // namespace pgtether::session
