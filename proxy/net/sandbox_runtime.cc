#include "proxy/net/sandbox_runtime.h"

#include <optional>
#include <utility>

namespace pgtether::net {

std::shared_ptr<Runtime> sandbox_runtime(const Runtime& outside, std::string_view creator,
                                         const Sandbox& sandbox) {
  std::optional<Config> inside = enter_sandbox(outside.config(), creator, sandbox);
  return inside ? Runtime::load(*std::move(inside)).value_or(nullptr) : nullptr;
}

std::shared_ptr<Runtime> runtime_for(const Grant& grant, const std::shared_ptr<Runtime>& in_force) {
  const std::shared_ptr<const Sandboxes>& settings = grant.config().sandboxes;
  if (!settings || !settings->entered) return in_force;
  if (settings->outside == in_force->config().sandboxes) return grant.runtime();
  const auto renewed = sandbox_runtime(*in_force, grant.visitor().user, *settings->entered);
  return renewed ? renewed : in_force;
}

}  // namespace pgtether::net
