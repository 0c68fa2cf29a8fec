#include "proxy/session/writes/effect_probe.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "proxy/session/gate.h"
#include "rules/execution_plan.h"

namespace pgtether::session {
namespace {

namespace frontend = protocol::frontend;
using frontend::Target;
using BaselineStatus = CounterBaseline::Status;

constexpr std::string_view kEffectPortalName = "pgtether effects";
constexpr auto kEffectStatementNames =
    std::to_array<std::string_view>({"pgtether effects", "pgtether effects of a read"});

bool can_flush_counters(const SessionState& state) {
  return state.setup.parameters.get_major_version() >= 15;
}

// The statement can list, drop or replace prepared statements.
bool affects_prepared_statements(const Execution& execution) {
  const sql::Statement& statement_info = execution.statement_info;
  return statement_info.kind == sql::Kind::kDeallocate ||
         statement_info.kind == sql::Kind::kDiscardAll ||
         statement_info.routine == sql::Routine::kDoBlock ||
         statement_info.routine == sql::Routine::kProcedure ||
         execution.text.find("pg_prepared_statement") != std::string_view::npos;
}

}  // namespace

EffectProbe::EffectProbe(SessionState& state, std::function<void()> on_measurement)
    : state_(state), on_measurement_(std::move(on_measurement)) {
  baseline_result_.on_complete = [this] {
    update_counters(std::exchange(baseline_result_.rows, {}),
                    state_.setup.counter_baseline.counters);
  };
  effect_result_.on_complete = [this] { accept_measurement(); };
}

void EffectProbe::send_baseline_query() {
  CounterBaseline& baseline = state_.setup.counter_baseline;
  const BaselineStatus status = std::exchange(baseline.status, BaselineStatus::kCurrent);
  const Request request = make_internal_request(Origin::kInternal, &baseline_result_);
  if (status == BaselineStatus::kUnknown) {
    baseline.counters.clear();
    state_.upstream.send_internal({get_all_counters_sql()}, request);
  } else if ((status == BaselineStatus::kStale || has_reset_counters_) &&
             !baseline.counters.empty()) {
    const std::string argument = frontend::text_argument(
        fmt::format("{{{}}}", fmt::join(std::views::keys(baseline.counters), ",")));
    state_.upstream.send_internal({.sql = get_listed_counters_sql(), .arguments = argument},
                                  request);
  }
}

void EffectProbe::send_bind(const Execution& execution) {
  Upstream& upstream = state_.upstream;
  const Request request = make_internal_request();
  const bool only_if_written = execution.statement_info.may_write == sql::MayWrite::kIndirectly;
  const std::string_view name = kEffectStatementNames.at(only_if_written ? 1 : 0);

  if (!std::exchange(is_prepared_.at(only_if_written ? 1 : 0), true)) {
    may_have_statements_ = true;
    upstream.send(encode(frontend::Close{Target::kStatement, name}), request);
    upstream.send(
        encode(frontend::Parse{name, get_effect_sql(only_if_written, can_flush_counters(state_))}),
        request);
  }
  upstream.send(encode(frontend::Close{Target::kPortal, kEffectPortalName}), request);
  upstream.send(encode(frontend::Bind{kEffectPortalName, name}), request);
  ++pending_count_;
  // The portal keeps its plan.
  if (affects_prepared_statements(execution)) close_statements();
}

void EffectProbe::send_execute() {
  Request result = make_internal_request(Origin::kInternal, &effect_result_);
  result.expect = Expect::kResult;
  state_.upstream.send(encode(frontend::Execute{kEffectPortalName}), std::move(result));
  state_.upstream.send(encode(frontend::Close{Target::kPortal, kEffectPortalName}),
                       make_internal_request());
}

void EffectProbe::note_unmeasured_statement(const Execution& execution) {
  if (affects_prepared_statements(execution)) close_statements();
  const sql::Statement& statement_info = execution.statement_info;
  if (statement_info.may_write != sql::MayWrite::kNo &&
      statement_info.kind != sql::Kind::kSetConstraints) {
    state_.setup.counter_baseline.status = BaselineStatus::kUnknown;
  }
}

void EffectProbe::note_statement_closed(std::string_view name) {
  if (std::ranges::count(kEffectStatementNames, name) > 0) is_prepared_ = {};
}

void EffectProbe::on_server_error() {
  baseline_result_.rows.clear();
  effect_result_.rows.clear();
  if (std::exchange(pending_count_, 0) == 0) return;
  // The failed statement's locks are gone, so the tables that it wrote to cannot be found.
  state_.setup.counter_baseline.status = BaselineStatus::kUnknown;
  // The server may have skipped a Parse or a Close, and a function may have run DEALLOCATE.
  is_prepared_ = {};
  may_have_statements_ = true;
}

void EffectProbe::on_transaction_end() {
  CounterBaseline& baseline = state_.setup.counter_baseline;
  baseline.status = std::max(baseline.status, BaselineStatus::kStale);
  latest_ = {};
  has_reset_counters_ = false;
}

void EffectProbe::on_idle() {
  if (std::exchange(is_flush_requested_, false)) state_.setup.counter_baseline = {};
}

void EffectProbe::close_statements() {
  is_prepared_ = {};
  if (!std::exchange(may_have_statements_, false)) return;
  for (const std::string_view name : kEffectStatementNames) {
    state_.upstream.send(encode(frontend::Close{Target::kStatement, name}),
                         make_internal_request());
  }
}

void EffectProbe::accept_measurement() {
  --pending_count_;
  Measurement measurement = parse_measurement(std::exchange(effect_result_.rows, {}));
  is_flush_requested_ |= measurement.has_rows && can_flush_counters(state_);
  // A pending trigger or cursor stays pending, even where a later measurement does not show it.
  measurement.may_have_deferred_triggers |= latest_.may_have_deferred_triggers;
  if (!measurement.has_rows) measurement.has_holdable_cursor = latest_.has_holdable_cursor;
  has_reset_counters_ |= std::ranges::any_of(measurement.tables, [](const MeasuredTable& table) {
    return table.change == MeasuredTable::Change::kReplaced ||
           table.change == MeasuredTable::Change::kDropped;
  });
  latest_ = std::move(measurement);
  on_measurement_();
}

bool needs_counter_flush(const SessionState& state) {
  return state.setup.counter_baseline.status == BaselineStatus::kUnknown &&
         !state.upstream.in_transaction() &&
         measures_writes(state.policy(), state.is_database_disposable()) &&
         can_flush_counters(state);
}

Task flush_counters(SessionState& state) {
  const bool was_housekeeping = std::exchange(state.housekeeping, true);
  InternalResult result;
  state.upstream.send_internal({kFlushCountersSql}, make_final_request(Origin::kProbe, &result));
  co_await sync(state);
  state.housekeeping = was_housekeeping;
  if (!result.error && !result.rows.empty()) state.setup.counter_baseline = {};
}

}  // namespace pgtether::session
