#include "rules/sql/calls.h"

#include <fmt/core.h>

#include <algorithm>

#include "rules/sql/functions.h"
#include "rules/sql/settings.h"
#include "rules/sql/words.h"

namespace pgtether::sql {
namespace {

bool is_column(Notation notation) { return notation >= Notation::kColumn; }

bool is_denied(const Policy& policy, std::string_view name, bool use_wildcards) {
  return std::ranges::any_of(policy.deny_functions, [&](const std::string& pattern) {
    return (use_wildcards || !pattern.ends_with('*')) && matches(name, pattern);
  });
}

bool is_allowed(const Policy& policy, std::string_view name) {
  return std::ranges::any_of(policy.allow_functions,
                             [&](const std::string& pattern) { return matches(name, pattern); });
}

void check_guarded(Reading& reading, const GuardedFunction& function) {
  const FunctionGroup& group = *function.group;
  reading.has_effects = true;
  if (group.effect == Effect::kRunsSql) note_change(reading, SettingsChange::kUnknown);
  if (is_allowed(reading.policy, function.name)) return;
  if (group.needs == Access::kUnrestricted) {
    reading.demands.restrict_call(function.name, group.reason);
  } else {
    reading.demands.require_for_call(group.needs, function.name);
  }
}

void read_call(Reading& reading, const Token& function) {
  const Name name = reading.tokens.name_of(function);
  const bool harmless =
      (!reading.policy.deny_functions.empty() && is_syntax(function)) ||
      // Only its form with two arguments runs SQL.
      (name == "ts_rewrite" && TokenStream(reading.tokens).skip_short_list() == 3);
  check_function(reading, name.view(), harmless ? Notation::kUnlikely : Notation::kCall);
  if (name == "set_config") read_set_config(reading);
  if (name == "cursor_to_xml") {
    // It runs some cursor's query, which may call set_config.
    reading.has_effects = true;
    reading.hides_setting_name = true;
    note_change(reading, SettingsChange::kUnknown);
    if (!is_allowed(reading.policy, "cursor_to_xml")) {
      reading.demands.require_for_call(Access::kReadWrite, "cursor_to_xml");
    }
  }
}

}  // namespace

void check_function(Reading& reading, std::string_view name, Notation notation) {
  if (is_denied(reading.policy, name, !is_column(notation))) {
    reading.demands.deny(fmt::format("{}()", name),
                         "is in this policy's deny_functions; ask the user to allow it");
  }
  if (notation == Notation::kUnlikely) return;
  if (name == "setseed") reading.statement.outlasts_discard = true;
  const std::optional<GuardedFunction> function = find_guarded_function(name);
  if (!function) return;
  // "nextval" and "http" are likely names for a column. The server stops the first in a read-only
  // transaction, and the second takes no scalar.
  if (is_column(notation) && (function->group->effect == Effect::kWrites || name == "http")) return;
  check_guarded(reading, *function);
}

QualifiedName read_name(Reading& reading, Notation column) {
  TokenStream& tokens = reading.tokens;
  const QualifiedName result = tokens.take_qualified_name();
  if (tokens.at('(')) {
    read_call(reading, result.name);
  } else if (result.qualified() &&
             (column == Notation::kColumn || !reading.policy.deny_functions.empty())) {
    check_function(reading, tokens.name_of(result.name).view(), column);
  }
  return result;
}

void read_field(Reading& reading) {
  TokenStream& tokens = reading.tokens;
  tokens.take();
  if (!tokens.current().is_name()) return;
  check_function(reading, tokens.name_of(tokens.take()).view(), Notation::kField);
}

void check_columns_as_calls(Reading& reading, TokenStream start) {
  while (!start.done() && start.offset() < reading.tokens.offset()) {
    const QualifiedName name = start.take_qualified_name();
    if (name.qualified()) {
      check_function(reading, start.name_of(name.name).view(), Notation::kColumn);
    } else if (!name.name.is_name()) {
      start.take();
    }
  }
}

bool read_past_token(Reading& reading) {
  TokenStream& tokens = reading.tokens;
  if (tokens.at('.')) {
    read_field(reading);
    return true;
  }
  if (!tokens.current().is_name()) {
    tokens.take();
    return false;
  }
  if (tokens.accept("references")) {
    tokens.take_qualified_name();
    return false;
  }
  const QualifiedName name = read_name(reading, Notation::kColumn);
  return tokens.at('(') && !is_syntax(name.name);
}

bool read_calls(Reading& reading) {
  bool found = false;
  while (!reading.tokens.done()) found = read_past_token(reading) || found;
  return found;
}

}  // namespace pgtether::sql
