#pragma once

#include <cstdint>

#include "proxy/mcp/operation.h"
#include "proxy/mcp/writes/changes.h"

// What run_write answers with.
namespace pgtether::mcp::writes {

// It holds no SQL, no parameters and no row data.
Json receipt_for(const Operation& operation, std::uint64_t transaction_id, const Changes& changes);

// `outcome` has the names and types of the returned rows' columns.
Envelope rehearsed(const Changes& changes, const Outcome& outcome);
Envelope committed(const Json& receipt, const Changes& changes, const Outcome& outcome);
Envelope replayed(const Json& receipt);

}  // namespace pgtether::mcp::writes
