#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "proxy/session/replies.h"
#include "proxy/session/session_state.h"
#include "proxy/session/task.h"

namespace pgtether::session {

// One client's conversation with one server, from the end of login. Bytes and time come in; bytes
// and cancels go out. It does no I/O and reads no clock.
//
// After each call the owner writes out to_client() and to_server(), calls keep() on to_client()
// before it reuses the buffer that it read into, and asks take_cancel() and ended().
class Session {
 public:
  Session(Setup setup, Account& account, Observer& observer, WriteServices& write_services,
          Instant now);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  void on_client_bytes(std::string_view bytes, Instant now);
  void on_server_bytes(std::string_view bytes, Instant now);
  void on_client_closed(Instant now);
  void on_server_closed();
  // The client's CancelRequest.
  void on_client_cancel(Instant now);
  // The connection that carried the proxy's cancel has closed, or could not be made.
  void on_cancel_done(Instant now);
  // The answer to WriteServices::start_remote_query().
  void on_remote_result(InternalResult result, Instant now);
  // An outbox has drained, or the account has called.
  void on_progress(Instant now);
  // Deadlines are checked here, so they are as fine as the calls are frequent.
  void on_tick(Instant now);

  // While it is the client's turn: SQL of the owner's own, which goes up ahead of the client's next
  // message and in the same batch. The policy does not judge it, and no quota counts it. It takes
  // the place of the unnamed statement.
  void send_aside(std::string_view sql);
  // The owner's statements follow each other without a pause. Between them it would otherwise lose
  // its slot to statements that wait for its locks.
  void keep_slot_in_block() { state_.keeps_slot_in_block = true; }
  // The owner has begun a transaction block, and needs nothing of it after the next Execute. Where
  // that skips the gate, the rollback and the reset for the pool then share its round trip, and its
  // result does not wait for them.
  void make_next_statement_last() {
    state_.resets_behind_statement = state_.setup.managed.survive_reset();
  }
  // The owner has that whole result, and leaves without waiting for the rest of the batch. The
  // statement's record is made now, so that it precedes the owner's.
  void take_leave();
  // Applies from the client's next message.
  void set_policy(std::shared_ptr<const Policy> policy) { state_.next_policy = std::move(policy); }
  void terminate(Diagnostic reason);
  // For a budget that the owner applies to the running statement. It is recorded like any trip.
  void report_violation(const Violation& violation) { state_.report(violation); }
  // Applies from the next statement, and to one that waits for a slot.
  void set_paused(bool paused) { state_.paused = paused; }
  // As the client's own cancel, but the error says that an operator did it.
  void kill_statement(Instant now);

  Outbox& to_client() { return state_.to_client; }
  Outbox& to_server() { return state_.upstream.outbox(); }
  // True, once, for each CancelRequest that the owner is to send upstream.
  bool take_cancel();

  [[nodiscard]] bool wants_client_bytes() const { return !state_.inbox.full(); }
  [[nodiscard]] bool wants_server_bytes() const;
  // None once a trip has cut them off.
  [[nodiscard]] std::uint32_t results_owed() const {
    return state_.trip.pending() ? 0 : state_.upstream.results_owed();
  }
  // When this ends, on_progress() is due.
  [[nodiscard]] bool backlogged() const { return state_.backlogged(); }
  // Only a commit stands between the client and the rest of its reply, which can share one write.
  [[nodiscard]] bool output_can_wait() const;
  // Outside any transaction, with nothing to do.
  [[nodiscard]] bool idle() const;
  [[nodiscard]] bool needs_ticks() const { return !idle() || leave_by_; }

  [[nodiscard]] bool ended() const { return state_.ended; }
  // After the end: the backend may still be at work, and has to be stopped.
  [[nodiscard]] bool abandoned_work() const { return state_.upstream.owes() && !server_closed_; }
  // After the end: the server connection is as good as new.
  [[nodiscard]] bool reusable() const;
  [[nodiscard]] const Setup& setup() const { return state_.setup; }

  // The statement that is running or queued, unless Setup::detail asks for nothing.
  [[nodiscard]] std::optional<Progress> progress() const { return state_.tracker.progress(); }
  [[nodiscard]] bool in_block() const { return state_.upstream.in_block(); }
  [[nodiscard]] std::optional<Instant::duration> in_transaction_for(Instant now) const;
  [[nodiscard]] Instant last_event() const { return state_.now; }

  // Under Policy::is_write_call, what the statements since the last call have written.
  WriteEffect take_recent_effect();
  // Whether the commit may fire triggers that write more.
  [[nodiscard]] bool may_have_deferred_triggers() const;

  [[nodiscard]] std::uint64_t statements() const { return state_.statements; }
  [[nodiscard]] Tally delivered() const { return replies_.counter().delivered(); }

 private:
  void cancel(Violation cause, Instant now);
  void advance(Instant now);
  void charge_account();
  void wind_clocks();
  void check_deadlines();
  void check_trip_grace();
  [[nodiscard]] bool commit_in_flight() const;

  SessionState state_;
  Replies replies_;
  Task requests_;

  Tally charged_;
  Stopwatch uncharged_time_;
  std::optional<Instant> leave_by_;
  bool server_closed_ = false;
};

}  // namespace pgtether::session
