#include "proxy/session/writes/write_account.h"

#include <utility>

namespace pgtether::session {

WriteAccount::WriteAccount(SessionState& state)
    : state_(state),
      history_(state.write_services.get_write_history()),
      history_scope_(state.write_services.get_database_scope().server + '\0' +
                     state.setup.database) {}

WriteAccount::~WriteAccount() { history_->release(transaction_.take_all().hourly); }

WriteLimits WriteAccount::get_limits() const {
  return get_write_limits(state_.policy(), state_.is_database_disposable());
}

WriteCharge WriteAccount::accumulate(const WriteCharge& charge, ChargeScope scope) const {
  if (scope == ChargeScope::kNewStatement && !state_.policy().is_write_call) return charge;
  WriteCharge total = statement_;
  total.add(charge);
  return total;
}

std::optional<Violation> WriteAccount::check_limits(const WriteCharge& charge,
                                                    ChargeScope scope) const {
  // In observe mode, a violation that has been reported is not reported again for no new effect.
  if (charge.effect.tables.empty()) return std::nullopt;
  return check_write_limits(accumulate(charge, scope), get_limits(), state_.policy());
}

bool WriteAccount::exceeds_any_budget(const WriteCharge& charge) const {
  if (check_limits(charge, ChargeScope::kNewStatement)) return true;
  if (charge.hourly.value == 0) return false;
  if (history_->reserve(charge.hourly, get_limits().changed_per_hour, state_.now)) return true;
  history_->release(charge.hourly);
  return false;
}

std::optional<Violation> WriteAccount::add_charge(const WriteCharge& charge, ChargeScope scope) {
  const Policy& policy = state_.policy();
  const Limit<Rows> hourly_limit = get_limits().changed_per_hour;
  // Rows that no hourly budget covers, as in a disposable database, do not use one up.
  const Rows hourly = hourly_limit ? charge.hourly : Rows();

  std::optional<Violation> violation = check_limits(charge, scope);
  bool is_reserved = hourly.value == 0;
  if (!violation && !is_reserved) {
    const auto excess = history_->reserve(hourly, hourly_limit, state_.now);
    if (excess)
      violation = make_hourly_violation(accumulate(charge, scope), *excess, *hourly_limit, policy);
    is_reserved = !excess;
  }
  const bool is_kept = !violation || !policy.enforced();
  state_.tracker.note_effect(charge.effect, is_kept);
  if (!is_kept) return violation;

  if (!is_reserved) history_->reserve(hourly, std::nullopt, state_.now);
  statement_ = accumulate(charge, scope);
  if (policy.is_write_call) recent_effect_.add(charge.effect);
  transaction_.add(charge.effect, hourly, charge.created);
  return violation;
}

void WriteAccount::follow_savepoint(const sql::Statement& statement_info) {
  if (statement_info.kind == sql::Kind::kSavepoint) {
    transaction_.push_savepoint(statement_info.name, state_.tracker.get_statement_number());
  } else if (statement_info.kind == sql::Kind::kReleaseSavepoint) {
    transaction_.release_savepoint(statement_info.name);
  } else if (statement_info.kind == sql::Kind::kRollbackToSavepoint) {
    TransactionEffects::Level undone = transaction_.roll_back_to_savepoint(statement_info.name);
    history_->release(undone.hourly);
    report_outcome(std::move(undone), TransactionOutcome::kRolledBack);
  }
}

void WriteAccount::end_transaction(TransactionOutcome outcome) {
  statement_ = {};
  if (transaction_.is_empty()) return;
  TransactionEffects::Level all = transaction_.take_all();
  // Where the outcome is unknown, the budget assumes a commit and ownership assumes a rollback.
  if (outcome == TransactionOutcome::kRolledBack) {
    history_->release(all.hourly);
  } else if (all.hourly.value > 0) {
    history_->commit(all.hourly, state_.now);
  }
  if (outcome == TransactionOutcome::kCommitted) {
    for (const ObjectId id : all.created)
      history_->add_created_object(history_scope_, id, state_.now);
  }
  report_outcome(std::move(all), outcome);
}

bool WriteAccount::is_own(ObjectId id) const {
  return transaction_.has_created(id) ||
         history_->get_ownership_expiry(history_scope_, id, state_.now);
}

void WriteAccount::report_outcome(TransactionEffects::Level level, TransactionOutcome outcome) {
  if (level.effect.tables.empty()) return;
  state_.tracker.note_transaction_outcome({.outcome = outcome,
                                           .effect = std::move(level.effect),
                                           .savepoint_statement = level.statement_number});
}

}  // namespace pgtether::session
