#pragma once

#include <chrono>
#include <cstdint>

#include "rules/units.h"

namespace pgtether {

using WallTime = std::chrono::sys_time<Duration>;

// So much of each thing that a quota can limit.
struct Amounts {
  std::uint64_t statements = 0;
  std::uint64_t rows = 0;
  std::uint64_t bytes = 0;
  std::uint64_t time_us = 0;

  friend bool operator==(const Amounts&, const Amounts&) = default;
  friend Amounts operator+(const Amounts& a, const Amounts& b) {
    return {a.statements + b.statements, a.rows + b.rows, a.bytes + b.bytes, a.time_us + b.time_us};
  }

  [[nodiscard]] bool empty() const { return *this == Amounts{}; }
};

// Usage on its way to the store. The number lets the store tell a repeat from news.
struct Batch {
  std::uint64_t number = 0;
  Amounts amounts;
};

// What one principal or tenant has used in the present window: the store's last total, and all that
// this process has added since. Windows count from the Unix epoch, so processes agree on them.
class QuotaCounter {
 public:
  explicit QuotaCounter(Duration per);

  // Starts afresh if `now` lies in another window.
  void advance(WallTime now);

  void add(const Amounts& amounts) { unsent_ = unsent_ + amounts; }

  // The batch to send. Until it is confirmed, every call gives the same one again.
  const Batch& seal(std::uint64_t number);

  // Takes the store's total for a window, which includes the sealed batch.
  void confirm(WallTime window_end, const Amounts& total);

  [[nodiscard]] Amounts used() const { return stored_ + sealed_.amounts + unsent_; }
  [[nodiscard]] bool all_stored() const { return sealed_.amounts.empty() && unsent_.empty(); }
  [[nodiscard]] Duration per() const { return per_; }
  [[nodiscard]] WallTime window_end() const { return window_end_; }

 private:
  Duration per_;
  WallTime window_end_;
  Amounts stored_;
  Batch sealed_;
  Amounts unsent_;
};

}  // namespace pgtether
