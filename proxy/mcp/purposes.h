#pragma once

#include "rules/policy.h"

// How a principal's policy is fitted to what a tool does. These are net::Visitor::adapt_policy.
namespace pgtether::mcp::purpose {

// The caller's own statements.
void read(Policy& policy);
void async_read(Policy& policy);
void export_rows(Policy& policy);
void write(Policy& policy);
// An approved operation.
void approved(Policy& policy);
// The adapter's own SQL over the catalogs.
void catalog(Policy& policy);

}  // namespace pgtether::mcp::purpose
