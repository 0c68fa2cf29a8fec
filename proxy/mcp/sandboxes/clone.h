#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "proxy/mcp/sandboxes/archive.h"
#include "proxy/mcp/sandboxes/record.h"
#include "proxy/mcp/sandboxes/survey.h"

namespace pgtether::mcp::sandboxes {

// All that a clone needs, with no reference to anything that lives on the event loop.
struct Plan {
  std::shared_ptr<const Sandboxes> settings;
  Record record;
  std::uint64_t max_sandboxes = 0;
  std::optional<std::uint64_t> postgres_version;
  Source source;
  // Its extensions are those to install.
  Survey survey;
};

struct Clone {
  Record record;
  int major_version = 0;
  Bytes dump_size;
  bool has_source_locale = true;
};

// If it fails, it has dropped what it made.
Clone make_clone(const Plan& plan, const Patience& patience);

// Drops a sandbox that nobody will hear of. A failure is left for the next sweep.
void discard(const Sandboxes& settings, const std::string& name);

}  // namespace pgtether::mcp::sandboxes
