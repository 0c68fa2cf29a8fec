#include "rules/sql/settings.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <utility>

#include "rules/cost_constants.h"
#include "rules/sql/ascii.h"

namespace pgtether::sql {
namespace {

constexpr std::string_view kAccessMode = "transaction_read_only";
constexpr std::string_view kDefaultAccessMode = "default_transaction_read_only";
// Far longer than any real name; it bounds what a dotted one can make us hold.
constexpr std::size_t kMaxNameBytes = 1024;

enum class Value : std::uint8_t { kDefault, kTrue, kOther };

struct Assignment {
  std::string name;  // in lower case, as the server compares them
  Value value = Value::kOther;
};

struct Spelling {
  std::string_view words;
  std::string_view setting;
};

constexpr auto kPhrases = std::to_array<Spelling>({
    {"session authorization", "session_authorization"},
    {"time zone", "timezone"},
    {"xml option", "xmloption"},
    {"transaction isolation level", "transaction_isolation"},
});

constexpr auto kOldNames = std::to_array<Spelling>({
    {"sort_mem", "work_mem"},
    {"vacuum_mem", "maintenance_work_mem"},
});

bool is_managed(std::string_view name) {
  return name == "statement_timeout" || name == "lock_timeout" ||
         name == "idle_in_transaction_session_timeout" ||
         name == "client_connection_check_interval" || name == kDefaultAccessMode;
}

bool is_pinned(const Policy& policy, std::string_view name) {
  const auto listed = [&](std::string_view setting) {
    return std::ranges::find(policy.pinned_settings, setting) != policy.pinned_settings.end();
  };
  // A new session user also resets the role.
  return listed(name) || (name == "session_authorization" && listed("role"));
}

std::string canonical(std::string name) {
  std::ranges::transform(name, name.begin(), to_lower);
  const auto* old = std::ranges::find(kOldNames, name, &Spelling::words);
  return old == kOldNames.end() ? name : std::string(old->setting);
}

bool is_true(const Token& token) {
  const std::string_view text = plain_string(token).value_or(token.text);
  return spells(text, "on") || spells(text, "true") || spells(text, "yes") || text == "1";
}

// Whether the word in view starts the name of a setting, whatever else it could mean.
bool at_setting_name(const TokenStream& tokens) {
  return tokens.following().is_any('.', '=', "to", "from");
}

std::string take_setting_name(TokenStream& tokens) {
  for (const Spelling& phrase : kPhrases) {
    if (tokens.accept(phrase.words)) return std::string(phrase.setting);
  }
  if (tokens.at("names") && !at_setting_name(tokens)) {
    tokens.take();
    return "client_encoding";
  }
  if (tokens.at("schema") && tokens.following().kind == TokenKind::kString) {
    tokens.take();
    return "search_path";
  }
  std::string name(tokens.name_of(tokens.take()).view());
  while (name.size() < kMaxNameBytes && tokens.accept('.')) {
    name.append(".").append(tokens.name_of(tokens.take()).view());
  }
  return canonical(std::move(name));
}

Assignment take_assignment(TokenStream& tokens) {
  Assignment assignment{.name = take_setting_name(tokens)};
  const bool generic = tokens.accept_any('=', "to");
  if (tokens.at("default") || (!generic && assignment.name == "timezone" && tokens.at("local"))) {
    assignment.value = Value::kDefault;
  } else if (is_true(tokens.current())) {
    assignment.value = Value::kTrue;
  }
  return assignment;
}

void check_pinned(Reading& reading, const Assignment& assignment) {
  if (assignment.value == Value::kDefault) return;
  if (is_pinned(reading.policy, assignment.name)) {
    reading.demands.deny("the setting " + assignment.name,
                         "is pinned for this principal, so SQL cannot change it; ask the user");
  } else if (would_move_max_cost(reading.policy, assignment.name)) {
    reading.demands.deny("the setting " + assignment.name,
                         "scales the estimate that max_cost limits, so SQL cannot change it; "
                         "narrow the query, or ask the user");
  }
}

bool leaves_read_only(const Assignment& assignment) {
  return assignment.name == kAccessMode && assignment.value != Value::kTrue;
}

void note_assignment(Reading& reading, const Assignment& assignment, SettingsChange scope) {
  check_pinned(reading, assignment);
  reading.statement.outlasts_discard |=
      assignment.name == "seed" || assignment.name.find('.') != std::string::npos;
  if (assignment.value != Value::kDefault) {
    if (is_managed(assignment.name)) note_change(reading, scope);
    return;
  }
  const bool resets_role = assignment.name == "role" || assignment.name == "session_authorization";
  if (is_managed(assignment.name) || is_pinned(reading.policy, assignment.name) ||
      (resets_role && !reading.policy.pinned_settings.empty())) {
    note_change(reading, SettingsChange::kReset);
  }
}

void read_session_characteristics(Reading& reading, SettingsChange scope) {
  TokenStream& tokens = reading.tokens;
  while (!tokens.done()) {
    if (tokens.accept_any("read only", "read write")) {
      note_assignment(reading, {std::string(kDefaultAccessMode)}, scope);
    } else if (tokens.accept("isolation level")) {
      note_assignment(reading, {"default_transaction_isolation"}, scope);
    } else {
      tokens.take();
    }
  }
}

// Consumes an argument that is a single token, and the comma after it.
std::optional<Token> take_lone_argument(TokenStream& tokens) {
  const Token argument = tokens.take();
  if (tokens.accept(':') && !(tokens.accept(':') && tokens.accept("text"))) return std::nullopt;
  return tokens.accept(',') ? std::optional(argument) : std::nullopt;
}

// Of set_config(name, 'value', …), where the name is a column, a parameter or some such.
bool has_literal_value(TokenStream arguments) {
  arguments.take();
  if (!take_lone_argument(arguments)) return false;
  return take_lone_argument(arguments).value_or(Token{}).kind == TokenKind::kString;
}

}  // namespace

void read_set(Reading& reading) {
  TokenStream& tokens = reading.tokens;
  SettingsChange scope = SettingsChange::kSession;
  if (!at_setting_name(tokens) && !tokens.at("session authorization") &&
      !tokens.at("session characteristics as")) {
    if (tokens.at("local")) scope = SettingsChange::kLocal;
    tokens.accept_any("local", "session");
  }
  if (tokens.accept("session characteristics as")) {
    read_session_characteristics(reading, scope);
  } else if (tokens.at("transaction") && !at_setting_name(tokens)) {
    read_transaction_modes(reading, "SET TRANSACTION");
  } else {
    const Assignment assignment = take_assignment(tokens);
    if (leaves_read_only(assignment))
      reading.demands.require(Access::kReadWrite, "SET", kAccessMode);
    note_assignment(reading, assignment, scope);
  }
}

void read_reset(Reading& reading) {
  if (reading.tokens.accept("all")) {
    note_change(reading, SettingsChange::kReset);
    return;
  }
  const Assignment assignment{take_setting_name(reading.tokens), Value::kDefault};
  if (leaves_read_only(assignment))
    reading.demands.require(Access::kReadWrite, "RESET", kAccessMode);
  note_assignment(reading, assignment, SettingsChange::kReset);
}

void read_transaction_modes(Reading& reading, std::string_view command) {
  if (reading.tokens.skip_past("read write")) {
    reading.demands.require(Access::kReadWrite, command, "READ WRITE");
  }
}

void read_set_config(Reading& reading) {
  reading.sets_config = true;
  reading.has_effects = true;
  TokenStream arguments = reading.tokens;
  arguments.take();
  const auto name = plain_string(take_lone_argument(arguments).value_or(Token{}));
  if (!name || name->size() > kMaxNameBytes) {
    reading.hides_setting_name = true;
    if (!has_literal_value(reading.tokens)) reading.may_reset_access_mode = true;
    note_opaque_change(reading, "set_config() with a name that is not a plain literal");
    return;
  }
  const std::optional<Token> value = take_lone_argument(arguments);
  const bool sets_true = value && value->kind == TokenKind::kString && is_true(*value);
  const Assignment assignment{canonical(std::string(*name)),
                              sets_true ? Value::kTrue : Value::kOther};
  if (leaves_read_only(assignment)) {
    reading.demands.require_for_call(Access::kReadWrite,
                                     "changing transaction_read_only with set_config");
  }
  const bool local = value && is_true(arguments.take()) && arguments.at(')');
  note_assignment(reading, assignment, local ? SettingsChange::kLocal : SettingsChange::kSession);
}

void read_routine_setting(Reading& reading) {
  TokenStream clause = reading.tokens;
  check_pinned(reading, take_assignment(clause));
  reading.statement.outlasts_discard = true;
}

void note_opaque_change(Reading& reading, std::string_view command) {
  note_change(reading, SettingsChange::kUnknown);
  if (reading.policy.pinned_settings.empty()) return;
  reading.demands.deny(command,
                       "could change a setting that is pinned for this principal, so it is not "
                       "allowed; use plain statements, or ask the user");
}

void note_change(Reading& reading, SettingsChange change) {
  reading.statement.outlasts_discard |= change == SettingsChange::kUnknown;
  reading.statement.settings = combine(reading.statement.settings, change);
}

SettingsChange combine(SettingsChange a, SettingsChange b) {
  if (a == SettingsChange::kNone || a == b) return b;
  return b == SettingsChange::kNone ? a : SettingsChange::kUnknown;
}

}  // namespace pgtether::sql
