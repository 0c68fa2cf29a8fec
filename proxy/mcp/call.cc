#include "proxy/mcp/call.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "config/wording.h"

namespace pgtether::mcp {
namespace {

std::uint64_t at_most(std::uint64_t ceiling, std::string_view name, std::uint64_t wanted,
                      std::vector<Warning>& warnings) {
  if (wanted <= ceiling) return wanted;
  warnings.push_back(
      {"limit_lowered", fmt::format("{} was lowered from {} to {}.", name, wanted, ceiling)});
  return ceiling;
}

}  // namespace

// A principal's `match` may name the profile or its database.
std::optional<net::Grant> Identity::grant(const Profile& profile,
                                          void (*adapt_policy)(Policy&)) const {
  for (const std::string& database : {profile.name, profile.database}) {
    net::Grant candidate(runtime, {principal->name, database, address, adapt_policy, operation});
    if (candidate.principal() == principal && !candidate.refusal() &&
        candidate.route()->profile.name == profile.name) {
      return candidate;
    }
  }
  return std::nullopt;
}

std::vector<const Profile*> Identity::profiles() const {
  std::vector<const Profile*> usable;
  for (const Profile& profile : config().profiles) {
    if (grant(profile)) usable.push_back(&profile);
  }
  return usable;
}

std::variant<net::Grant, Error> Call::grant(void (*adapt_policy)(Policy&)) const {
  const std::string_view wanted = text("profile");
  for (const Profile& profile : identity.config().profiles) {
    if (!wanted.empty() && profile.name != wanted) continue;
    if (auto found = identity.grant(profile, adapt_policy)) return *std::move(found);
  }
  if (auto found = service.sandboxes.grant(identity, wanted, adapt_policy)) {
    return *std::move(found);
  }
  // One that the caller may not use looks like one that does not exist.
  std::vector<std::string> names;
  for (const Profile* profile : identity.profiles()) names.push_back(profile->name);
  if (names.empty()) {
    return Error::of(Fault::kPermissionDenied,
                     "this principal has expired, or may use no profile; ask the user");
  }
  Error error = Error::of(Fault::kUnknownProfile,
                          fmt::format("{} is not a profile; {}", config::quote(wanted),
                                      config::suggest(wanted, names)));
  if (names.size() > 1) error.handles.push_back({"list_profiles"});
  return error;
}

std::variant<Order, Error> Call::order(void (*adapt_policy)(Policy&), Statement statement) const {
  auto granted = grant(adapt_policy);
  if (auto* error = std::get_if<Error>(&granted)) return std::move(*error);

  const Policy& policy = identity.policy();
  std::vector<Warning> warnings;
  const std::uint64_t most_bytes =
      at_most(kLargestPage.value, "max_page_bytes", policy.max_page_bytes.value, warnings);
  const auto size = [&](std::string_view name, std::uint64_t usual, std::uint64_t ceiling) {
    const Json& asked = member(arguments, name);
    return asked.is_null() ? std::min(usual, ceiling)
                           : at_most(ceiling, name, asked.get<std::uint64_t>(), warnings);
  };
  const PageSize page{size("page_rows", policy.page_rows, policy.max_page_rows),
                      {size("page_bytes", policy.page_bytes.value, most_bytes)}};
  return Order{.grant = std::get<net::Grant>(std::move(granted)),
               .statement = std::move(statement),
               .page = page,
               .require_complete = flag("require_complete"),
               .is_async = flag("async"),
               .warnings = std::move(warnings)};
}

Async<Envelope> Call::perform(Order order) {
  auto created = service.operations.create(std::move(order));
  if (auto* error = std::get_if<Error>(&created)) co_return Envelope::failure(std::move(*error));
  const Operations::Pointer running = std::get<Operations::Pointer>(created);
  operation = running;
  identity.operation = running->id;
  if (!running->order.is_async) co_await service.operations.run(running);
  co_return service.operations.page(*running, 0);
}

}  // namespace pgtether::mcp
