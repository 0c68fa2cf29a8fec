#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "proxy/net/server_link.h"
#include "proxy/session/server_parameters.h"
#include "proxy/session/writes/counter_baseline.h"
#include "rules/managed_settings.h"

namespace pgtether::net {

// Idle server connections of one profile, each as good as new. Shared by all workers.
class Pool {
 public:
  struct Connection {
    ServerLink link;
    ManagedSettings managed;
    session::ServerParameters parameters;
    session::CounterBaseline counter_baseline;
  };

  // A connection serves only the principal, the very start-up packet and the budgets that it was
  // made for.
  struct Key {
    bool operator==(const Key&) const = default;

    std::string principal;
    std::string startup;
    ManagedSettings::Budgets budgets;
  };

  using Suspension = std::shared_ptr<void>;

  Pool(std::size_t size_per_principal, Duration idle_timeout)
      : size_per_principal_(size_per_principal), idle_timeout_(idle_timeout) {}

  // The most recent one that the server has not closed or spoken on.
  std::optional<Connection> take(Loop& loop, const Key& key);
  void put(Key key, Connection connection);

  void expire(Instant now);
  // Clears it, and takes no more for as long as the result lives.
  [[nodiscard]] Suspension suspend();
  // Clears it, and takes no more.
  void close();

 private:
  struct Entry {
    Key key;
    Stream::Parked stream;
    Backend backend;
    ManagedSettings managed;
    session::ServerParameters parameters;
    session::CounterBaseline counter_baseline;
    Instant expires;
  };

  std::optional<Entry> take_entry(const Key& key);

  std::size_t size_per_principal_;
  const Duration idle_timeout_;
  std::mutex mutex_;
  std::weak_ptr<void> suspension_;
  // By principal, oldest first.
  std::map<std::string, std::list<Entry>> idle_;
};

}  // namespace pgtether::net
