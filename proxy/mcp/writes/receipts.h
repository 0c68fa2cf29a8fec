#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "proxy/net/background.h"
#include "proxy/net/worker.h"
#include "proxy/state/receipt_store.h"

namespace pgtether::mcp::writes {

using net::Async;

inline constexpr Duration kReceiptLifetime = std::chrono::days(7);

// The receipt store, as an event loop may use it.
class Receipts {
 public:
  // Like the ledger, it stays with the `state` that the process started with.
  explicit Receipts(net::Worker& worker);

  net::Loop& loop() { return loop_; }

  Async<absl::StatusOr<std::string>> get(std::string key);
  // If the caller is abandoned, this happens all the same.
  Async<absl::StatusOr<bool>> replace(std::string key, std::string expected, std::string next);

 private:
  net::Loop& loop_;
  absl::StatusOr<std::unique_ptr<ReceiptStore>> store_;
  // Last, so that its work has ended before the store goes.
  net::Background background_;
};

}  // namespace pgtether::mcp::writes
