#pragma once

#include <string>
#include <utility>
#include <vector>

#include "proxy/mcp/sandboxes/errand.h"
#include "proxy/mcp/statement.h"

namespace pgtether::mcp::sandboxes {

struct Extension {
  std::string name;
  // Empty leaves the choice to the server.
  std::string schema;
};

// What has to be known of a source before it is dumped.
struct Survey {
  int major_version = 0;
  // Options of CREATE DATABASE, and their values.
  Settings locale;
  // Each after those that it needs.
  std::vector<Extension> extensions;
  // Row-level security applies to the caller on some table.
  bool hides_rows = false;
  // What the exclusions match, and its partitions, as patterns for pg_dump.
  std::vector<std::string> excluded_tables;
};

// Opens the connection. This is a statement of the caller's, so whatever would refuse its queries
// refuses its clone.
Async<Result<Survey>> survey_source(Connection& connection,
                                    const std::vector<std::string>& exclusions, Outcome& outcome);

}  // namespace pgtether::mcp::sandboxes
