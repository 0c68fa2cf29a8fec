#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "proxy/mcp/spool.h"

namespace pgtether::mcp {

// The values of a row's order keys.
using Watermark = std::vector<std::optional<std::string>>;

// A query in the order of its unique keys. It is read in legs, each a statement within the budgets,
// and this says where one of them starts.
struct Keyset {
  // With a watermark it starts at that row, not after it, so that a second row with the same keys
  // is seen rather than skipped.
  [[nodiscard]] Statement statement() const;
  [[nodiscard]] Json describe(const Watermark& watermark) const;

  std::shared_ptr<const ApprovedOperation> definition;
  Json parameters = Json::array();

  // Of the earlier legs. `last` is empty for the first.
  Watermark last;
  std::uint64_t rows_before = 0;
  std::size_t pages_before = 0;
  std::string operation_id;
};

// Reads one leg into `spool`, and notes the last row of each page. It fails if keys repeat.
Task read_leg(Connections& connections, const net::Grant& grant, const Keyset& keyset, Spool& spool,
              std::vector<Watermark>& watermarks, Outcome& outcome);

}  // namespace pgtether::mcp
