#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/diagnostic.h"
#include "rules/policy.h"
#include "tests/session/simulation/backend.h"

namespace pgtether::simulation {

// A server that has the budgets built in, and that the client talks to directly. The client must
// hear from the session just what this says, and the same writes must commit.
//
// Where a cancel or a timeout strikes cannot be foretold, so the oracle stays in step with what the
// client hears, and raises such an error at the same place, provided that there was cause for it.
class Oracle : private Backend {
 public:
  Oracle(const Vocabulary& vocabulary, Policy policy);

  void client_sent(std::string_view bytes, Instant now);
  void client_cancelled() { cancels_.push_back(messages_received()); }
  void client_heard(const protocol::Message& message, Instant now);

  using Backend::copying_in;
  [[nodiscard]] bool owes_reply() const { return has_work() || !expected_.empty(); }
  [[nodiscard]] const std::optional<protocol::Diagnostic>& fatal() const { return fatal_; }
  // How long the client may have been in a transaction.
  [[nodiscard]] Instant::duration since_idle(Instant now) const { return now - idle_at_; }

  // Once the session has ended. `in_doubt` allows for a commit of which the client was not told.
  void compare_data(const std::vector<std::uint64_t>& committed, bool in_doubt);

 private:
  void check_for_interrupts() override;
  void check_access(const Command& command) override;
  void check_portal(const Portal& portal) override;
  void check_sent(const Portal& portal) override;
  void check_effect(const TableEffect& effect) override;
  void check_commit() override;

  bool takes_interruption();
  void foretell();
  void compare(const protocol::Message& heard, const protocol::Message& expected);

  Policy policy_;
  std::deque<protocol::Message> expected_;
  // The error that the client has just heard, if it has.
  std::optional<protocol::Diagnostic> error_;
  std::optional<protocol::Diagnostic> fatal_;

  // For each cancel that has had no effect yet, how many messages had been sent before it.
  std::deque<std::uint64_t> cancels_;
  Instant now_;
  Instant asked_at_;
  Instant idle_at_;
};

// One message as a short text. A client's Execute has the same letter as a server's error.
std::string summary(const protocol::Message& message, bool from_server = true);

}  // namespace pgtether::simulation
