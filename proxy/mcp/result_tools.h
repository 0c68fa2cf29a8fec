#pragma once

#include "proxy/mcp/call.h"

namespace pgtether::mcp {

// The page that the call's `continuation` stands for.
Async<Envelope> get_results(Call& call);

}  // namespace pgtether::mcp
