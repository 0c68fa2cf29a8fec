#include "proxy/mcp/writes/receipts.h"

#include <utility>

namespace pgtether::mcp::writes {

Receipts::Receipts(net::Worker& worker)
    : loop_(worker.loop()), store_(ReceiptStore::at(worker.runtime()->config().state)) {}

Async<absl::StatusOr<std::string>> Receipts::get(std::string key) {
  return background_.run(loop_, [this, key = std::move(key)]() -> absl::StatusOr<std::string> {
    if (!store_.ok()) return store_.status();
    return (*store_)->get(key);
  });
}

Async<absl::StatusOr<bool>> Receipts::replace(std::string key, std::string expected,
                                              std::string next) {
  return background_.run(loop_,
                         [this, key = std::move(key), expected = std::move(expected),
                          next = std::move(next)]() -> absl::StatusOr<bool> {
                           if (!store_.ok()) return store_.status();
                           return (*store_)->replace(key, expected, next, kReceiptLifetime);
                         });
}

}  // namespace pgtether::mcp::writes
