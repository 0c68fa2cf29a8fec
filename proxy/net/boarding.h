#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "protocol/startup.h"
#include "proxy/net/grant.h"
#include "proxy/net/upstream_login.h"
#include "proxy/net/worker.h"
#include "proxy/session/setup.h"

namespace pgtether::net {

// What a session holds, from its login to its end.
struct Berth {
  Berth(Worker& home, Grant initial)
      : worker(home), id(home.new_session_id()), grant(std::move(initial)) {}

  Worker& worker;
  std::uint64_t id;
  // A reload replaces the grant, but the connection stays on the route that it was made by.
  Grant grant;
  std::shared_ptr<Route> route;
  std::unique_ptr<SessionAccount> account;
  ServerLink link;
  // Set if the connection is to go to the pool afterwards.
  std::unique_ptr<Pool::Key> pool_key;
  Pool::Suspension pool_suspension;
};

// Takes a client from a grant to all that its session needs: an account, and a server connection
// with the budgets injected.
class Boarding {
 public:
  Boarding(Worker& worker, Grant grant, protocol::Startup asked)
      : berth(worker, std::move(grant)), asked_(std::move(asked)) {}

  // For a principal that has proved its secret.
  Async<Refusal> with_credentials();
  Async<Refusal> by_relay(Respondent& client);

  Berth berth;
  // Set on success.
  std::optional<session::Setup> setup;
  // What the client has yet to be sent, whatever the outcome.
  std::string to_client;

 private:
  Refusal prepare();
  Refusal open_account();
  protocol::Startup make_startup(bool can_try_again);
  bool take_from_pool();
  Async<Refusal> log_in_with_credentials();
  Async<Refusal> log_in(Respondent* client);
  void complete();

  protocol::Startup asked_;
};

}  // namespace pgtether::net
