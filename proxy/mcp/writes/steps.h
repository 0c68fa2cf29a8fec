#pragma once

#include <cstddef>
#include <string>
#include <variant>
#include <vector>

#include "proxy/mcp/statement.h"
#include "proxy/session/script_dialect.h"

namespace pgtether::mcp::writes {

inline constexpr std::size_t kMaxStatements = 100;

// One statement of a write, ready to be sent by itself.
struct Step {
  [[nodiscard]] Statement make_statement() const;

  std::string sql;
  // They point into the call's parameters, because many steps may use one large value.
  std::vector<const Json*> parameters;
  // Of the statement within the caller's text.
  std::size_t position = 0;
};

// Gives each statement of `script` the parameters that it uses. Refuses what would end or leave the
// one transaction that they are to share. All else is the session's to judge. `script.parameters`
// must outlive the steps.
std::variant<std::vector<Step>, Error> make_steps(const Statement& script,
                                                  const session::ScriptDialect& dialect,
                                                  const Policy& policy);

}  // namespace pgtether::mcp::writes
