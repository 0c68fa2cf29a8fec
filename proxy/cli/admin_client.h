#pragma once

#include <functional>
#include <string>

#include "proxy/cli/commands.h"

namespace pgtether::cli {

// Sends an admin action to the proxy at the configuration's `http` address, and prints what `show`
// makes of the answer. Without a body it is a GET. Returns the exit status.
int call_proxy(const Request& request, const std::string& action, const std::string& body,
               const std::function<std::string(const std::string&)>& show);

}  // namespace pgtether::cli
