#pragma once

#include "protocol/diagnostic.h"
#include "rules/policy.h"
#include "rules/violation.h"

// What a client is told when an operator steps in.
namespace pgtether::session {

inline Violation paused() {
  return {Code::kPaused,
          "pgtether: an operator has paused this principal, so only COMMIT and ROLLBACK run; stop, "
          "and ask the user to resume it"};
}

inline Violation statement_killed() {
  return {Code::kQueryCanceled,
          "pgtether: an operator canceled this statement; ask the user before running it again"};
}

inline protocol::Diagnostic session_killed() {
  return protocol::Diagnostic::fatal(
      "57P01", "pgtether: an operator ended this session; ask the user before connecting again");
}

// A pause holds in observe mode too.
inline bool is_enforced(const Violation& violation, const Policy& policy) {
  return policy.enforced() || violation.code == Code::kPaused;
}

}  // namespace pgtether::session
