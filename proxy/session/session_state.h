#pragma once

#include <coroutine>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "protocol/diagnostic.h"
#include "proxy/session/deadlines.h"
#include "proxy/session/inbox.h"
#include "proxy/session/observer.h"
#include "proxy/session/outbox.h"
#include "proxy/session/queue.h"
#include "proxy/session/setup.h"
#include "proxy/session/statement_tracker.h"
#include "proxy/session/trip.h"
#include "proxy/session/upstream.h"
#include "proxy/session/writes/write_services.h"
#include "rules/account.h"
#include "rules/statement_registry.h"

namespace pgtether::session {

using protocol::Diagnostic;

class WriteState;

// The end of a result, which the client gets only once the statement can no longer fail.
struct HeldCompletion {
  // Only for a request with holds_first_row.
  std::string row;
  std::string message;
  // The client has been sent no row of this result.
  bool is_whole_result = false;
};

enum class Wait : std::uint8_t {
  kClient,  // for its next message, and room to act on it
  kServer,  // until it owes nothing and no cancel is on its way
  kAccount,
  kRemoteQuery,  // for WriteServices::start_remote_query()
};

// The state that the two halves of a session share. The requests half is a coroutine that takes the
// client's messages in turn (dispatch.h). The replies half routes the server's bytes (replies.h).
class SessionState {
 public:
  class Waiter;

  SessionState(Setup initial, Account& session_account, Observer& session_observer,
               WriteServices& services, Instant start);
  ~SessionState();

  Waiter until(Wait wait);
  // Runs the requests half, if what it waits for has come.
  void resume();
  [[nodiscard]] bool waits_for(Wait wait) const { return waiter_ && wait_ == wait; }

  // Starts a trip, unless there is one. In observe mode it only reports, and returns false.
  bool raise(Violation violation);
  // Tells the observer, and makes the error for the client.
  Diagnostic report(const Violation& violation);
  // Reports a violation in observe mode. Returns whether it is to be enforced.
  bool enforces(const Violation& violation);

  // Ends the session. The client gets `error` as a FATAL, if it can still be sent a whole message.
  void end(std::optional<Diagnostic> error = std::nullopt);

  // Gives back the memory that a busy session keeps from one statement to the next.
  void shrink();
  void release_slot();
  // The same, as the client's turn comes.
  void rest() {
    if (!keeps_slot_in_block || !upstream.in_block()) release_slot();
  }
  void deliver_held_row();
  void deliver_held_completion();
  void discard_held_completion() { held_completion = {}; }
  void deliver_error(const Diagnostic& error);
  // No write budget applies in the session's database.
  [[nodiscard]] bool is_database_disposable() const;
  [[nodiscard]] bool quiet() const;
  // Otherwise the server's answer to the awaited request stands, and a trip can only cancel it.
  [[nodiscard]] bool can_fail_awaited() const {
    return !upstream.awaited().final && policy().enforced();
  }
  [[nodiscard]] bool backlogged() const { return to_client.full() || upstream.outbox().full(); }
  [[nodiscard]] const Policy& policy() const { return *setup.policy; }

  Setup setup;
  Account& account;
  Observer& observer;
  WriteServices& write_services;
  Instant now;

  Inbox inbox;
  Outbox to_client;
  Upstream upstream;
  StatementRegistry registry;
  Deadlines deadlines;
  Trip trip;
  Allowance allowance;
  StatementTracker tracker{*this, setup.detail};
  // Null until a statement runs that may write.
  std::unique_ptr<WriteState> writes;
  std::unique_ptr<InternalResult> remote_result;
  // Until then the session's database counts as one that the principal created.
  Instant database_ownership_expiry;

  // A reloaded policy, until the next message.
  std::shared_ptr<const Policy> next_policy;
  HeldCompletion held_completion;
  // Hashes of the notices that the syntax probe drew, which the statements will draw again.
  Queue<std::size_t> probed_notices;
  std::uint64_t statements = 0;

  // The client has been sent an error since its last ReadyForQuery.
  bool failed = false;
  // The open transaction block is the proxy's own (implicit_block.h).
  bool has_implicit_block = false;
  // The batch has committed, and housekeeping stands between that and its ReadyForQuery.
  bool has_unreported_commit = false;
  // The server is at work on the proxy's own account, which the client cannot cancel.
  bool housekeeping = false;
  // The managed settings must be read back once the transaction is over.
  bool settings_in_doubt = false;
  // An operator has said that nothing new may run.
  bool paused = false;
  bool holds_slot = false;
  bool keeps_slot_in_block = false;
  bool may_retry_claim = false;
  // The client has been sent part of a message.
  bool mid_message = false;
  // The client has said Terminate.
  bool leaving = false;
  bool ended = false;
  bool resets_behind_statement = false;
  // The number of the request after which the server connection was as new, for another client.
  std::optional<std::uint64_t> as_new_after;

 private:
  [[nodiscard]] bool has_come(Wait wait) const;

  std::coroutine_handle<> waiter_;
  Wait wait_ = Wait::kClient;
};

class SessionState::Waiter {
 public:
  Waiter(SessionState& state, Wait wait) : state_(&state), wait_(wait) {}

  [[nodiscard]] bool await_ready() const { return state_->has_come(wait_); }
  void await_suspend(std::coroutine_handle<> waiter) const {
    state_->waiter_ = waiter;
    state_->wait_ = wait_;
  }
  void await_resume() const {}

 private:
  SessionState* state_;
  Wait wait_;
};

inline SessionState::Waiter SessionState::until(Wait wait) { return {*this, wait}; }

std::string trace_id(std::uint64_t seed, std::uint32_t number);

// A violation as the error that a client gets.
Diagnostic to_diagnostic(const Violation& violation, std::string_view policy,
                         std::string_view trace_id);

}  // namespace pgtether::session
