#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/config.h"

namespace pgtether {

// One throwaway database, as its creator reaches it.
struct Sandbox {
  // Of the database, of its role, and of the profile that they make.
  std::string name;
  std::string password;
  // The profile that it is a copy of, and clearance_of() its creator there at the time.
  std::string source;
  std::string clearance;
};

struct Sandboxes {
  // Its credentials create and drop the databases and their roles.
  Profile target;
  Duration ttl = std::chrono::hours(1);
  Bytes max_size = megabytes(1024);
  Duration command_timeout = std::chrono::minutes(5);
  // The folder of pg_dump and pg_restore. Empty, they are looked for.
  std::string programs;
  // Patterns for the extensions that are installed with the target's credentials.
  std::vector<std::string> extensions;

  // Set only by enter_sandbox(), along with the settings of the configuration that it was given.
  std::optional<Sandbox> entered;
  std::shared_ptr<const Sandboxes> outside;
};

bool may_have_sandboxes(const Config& config, const Policy& policy);

// A digest of all in the configuration that decides what the principal sees in `source`.
std::string clearance_of(const Principal& principal, const Profile& source);

Profile profile_of(const Sandboxes& sandboxes, const Sandbox& sandbox);

// A configuration whose only profile is the sandbox, and whose only principal is `creator`, at
// `schema` access. Nothing if the creator would no longer see the same in the source.
std::optional<Config> enter_sandbox(const Config& outside, std::string_view creator,
                                    const Sandbox& sandbox);

}  // namespace pgtether
