#pragma once

#include <memory>
#include <string_view>

#include "config/sandboxes.h"
#include "proxy/net/grant.h"

namespace pgtether::net {

// A runtime for enter_sandbox(). Null if `creator` may not work there.
std::shared_ptr<Runtime> sandbox_runtime(const Runtime& outside, std::string_view creator,
                                         const Sandbox& sandbox);

// The runtime that now decides on the visitor of `grant`. That is `in_force`, unless the grant is
// for a sandbox that `in_force` still allows.
std::shared_ptr<Runtime> runtime_for(const Grant& grant, const std::shared_ptr<Runtime>& in_force);

}  // namespace pgtether::net
