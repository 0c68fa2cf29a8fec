#include "rules/sql/demands.h"

#include <fmt/core.h>

#include <algorithm>

#include "rules/sql/ascii.h"
#include "rules/sql/token.h"

namespace pgtether::sql {
namespace {

// Messages are ASCII, so that they are valid in every client encoding.
std::string printable(std::string_view text) {
  std::string result(text.substr(0, 2 * Name::kMaxBytes));
  std::ranges::replace_if(result, [](char c) { return c < ' ' || c > '~'; }, '?');
  return result;
}

std::string keywords(std::string_view verb, std::string_view object) {
  std::string result = printable(verb);
  if (!object.empty()) result += ' ' + printable(object);
  std::ranges::transform(result, result.begin(), to_upper);
  return result;
}

Violation above_level(Code code, std::string_view subject, Access needed, const Policy& policy) {
  return {.code = code,
          .message = fmt::format("pgtether: {} needs access level {}, but this session is {}{}; "
                                 "ask the user to raise it",
                                 subject, to_string(needed),
                                 policy.access == Access::kSchema ? "at level " : "",
                                 to_string(policy.access))};
}

}  // namespace

void Demands::require(Access level, std::string_view verb, std::string_view object) {
  if (level > command_.level) command_ = {level, verb, object};
}

void Demands::require_for_call(Access level, std::string_view function) {
  if (level > call_.level) call_ = {level, function};
}

void Demands::restrict_call(std::string_view function, std::string_view reason) {
  if (restricted_.name.empty()) restricted_ = {Access::kUnrestricted, function, reason};
}

void Demands::require_unrestricted(std::string_view subject) {
  described_ = {Access::kUnrestricted, subject};
}

void Demands::deny(std::string_view subject, std::string_view explanation) {
  if (!denied()) denial_ = fmt::format("pgtether: {} {}", printable(subject), explanation);
}

Access Demands::level() const {
  return std::max({command_.level, call_.level, restricted_.level, described_.level});
}

bool Demands::only_command_exceeds(Access access) const {
  return !denied() && std::max({call_.level, restricted_.level, described_.level}) <= access;
}

std::optional<Violation> Demands::refusal(const Policy& policy) const {
  if (denied()) return Violation{.code = Code::kStatementDenied, .message = denial_};
  const Access needed = level();
  if (needed <= policy.access) return std::nullopt;
  if (restricted_.level == needed) {
    const std::string subject = fmt::format("{}() {} and", restricted_.name, restricted_.detail);
    return above_level(Code::kStatementDenied, subject, needed, policy);
  }
  const Code code =
      policy.access == Access::kReadOnly ? Code::kReadonlyViolation : Code::kStatementDenied;
  if (described_.level == needed) return above_level(code, described_.name, needed, policy);
  if (command_.level == needed) {
    return above_level(code, keywords(command_.name, command_.detail), needed, policy);
  }
  return above_level(code, fmt::format("{}()", call_.name), needed, policy);
}

}  // namespace pgtether::sql
