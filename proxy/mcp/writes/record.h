#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "proxy/mcp/writes/transactions.h"

namespace pgtether::mcp::writes {

// What the store holds under an idempotency key.
struct Record {
  enum class Stage : std::uint8_t {
    // Its statements are running. It will not commit without getting to the next stage.
    kRunning,
    // COMMIT may have been sent. Only the server knows.
    kCommitting,
    kCommitted,
  };

  // Nothing, unless the text is a record of the format that this pgtether writes.
  static std::optional<Record> decode(const std::string& text);
  [[nodiscard]] std::string encode() const;

  Stage stage = Stage::kRunning;
  // Tells one attempt's records from every other's.
  std::string operation_id;
  // A digest of the SQL and its parameters.
  std::string input;
  History history;
  std::uint64_t transaction_id = 0;
  // Null while it is running.
  Json receipt;
};

}  // namespace pgtether::mcp::writes
