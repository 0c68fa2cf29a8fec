#include "proxy/session/writes/write_state.h"

#include <algorithm>
#include <utility>

#include "protocol/backend.h"

namespace pgtether::session {

WriteState::WriteState(SessionState& state)
    : probe(state, [this] { on_measurement(); }), account(state), state_(state) {}

void WriteState::on_command_tag(std::string_view tag, bool is_measured) {
  tag_ = read_command_tag(tag, Rows{protocol::backend::rows_in_tag(tag).value_or(0)});
  state_.tracker.note_effect({}, /*is_pending=*/false);
  if (is_measured) return;

  CounterMap no_counters;
  const StatementEffect effect =
      derive_effect({}, std::exchange(tag_, {}), {}, nullptr, no_counters);
  if (auto violation = account.add_charge(effect.charge, ChargeScope::kNewStatement)) {
    state_.raise(*std::move(violation));
  }
}

void WriteState::on_server_error() {
  probe.on_server_error();
  tag_ = {};
  pipelined_count_ = 0;
}

void WriteState::end_transaction(TransactionOutcome outcome) {
  probe.on_transaction_end();
  account.end_transaction(outcome);
  error_substitution = {};
  is_committing = false;
  subtransaction_count_ = 0;
  has_rewritten_table_ = false;
}

StatementEffect WriteState::take_effect(const sql::Statement& statement_info) {
  const OwnershipTest is_own = [this](ObjectId id) { return account.is_own(id); };
  const auto is_rewritten = [&](const MeasuredTable& table) {
    return table.kind == MeasuredTable::Kind::kPermanent &&
           table.change == MeasuredTable::Change::kReplaced && !is_own({table.oid});
  };
  has_rewritten_table_ |=
      !statement_info.is_truncate && std::ranges::any_of(probe.get_tables(), is_rewritten);
  return derive_effect(probe.get_tables(), std::exchange(tag_, {}), statement_info, is_own,
                       state_.setup.counter_baseline.counters);
}

WriteCharge WriteState::take_charge_without_counts() {
  return make_uncounted_charge(take_effect({}), kDroppedInsideStatement);
}

std::optional<Violation> WriteState::check_tracking() const {
  if (probe.tracks_counts()) return std::nullopt;
  return make_unmeasurable_violation(
      "track_counts is off, and the statement was rolled back; ask the user to turn that setting "
      "on");
}

void WriteState::on_measurement() {
  // The statement is about to fail, so take_effect() will not bring the baseline up to date.
  if (state_.trip.stage() >= Trip::Stage::kBiting) {
    state_.setup.counter_baseline.status = CounterBaseline::Status::kUnknown;
    return;
  }
  if (pipelined_count_ == 0) return;
  --pipelined_count_;

  const WriteCharge charge = take_charge_without_counts();
  std::optional<Violation> violation = check_tracking();
  if (!violation) violation = account.add_charge(charge, ChargeScope::kNewStatement);
  if (violation && state_.raise(*std::move(violation))) {
    state_.trip.advance_to(Trip::Stage::kPast);
  } else {
    state_.deliver_held_completion();
  }
}

WriteCharge make_uncounted_charge(StatementEffect effect, std::string_view reason) {
  for (const Drop& drop : effect.drops) add_uncounted_drop(effect.charge, drop, reason);
  for (const ReplacedTable& table : effect.replaced_tables)
    add_uncounted_drop(effect.charge, table.drop, reason);
  return std::move(effect.charge);
}

}  // namespace pgtether::session
