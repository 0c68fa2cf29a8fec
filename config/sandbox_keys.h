#pragma once

#include <optional>

#include "config/keys.h"
#include "config/sandboxes.h"

namespace pgtether::config {

struct SandboxesDraft : Sandboxes {
  std::optional<Value> profile_name;
};

Keys<SandboxesDraft> sandbox_keys();

// From a profile's name, or a map. That profile moves to the end, so that it is nobody's default.
// Throws Error.
void read_sandboxes(const Value& value, Config& config);

namespace format {

struct ProgramFolder {
  static constexpr std::string_view kSyntax = "FOLDER";
  static std::string read(const Value& value);
  static std::string show(const std::string& folder) { return folder; }
};

}  // namespace format
}  // namespace pgtether::config
