#pragma once

#include <cstdint>
#include <string_view>

#include "protocol/backend.h"
#include "protocol/frontend.h"
#include "proxy/session/outbox.h"
#include "proxy/session/queue.h"
#include "proxy/session/request.h"
#include "rules/sql/statement.h"

namespace pgtether::session {

using protocol::backend::TransactionStatus;

// SQL that the proxy sends under its own statement and portal name.
struct InternalStatement {
  std::string_view sql;
  std::string_view parameter_types = protocol::frontend::kEmptyList;
  std::string_view arguments = protocol::frontend::kNoArguments;
  std::string_view result_formats = protocol::frontend::kEmptyList;
};

// What has been sent to the server, what it still owes, and the state that leaves it in.
class Upstream {
 public:
  // The name of the proxy's own statement and portal. Unnamed ones would destroy the client's.
  static constexpr std::string_view kInternalName = "pgtether internal";

  Outbox& outbox() { return outbox_; }
  [[nodiscard]] const Outbox& outbox() const { return outbox_; }

  // Returns the request's number. Between an error and Sync nothing is sent, as the server would
  // ignore it.
  std::uint64_t send(std::string_view message, Request request);
  // For Query and FunctionCall, which end with a ReadyForQuery of their own.
  void send_synced(std::string_view message, Request request);
  // `request` is that for its result.
  void send_internal(const InternalStatement& statement, Request request);
  // The same in three messages for seven, where the client has no unnamed statement to lose.
  void send_unnamed(std::string_view sql, Request request);
  // The proxy's own savepoint.
  void send_savepoint(Request request);
  void send_rollback_to_savepoint(Request request);
  void send_release_savepoint(Request request);
  // Makes the server raise an error, and so abort, without touching the client's statements.
  void send_abort();
  void sync();
  // So that the batch gets a Sync even if nothing is sent in it.
  void open_batch() { batch_.open = true; }
  // Asks for the replies that the server is sitting on, if there can be any.
  void flush();

  void shrink() {
    outbox_.shrink();
    owed_.shrink();
  }

  void begin_copy_in() { copying_in_ = true; }
  void end_copy_in(std::string_view done_or_fail);
  [[nodiscard]] bool copying_in() const { return copying_in_; }

  // The number of the last request.
  [[nodiscard]] std::uint64_t sent() const { return sent_; }
  [[nodiscard]] bool owes() const { return !owed_.empty(); }
  [[nodiscard]] std::uint32_t results_owed() const { return results_owed_; }
  [[nodiscard]] bool owes_result() const { return results_owed_ > 0; }
  // A COMMIT is on its way even while the replies to its Parse and Bind are still awaited.
  [[nodiscard]] bool owes_final() const { return final_results_owed_ > 0 || awaited().final; }
  // Whether a trip could still fail something that has been sent.
  [[nodiscard]] bool owes_non_final() const { return non_final_owed_ > 0; }
  [[nodiscard]] bool ends_with_sync() const {
    return owes() && owed_.back().expect == Expect::kReady;
  }
  [[nodiscard]] const Request& awaited() const { return owed_.front(); }
  // Whether so much is on its way that the next message should wait for the replies.
  [[nodiscard]] bool saturated() const;
  void finish_awaited();
  void on_error();
  void on_ready(TransactionStatus status);

  // Notes a statement as it goes up, and again when it has completed: within a batch the server
  // does not report its transaction status.
  void note_start(const sql::Statement& statement_info);
  void note_completion(const sql::Statement& statement_info);
  void note_block_opened() { status_ = TransactionStatus::kInBlock; }
  // The awaited request is a statement of the client's, which the server has run to its end.
  void note_statement_completed() { last_completed_statement_ = awaited().number; }
  [[nodiscard]] std::uint64_t get_last_completed_statement() const {
    return last_completed_statement_;
  }

  [[nodiscard]] TransactionStatus status() const { return status_; }
  [[nodiscard]] bool in_block() const { return status_ != TransactionStatus::kIdle; }
  // A batch is what the server has been sent since its last ReadyForQuery.
  [[nodiscard]] bool batch_open() const { return batch_.open; }
  [[nodiscard]] bool batch_ran_statement() const { return batch_.ran_statement; }
  [[nodiscard]] bool batch_has_effects() const { return batch_.has_effects; }
  [[nodiscard]] bool batch_has_error() const { return batch_.has_error; }
  [[nodiscard]] bool skipping() const { return batch_.skipping; }
  [[nodiscard]] bool in_transaction() const { return in_block() || batch_.open; }
  [[nodiscard]] bool may_hold_locks() const { return may_hold_locks_; }

 private:
  struct Batch {
    bool open = false;
    bool ran_statement = false;
    bool has_effects = false;
    bool has_error = false;
    bool skipping = false;
  };

  void expect(Request request);

  Outbox outbox_;
  Queue<Request> owed_;
  std::uint64_t sent_ = 0;
  std::uint64_t last_completed_statement_ = 0;
  std::uint32_t sent_since_quiet_ = 0;
  std::uint32_t results_owed_ = 0;
  std::uint32_t non_final_owed_ = 0;
  std::uint32_t final_results_owed_ = 0;
  TransactionStatus status_ = TransactionStatus::kIdle;
  Batch batch_;
  bool unflushed_ = false;
  bool copying_in_ = false;
  bool may_hold_locks_ = false;
};

}  // namespace pgtether::session
