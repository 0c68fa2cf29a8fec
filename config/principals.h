#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/config.h"
#include "rules/name_patterns.h"
#include "rules/writes/database_scope.h"

namespace pgtether {

// The principal that `--secret` and `exec` make.
inline constexpr std::string_view kAgent = "agent";

// Who a client is. A principal with a secret is found by its name, subject to its match; then
// comes the first principal without a secret whose match fits. Null if there is none. A client on
// a Unix socket has no address. Checking the secret and the expiry is left to the caller.
const Principal* find_principal(const Config& config, std::string_view user,
                                std::string_view database, const std::optional<IpAddress>& address);

// Where a client goes, among the profiles that `principal` may use (all, if it is null). The only
// profile serves every request. Of several, it is the one named `database`, or else the first that
// names that database, or else the first with a pattern for it, or else, for one of the policy's
// disposable_databases, the first. Null if there is none.
const Profile* find_profile(const Config& config, const Principal* principal,
                            std::string_view database);

// The database that the profile's credentials open for a client that asks for `requested`, if they
// may. The profile's own name stands for its database.
std::optional<std::string> reachable_database(const Profile& profile, const Policy& policy,
                                              std::string_view requested);

// The databases of `profile` that `principal`, which may be null, can connect to.
DatabaseScope get_database_scope(const Config& config, const Principal* principal,
                                 const Profile& profile);

// Its role and settings as one text, to take a digest of.
std::string pins_of(const Principal& principal);

// Gives the principal `policy`, with the principal's role and settings pinned.
void assign_policy(Principal& principal, const Policy& policy);

}  // namespace pgtether
