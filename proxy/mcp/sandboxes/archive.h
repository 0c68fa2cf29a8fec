#pragma once

#include <string>
#include <vector>

#include "config/sandboxes.h"
#include "proxy/mcp/sandboxes/program.h"

namespace pgtether::mcp::sandboxes {

// What to dump, and as whom.
struct Source {
  Profile profile;
  // The principal's role and settings, which the dump has as its sessions do.
  Settings pinned;
  Limit<Duration> lock_timeout;
  bool with_data = false;
  // Patterns as pg_dump reads them.
  std::vector<std::string> excluded_tables;
};

// What pg_dump makes of a source.
class Archive {
 public:
  Archive(const Sandboxes& settings, int target_version, const Source& source,
          const Patience& patience);

  [[nodiscard]] Bytes size() const { return file_.size(); }
  // Restores all but the extensions, the `existing_schemas`, and what refers to roles or needs a
  // superuser.
  void restore(const Profile& into, const std::vector<std::string>& existing_schemas) const;

 private:
  const Patience& patience_;
  // Empty, or ends in a slash.
  std::string folder_;
  ScratchFile file_;
};

}  // namespace pgtether::mcp::sandboxes
