#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "protocol/wire.h"
#include "tests/session/simulation/command.h"
#include "tests/session/simulation/framer.h"
#include "tests/session/simulation/statistics.h"
#include "tests/session/simulation/transaction.h"

namespace pgtether::simulation {

// A model of a PostgreSQL backend, which works in small steps so that anything can happen between
// two of them. backend.cc has its messages, and executor.cc its statements.
class Backend {
 public:
  explicit Backend(const Vocabulary& vocabulary) : vocabulary_(vocabulary) {}
  virtual ~Backend() = default;

  void receive(std::string_view bytes);
  [[nodiscard]] bool has_work() const;
  [[nodiscard]] bool asleep(Instant now) const;
  void step(Instant now);
  // Like the server, it keeps its replies until it has a reason to flush them.
  std::string take_output() { return std::exchange(flushed_, {}); }

  // The signal that a CancelRequest becomes.
  void cancel() { cancel_pending_ = !stubborn_; }
  // Another session's NOTIFY, which is delivered only between transactions.
  void notify() { ++notifications_; }
  // A warning that has nothing to do with any statement, and can come at any point.
  void warn();

  // It has been sent nothing since its last ReadyForQuery.
  [[nodiscard]] bool at_rest() const { return at_rest_ && inbox_.empty(); }
  [[nodiscard]] bool copying_in() const { return copying_in_; }
  [[nodiscard]] bool holds_statements() const { return !statements_.empty(); }
  [[nodiscard]] const Transaction& transaction() const { return transaction_; }
  // Messages are numbered from 1. This is the latest that it has begun to answer.
  [[nodiscard]] std::uint64_t current_message() const { return current_; }
  [[nodiscard]] std::uint64_t messages_received() const { return taken_ + inbox_.size(); }

 protected:
  // The places where a server with budgets of its own would raise an error.
  virtual void check_for_interrupts();
  virtual void check_access(const Command& /*command*/) {}
  virtual void check_portal(const Portal& portal);
  virtual void check_sent(const Portal& /*portal*/) {}
  virtual void check_effect(const TableEffect& /*effect*/) {}
  virtual void check_commit() {}

  void raise(const Failure& failure);
  void spoil_portals() { transaction_.spoil_portals(); }
  void flush() { flushed_ += std::exchange(buffer_, {}); }
  // It awaits the rest of a batch or of a COPY, or is about to read a message that runs nothing.
  [[nodiscard]] bool between_messages_of_batch() const;

 private:
  enum Interrupts : bool { kHeld, kTaken };

  struct Job {
    Interrupts interrupts;
    std::function<void()> work;
  };

  // One Execute, or one statement of a Query.
  struct Run {
    const Command* command = nullptr;
    // Its own, or the cursor that it fetches from.
    std::shared_ptr<Portal> portal;
    std::uint64_t limit = 0;
    std::uint64_t rows = 0;
    // As its tag will show them.
    std::uint64_t changed = 0;
    TableEffect effect;
  };

  void then(Interrupts interrupts, std::function<void()> work) {
    next_ = {interrupts, std::move(work)};
  }
  void take_silent_messages();
  protocol::Message take_message();
  void read(const protocol::Message& message);
  [[nodiscard]] std::deque<const Command*> parse(std::string_view sql) const;
  [[nodiscard]] const Command& statement(const std::string& name) const;
  void on_query(std::string_view sql);
  void on_parse(std::string_view body);
  void on_bind(std::string_view body);
  void on_describe(std::string_view body);
  void on_close(std::string_view body);
  void commit_then(std::function<void()> rest);
  void ready();
  void deliver_notifications();
  void send(const std::string& message);

  void run_next_of_query();
  void run(std::shared_ptr<Portal> portal, std::uint64_t limit);
  void control_transaction();
  void produce();
  void show_quirk();
  void start_portal();
  void apply_effect(const Command& command);
  void send_row();
  void end_copy_in();
  void conclude();
  void complete(const std::string& message);
  void describe(const Command& command);

  const Vocabulary& vocabulary_;
  Transaction transaction_;
  std::map<std::string, const Command*> statements_;
  Statistics statistics_;

  Framer framer_;
  std::deque<protocol::Message> inbox_;
  std::uint64_t taken_ = 0;
  std::uint64_t current_ = 0;
  std::string buffer_;
  std::string flushed_;

  std::optional<Job> next_;
  Run run_;
  std::deque<const Command*> rest_of_query_;
  // The current message ends with a ReadyForQuery of its own.
  bool synced_ = false;
  bool at_rest_ = true;
  bool skipping_ = false;
  bool copying_in_ = false;

  Instant now_;
  Instant wake_at_;
  bool stubborn_ = false;
  bool cancel_pending_ = false;
  unsigned notifications_ = 0;
};

}  // namespace pgtether::simulation
