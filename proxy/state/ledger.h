#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "rules/account.h"
#include "rules/policy.h"
#include "rules/quota_counter.h"

namespace pgtether {

// Whose limits a session draws on.
struct Holder {
  std::string principal;
  std::string tenant;
  std::shared_ptr<const Policy> policy;
};

// How much of a quota is gone in its present window.
struct QuotaUse {
  Quota quota;
  Amounts used;
  WallTime window_end;
};

// An account that counts as one of its principal's connections for as long as it lives.
class SessionAccount : public Account {
 public:
  // After a reload. Applies from the next claim.
  virtual void update(Holder holder) = 0;
};

// The limits that hold across connections, workers, restarts and replicas: max_connections,
// max_concurrent and quotas. Safe to call from any thread. It must outlive its accounts.
class Ledger {
 public:
  struct Options {
    // A SQLite file or a redis:// URL.
    std::string state;
    // Receives, on the ledger's own thread, what other replicas pass to broadcast_cancel().
    std::function<void(std::string key)> on_cancel;
  };

  static absl::StatusOr<std::unique_ptr<Ledger>> open(Options options);

  // Writes out all that has been charged.
  virtual ~Ledger() = default;

  // Makes sure that the store works, if `policy` will need it, so that a bad `state` stops the
  // start or the reload. May wait for I/O.
  virtual absl::Status prepare(const Policy& policy) = 0;

  // Gives connection_limit in place of an account when the principal has too many. `wake` is
  // called, from any thread, when a queued claim should be tried again. It must not call back in.
  virtual std::variant<std::unique_ptr<SessionAccount>, Violation> connect(
      Holder holder, std::function<void()> wake) = 0;

  // What this process knows of each quota of `holder`, in the policy's order. It does not wait for
  // the store, but asks it, as connect() does, so a call soon after either is up to date.
  virtual std::vector<QuotaUse> quota_use(const Holder& holder) = 0;

  // Hands a cancel key that no session here owns to the other replicas, and calls `on_sent`, on the
  // ledger's own thread, once the store has passed it on or failed. False if it will do neither.
  virtual bool broadcast_cancel(std::string key, std::function<void()> on_sent) = 0;
};

}  // namespace pgtether
