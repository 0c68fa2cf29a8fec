#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <string>

#include "proxy/net/wait.h"
#include "proxy/state/ledger.h"

namespace pgtether::mcp {

// A write opens a second session while it holds its first.
enum class Rank : std::uint8_t { kFirst, kSecond };

// Has calls wait their turn under max_connections. A wire client can close a connection when it is
// refused one, but a caller has none to close.
class Places {
 public:
  using Place = std::shared_ptr<void>;

  explicit Places(net::Loop& loop) : loop_(loop) {}

  // Null if there was none within queue_timeout.
  net::Async<Place> take(Holder holder, Rank rank);

 private:
  struct Waiter {
    std::uint64_t room;
    net::Callback wake;
  };
  struct Row {
    std::uint64_t taken = 0;
    std::list<Waiter> queue;
  };

  Place occupy(Row& row);
  void call_next(Row& row);

  net::Loop& loop_;
  std::map<std::string, Row> by_principal_;
};

}  // namespace pgtether::mcp
