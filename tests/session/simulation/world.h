#pragma once

#include <cstdint>
#include <string>

#include "tests/session/simulation/referee.h"

// A real Session between a random client and a model of the server, with a fake clock and a fake
// network that cuts, delays and drops. The seed decides everything.
//
//   scenario, vocabulary    the policy, the troubles of this run, and what the client says
//   backend, executor,      the model of the server
//     transaction
//   world                   carries the bytes and drives the session, as proxy/net does
//   oracle                  what the client would have heard from a server with the budgets built
//   in referee                 the other promises: cancels, deadlines, bounds, how a session may
//   end
namespace pgtether::simulation {

// Throws std::runtime_error when a promise is broken. `story` is told what happens, unless null.
void simulate(std::uint64_t seed, Census& census, std::string* story);

}  // namespace pgtether::simulation
