#pragma once

#include <absl/status/status.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "proxy/state/principal_slots.h"
#include "proxy/state/store.h"
#include "rules/policy.h"
#include "rules/quota_counter.h"
#include "rules/slots.h"

namespace pgtether {

// What the ledger holds in memory. Sessions work on it through their accounts, and the ledger's
// thread squares it with the store in rounds: begin_round(), the exchange, end_round(). It does no
// I/O and has no thread of its own. Callers hold lock(), though never during the exchange.
class Book {
 public:
  struct PrincipalEntry {
    std::string name;
    PrincipalSlots slots;
    std::uint64_t connections = 0;
    std::uint64_t renewed_in_round = 0;
    bool urgent = false;
  };

  struct CounterEntry {
    std::string owner;
    QuotaCounter counter;
    std::uint64_t accounts = 0;
    // Set by accounts. A counter that stays unused is no longer read from the store.
    bool used = false;
    bool urgent = false;
    Instant warm_until;
    Instant trusted_until;
  };

  struct Options {
    bool among_replicas = false;
    std::function<WallTime()> wall_clock;
    // Asks for a quick round.
    std::function<void()> hurry;
  };

  // A quick round takes in only what is urgent.
  enum class Round : std::uint8_t { kQuick, kFull };

  explicit Book(Options options) : options_(std::move(options)) {}

  [[nodiscard]] std::unique_lock<std::mutex> lock() { return std::unique_lock(mutex_); }

  // For accounts. An entry stays where it is from open() until close().

  PrincipalEntry& open_principal(const std::string& name);
  CounterEntry& open_counter(const std::string& owner, Duration per);
  void close(PrincipalEntry& entry);
  static void close(CounterEntry& entry) { --entry.accounts; }

  // Puts the entry into the next round, and has that round start now.
  void ask_store(PrincipalEntry& entry);
  void ask_store(CounterEntry& entry);

  // Wakes the ticket once, when a round ends.
  void wake_after_round(const Slots::Ticket& ticket);
  void forget(const Slots::Ticket& ticket) { std::erase(sleepers_, &ticket); }

  [[nodiscard]] WallTime wall_time() const { return options_.wall_clock(); }
  [[nodiscard]] bool among_replicas() const { return options_.among_replicas; }
  [[nodiscard]] bool needs_store(const Policy& policy) const {
    return !policy.quotas.empty() || (among_replicas() && policy.max_concurrent);
  }
  // The number of the last round to have begun.
  [[nodiscard]] std::uint64_t round() const { return round_; }
  // How the last exchange went.
  [[nodiscard]] const absl::Status& store_status() const { return store_status_; }

  // For the ledger's thread. The exchange points into entries, which only begin_round() removes.

  Exchange begin_round(Round round, Instant now);
  void end_round(const Exchange& exchange, absl::Status status, Instant now);

  [[nodiscard]] bool has_urgent() const {
    return !urgent_principals_.empty() || !urgent_counters_.empty();
  }
  [[nodiscard]] bool has_counters() const { return !counters_.empty(); }
  [[nodiscard]] std::size_t entries() const { return principals_.size() + counters_.size(); }

 private:
  void review_principals();
  void review_counters(Instant now, WallTime wall_now);
  void take_answers(const Exchange& exchange, Instant now);

  const Options options_;
  std::mutex mutex_;

  std::map<std::string, PrincipalEntry> principals_;
  std::map<std::pair<std::string, Duration>, CounterEntry> counters_;
  std::vector<PrincipalEntry*> urgent_principals_;
  std::vector<CounterEntry*> urgent_counters_;
  std::vector<const Slots::Ticket*> sleepers_;

  std::uint64_t round_ = 0;
  Instant round_began_;
  // In the order of the exchange's updates.
  std::vector<PrincipalEntry*> round_principals_;
  std::vector<CounterEntry*> round_counters_;
  absl::Status store_status_;
};

}  // namespace pgtether
