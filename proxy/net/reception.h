#pragma once

#include <memory>
#include <optional>
#include <string>

#include "proxy/net/boarding.h"

namespace pgtether::net {

// Takes a wire client from its first byte to the end of its login.
class Reception : private Respondent {
 public:
  Reception(Worker& worker, Peer& client);

  // Null if there is to be no session. The client is then to be sent last_words().
  Async<Boarding*> run();
  // What the client has yet to be sent of its login, and the refusal if there is one.
  [[nodiscard]] std::string last_words() const;

 private:
  Async<absl::Status> receive();
  absl::Status turn_out();
  Task pass_on_cancel(const protocol::backend::CancelKey& key);

  Async<Refusal> log_in(protocol::Startup startup);
  Async<Refusal> relay_login();
  Async<Refusal> prove_secret(const protocol::Startup& startup);
  session::RelayedLogin::Situation situation(const Stream& server) override;
  Async<absl::StatusOr<protocol::Message>> ask(std::string challenge) override;
  [[nodiscard]] std::string needs_challenge_because() const;
  void log_refusal() const;

  Worker& worker_;
  Peer& client_;
  const std::shared_ptr<Runtime> runtime_;
  const Caller caller_;
  Wakeup turned_out_;
  std::optional<Boarding> boarding_;
  Refusal refusal_;
};

}  // namespace pgtether::net
