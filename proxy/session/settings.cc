#include "proxy/session/settings.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include <cstdint>
#include <utility>

#include "proxy/session/gate.h"
#include "proxy/session/internal_query.h"
#include "rules/cost_constants.h"

namespace pgtether::session {
namespace {

using sql::SettingsChange;
using Cause = ManagedSettings::Cause;

// An expression for UTF-8 text that reads the same under every encoding and quoting rule.
std::string text_expression(const std::string& text) {
  return fmt::format("pg_catalog.convert_from(pg_catalog.decode('{}', 'hex'), 'UTF8')",
                     absl::BytesToHexString(text));
}

// SHOW and SET, because a SELECT would take the transaction's snapshot and so forbid a later
// SET TRANSACTION.
void show_managed(SessionState& state, const Request& request) {
  for (const std::string_view name : state.setup.managed.names()) {
    state.upstream.send_internal({fmt::format("SHOW {}", name)}, request);
  }
}

std::string_view get_value(const InternalRows& rows, std::size_t index) {
  return index < rows.size() && !rows[index].empty() ? rows[index].front() : std::string_view();
}

// `shown` starts with the rows of show_managed().
ManagedSettings::Values find_corrections(const SessionState& state, const InternalRows& shown,
                                         Cause cause) {
  ManagedSettings::Values values;
  std::size_t index = 0;
  for (const std::string_view name : state.setup.managed.names()) {
    if (auto correct = state.setup.managed.correct(name, get_value(shown, index++), cause)) {
      values.emplace_back(name, std::move(*correct));
    }
  }
  return values;
}

void set_managed(SessionState& state, const ManagedSettings::Values& values, bool local,
                 const Request& request) {
  for (const auto& [name, value] : values) {
    state.upstream.send_internal(
        {fmt::format("SET {}{} = '{}'", local ? "LOCAL " : "", name, value)}, request);
    // This transaction may have begun while the default was off.
    if (name == ManagedSettings::kReadOnly && value == "on") {
      state.upstream.send_internal({"SET transaction_read_only = on"}, request);
    }
  }
}

bool holds_cost_constants(const SessionState& state) {
  return state.policy().max_cost && state.policy().enforced();
}

// Puts back what a session may not change at all.
void restore_fixed(SessionState& state, const Request& request) {
  if (holds_cost_constants(state)) {
    for (const std::string_view name : kCostConstants) {
      state.upstream.send_internal({fmt::format("RESET {}", name)}, request);
    }
  }
  set_pinned(state, request);
}

// The server tidies a value as it sets it, so the comparison is with what a local set_config gives.
void compare_pinned(SessionState& state, const Request& request) {
  for (const auto& [name, value] : state.setup.pinned) {
    const std::string sql = fmt::format(
        "SELECT pg_catalog.current_setting({0}, true) OPERATOR(pg_catalog.=) "
        "pg_catalog.set_config({0}, {1}, true)",
        text_expression(name), text_expression(value));
    state.upstream.send_internal({sql}, request);
  }
}

// Ends the batch, and the session too if the proxy's own SQL failed.
Task finish_housekeeping(SessionState& state, const InternalResult& result) {
  co_await sync(state);
  if (!result.error) co_return;
  state.end(Diagnostic::fatal(
      result.error->sqlstate(),
      fmt::format("pgtether: cannot keep its settings in force: {}", result.error->message())));
}

std::optional<std::string> find_dropped_setting(const SessionState& state,
                                                const InternalRows& rows) {
  const ManagedSettings::Values wrong = find_corrections(state, rows, Cause::kRefresh);
  if (!wrong.empty()) return wrong.front().first;
  std::size_t index = state.setup.managed.names().size();
  for (const auto& setting : state.setup.pinned) {
    if (get_value(rows, index++) != "t") return setting.first;
  }
  return std::nullopt;
}

Task verify_injection(SessionState& state) {
  InternalResult result;
  const Request request = make_final_request(Origin::kProbe, &result);
  show_managed(state, request);
  compare_pinned(state, request);
  co_await finish_housekeeping(state, result);
  if (const auto dropped = find_dropped_setting(state, result.rows)) {
    state.end(upstream_lost_settings(fmt::format("dropped the start-up parameter {}", *dropped)));
  }
}

// A server that lacks the setting would refuse it in a start-up packet, too late to try again.
Task try_connection_check(SessionState& state) {
  InternalResult result;
  const std::string sql = fmt::format("SET {} = {}", ManagedSettings::kConnectionCheck,
                                      ManagedSettings::kConnectionCheckValue);
  state.upstream.send_internal({sql}, make_final_request(Origin::kProbe, &result));
  co_await sync(state);
  const auto& error = result.error;
  const bool unsupported = error && (error->sqlstate() == "42704" || error->sqlstate() == "22023");
  if (!error) state.setup.managed.add_connection_check();
  if (!error || unsupported) state.observer.on_connection_check_tried(!error);
}

Task query_backend_pid(SessionState& state) {
  InternalResult result;
  state.upstream.send_internal({"SELECT pg_catalog.pg_backend_pid()"},
                               make_final_request(Origin::kProbe, &result));
  co_await finish_housekeeping(state, result);
  state.setup.parameters.backend_pid =
      parse_number<std::uint32_t>(get_single_value(result.rows)).value_or(0);
}

}  // namespace

Diagnostic upstream_lost_settings(std::string_view how) {
  return Diagnostic::fatal(
      "08004", fmt::format("pgtether: the upstream {}, so the budgets would not hold; point "
                           "pgtether at PostgreSQL itself, or set upstream_pooling: session if "
                           "the upstream is a pooler in session mode",
                           how));
}

void set_pinned(SessionState& state, const Request& request) {
  for (const auto& [name, value] : state.setup.pinned) {
    const std::string sql = fmt::format("SELECT pg_catalog.set_config({}, {}, false)",
                                        text_expression(name), text_expression(value));
    state.upstream.send_internal({sql}, request);
  }
}

Task establish_settings(SessionState& state) {
  if (state.setup.injection == Injection::kAtStartup) co_await verify_injection(state);
  if (state.setup.injection == Injection::kBySet) {
    co_await refresh_settings(state);
    if (!state.ended) co_await query_backend_pid(state);
  }
  if (state.setup.try_connection_check && !state.ended) co_await try_connection_check(state);
}

bool needs_settings_check(const SessionState& state, SettingsChange change) {
  if (change == SettingsChange::kNone) return false;
  if (change == SettingsChange::kUnknown && holds_cost_constants(state)) return true;
  if (!state.setup.pinned.empty() && change != SettingsChange::kSession &&
      change != SettingsChange::kLocal) {
    return true;
  }
  if (change == SettingsChange::kReset) return !state.setup.managed.survive_reset();
  return !state.setup.managed.names().empty();
}

AsyncStep restore_settings(SessionState& state, SettingsChange change) {
  const bool reset = change == SettingsChange::kReset;
  InternalResult shown;
  show_managed(state, make_internal_request(Origin::kInternal, &shown));
  CO_RETURN_IF_FAILED(wait_until_idle(state));

  const ManagedSettings::Values values =
      find_corrections(state, shown.rows, reset ? Cause::kRefresh : Cause::kClientSetIt);
  set_managed(state, values, change == SettingsChange::kLocal, make_internal_request());
  if (reset || change == SettingsChange::kUnknown) restore_fixed(state, make_internal_request());
  CO_RETURN_IF_FAILED(wait_until_idle(state));
  if (reset) co_return StepResult::kOk;

  state.deliver_held_row();
  for (const auto& [name, value] : values) {
    const std::string message =
        name == ManagedSettings::kReadOnly
            ? "pgtether: this session stays read-only; ask the user for access level read-write"
            : fmt::format("pgtether: {} is held at {} by the policy; it can only be lowered", name,
                          value);
    state.to_client.append(Diagnostic::notice(message).as_notice());
  }
  co_return StepResult::kOk;
}

bool settings_need_refresh(const SessionState& state) {
  if (state.upstream.in_transaction()) return false;
  // The server reports this one, so a change shows even when it was hidden in a function.
  const bool lost_read_only = state.policy().enforced() &&
                              state.policy().access == Access::kReadOnly &&
                              !state.setup.parameters.read_only_by_default() &&
                              state.setup.parameters.get(ManagedSettings::kReadOnly) == "off";
  return state.settings_in_doubt || lost_read_only;
}

Task refresh_settings(SessionState& state) {
  const bool was_housekeeping = std::exchange(state.housekeeping, true);
  state.settings_in_doubt = false;
  state.deadlines.statement.restart(state.now);

  InternalResult result;
  const Request request = make_final_request(Origin::kProbe, &result);
  show_managed(state, request);
  co_await finish_housekeeping(state, result);
  if (state.ended) co_return;
  set_managed(state, find_corrections(state, result.rows, Cause::kRefresh), false, request);
  restore_fixed(state, request);
  co_await finish_housekeeping(state, result);
  state.housekeeping = was_housekeeping;
}

}  // namespace pgtether::session
