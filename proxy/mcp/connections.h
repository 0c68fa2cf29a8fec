#pragma once

#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "proxy/mcp/error.h"
#include "proxy/mcp/places.h"
#include "proxy/net/local_client.h"

namespace pgtether::mcp {

using net::Async;
using net::Task;

class Connections;

// One call's session. Letting go of it stops whatever runs and rolls back, so no setting, lock or
// other state reaches the next call.
class Connection {
 public:
  Connection(Connections& home, net::Grant grant, Rank rank = Rank::kFirst)
      : home_(home), grant_(std::move(grant)), rank_(rank) {}
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() { release(); }

  // The session's trace ids start with `trace_seed`, if there is one.
  Async<std::optional<Error>> open(std::optional<std::uint64_t> trace_seed = std::nullopt);
  void release();

  // Sends `messages`, which end with one Sync. The error does not go to `listener`.
  Async<std::optional<Error>> exchange(std::string messages, net::LocalClient::Listener listener);
  // Runs the adapter's own SQL, which no quota counts. Its rows' first values are then values().
  Async<std::optional<Error>> ask(std::string_view sql);
  [[nodiscard]] const std::vector<std::string>& values() const {
    return client_->report().aside_values;
  }

  // After a successful open().
  net::LocalClient& client() { return *client_; }
  [[nodiscard]] bool uses_tls() const { return uses_tls_; }
  [[nodiscard]] const net::Grant& grant() const { return grant_; }

 private:
  [[nodiscard]] std::optional<Error> outcome(const net::Refusal& diagnostic) const;

  Connections& home_;
  net::Grant grant_;
  Rank rank_;
  const Instant wanted_since_ = net::now();
  Places::Place place_;
  std::unique_ptr<net::LocalClient> client_;
  bool uses_tls_ = false;
};

// Sees released sessions out, after their calls have been answered.
class Connections {
 public:
  explicit Connections(net::Worker& worker) : worker_(worker) {}

  net::Worker& worker() { return worker_; }
  Places& places() { return places_; }
  void close(std::string principal, std::unique_ptr<net::LocalClient> client, Places::Place place);
  // Waits, briefly, for one of the principal's that is about to reach the pool. That is far quicker
  // than a new login, and keeps a caller with one call at a time to one connection.
  Task await_handback(const std::string& principal);

 private:
  struct Closing {
    std::string principal;
    Places::Place place;
    std::unique_ptr<net::LocalClient> client;
    net::Callback heir;
    std::optional<Task> task;
  };

  Task see_out(std::list<Closing>::iterator entry);

  net::Worker& worker_;
  Places places_{worker_.loop()};
  std::list<Closing> closing_;
};

}  // namespace pgtether::mcp
