#pragma once

#include <string>

#include "config/config.h"

namespace pgtether::config {

// The profile's password in a .pgpass file, or nothing. Like libpq, which does not export its own
// reader, this passes over a file that others may read.
std::string password_from_file(const std::string& path, const Profile& profile);

}  // namespace pgtether::config
