#include "proxy/mcp/sandboxes/errand.h"

#include <fmt/format.h>

namespace pgtether::mcp::sandboxes {

Error blame(Side side, Error error) {
  const std::string_view name = side == Side::kSource ? "source" : "target";
  error.message = fmt::format("{}: {}", name, error.message);
  error.details["side"] = name;
  if (side == Side::kTarget &&
      (error.is(Fault::kPostgresAuthFailed) || error.is(Fault::kPostgresConnectionFailed) ||
       error.is(Fault::kPermissionDenied))) {
    // doctor cannot look at that profile.
    error.handles.clear();
    error.hint =
        "Ask the user to check the profile that `sandboxes` names. Its role needs CREATEDB and "
        "CREATEROLE, and its server must let the roles sandbox_* log in with a password.";
  }
  return error;
}

Error timed_out(Error error) {
  error.details["phase"] = "executing";
  error.details["usable_result"] = false;
  return error;
}

void Patience::check(Side side, std::string_view awaited) const {
  if (abandoned_.stop_requested()) throw Failure(side, Error::of(query_canceled()));
  if (net::now() < deadline_) return;
  Error error = Error::of(
      Fault::kCommandTimeout,
      fmt::format("command_timeout ({}) ran out waiting for {}", to_string(limit_), awaited));
  throw Failure(side, timed_out(std::move(error)));
}

}  // namespace pgtether::mcp::sandboxes
