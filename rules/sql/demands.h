#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "rules/policy.h"
#include "rules/sql/statement.h"

namespace pgtether::sql {

// Collects what the parts of a statement ask of the policy, and words the refusal.
// No text that it is given may come from a literal.
class Demands {
 public:
  // The command, named by its keywords, needs `level`.
  void require(Access level, std::string_view verb, std::string_view object = {});
  // A built-in function writes, and so needs `level`.
  void require_for_call(Access level, std::string_view function);
  // A built-in function reaches outside the statement's transaction, which `reason` describes.
  void restrict_call(std::string_view function, std::string_view reason);
  // Only the highest level allows what `subject` describes.
  void require_unrestricted(std::string_view subject);
  // No access level would allow it.
  void deny(std::string_view subject, std::string_view explanation);

  // For what is only planned. Restricted calls stand, since planning can evaluate a function.
  void waive_command() { command_ = described_ = {}; }
  void waive_writing_calls() { call_ = {}; }

  [[nodiscard]] Access level() const;
  // Whether the command itself is all that keeps `access` from allowing the statement.
  [[nodiscard]] bool only_command_exceeds(Access access) const;
  [[nodiscard]] bool denied() const { return !denial_.empty(); }
  [[nodiscard]] std::optional<Violation> refusal(const Policy& policy) const;

 private:
  struct Requirement {
    Access level = Access::kReadOnly;
    std::string_view name;
    std::string_view detail;
  };

  Requirement command_;
  Requirement call_;
  Requirement restricted_;
  Requirement described_;
  std::string denial_;
};

}  // namespace pgtether::sql
