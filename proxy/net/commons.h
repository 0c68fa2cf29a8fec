#pragma once

#include <absl/container/flat_hash_map.h>

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "protocol/backend.h"
#include "proxy/net/lobby.h"
#include "proxy/net/server.h"
#include "proxy/net/throttle.h"
#include "proxy/state/ledger.h"
#include "rules/meter.h"
#include "rules/writes/history.h"

namespace pgtether::observe {
class AuditLog;
struct Metrics;
}  // namespace pgtether::observe

namespace pgtether::net {

class Worker;

// Names a session to other threads, which cannot know whether it still exists.
struct SessionAddress {
  Worker* worker = nullptr;
  std::uint64_t id = 0;
};

// Which session each of the proxy's cancel keys belongs to.
class CancelDirectory {
 public:
  static std::string text_of(const protocol::backend::CancelKey& key) { return encode(key); }

  void add(const std::string& key, SessionAddress session);
  void remove(const std::string& key);
  std::optional<SessionAddress> find(const std::string& key);

 private:
  std::mutex mutex_;
  absl::flat_hash_map<std::string, SessionAddress> sessions_;
};

// Counts the work that a stop has to wait for.
class Activity {
 public:
  using Token = std::shared_ptr<void>;

  // The work lasts as long as the token.
  Token begin();
  void wait_for_rest(Duration limit);

 private:
  std::mutex mutex_;
  std::condition_variable at_rest_;
  std::size_t count_ = 0;
};

class Scoreboard {
 public:
  struct Trip {
    std::chrono::system_clock::time_point time;
    Code code;
    bool enforced;
    std::string principal;
    std::string trace_id;
    std::string message;
  };

  void add_session(std::uint64_t statements, Tally delivered);
  void add_trip(Trip trip);
  Totals totals() const;
  // The latest first.
  std::deque<Trip> recent_trips() const;

 private:
  mutable std::mutex mutex_;
  Totals totals_;
  std::deque<Trip> recent_trips_;
};

// Whom an operator has paused. Each session keeps its own answer, so no statement asks here.
class Pauses {
 public:
  struct State {
    [[nodiscard]] bool covers(const std::string& principal) const {
      return everyone || principals.contains(principal);
    }

    bool everyone = false;
    std::set<std::string> principals;
  };

  bool covers(const std::string& principal) const;
  State state() const;
  void set(State state);

 private:
  mutable std::mutex mutex_;
  State state_;
};

// When an operator last killed each principal, for work that had no session to end at the time.
class Kills {
 public:
  void note(const std::string& principal, Instant now);
  bool since(const std::string& principal, Instant time) const;

 private:
  mutable std::mutex mutex_;
  std::map<std::string, Instant> last_;
};

// What all workers share, across reloads. Each part is safe to call from any thread.
struct Commons {
  ServerOptions options;
  std::unique_ptr<Ledger> ledger;
  CancelDirectory cancels;
  Lobby lobby{1024, "connections have not logged in"};
  // Those among them that hold a connection to the server, which has far fewer to spare.
  Lobby relay_lobby{64, "logins are being relayed"};
  Throttle throttle;
  Activity activity;
  Scoreboard scoreboard;
  Pauses pauses;
  Kills kills;
  WriteHistories write_histories;
  // Null without an audit file.
  std::shared_ptr<observe::AuditLog> audit;
  bool serves_http = false;
};

}  // namespace pgtether::net
