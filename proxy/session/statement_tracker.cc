#include "proxy/session/statement_tracker.h"

#include <algorithm>
#include <utility>

#include "proxy/session/intervention.h"
#include "proxy/session/session_state.h"

namespace pgtether::session {

StatementTracker::StatementTracker(SessionState& state, Detail detail)
    : state_(state), detail_(detail) {
  if (detail != Detail::kNothing) entries_ = std::make_unique<std::deque<Entry>>();
}

void StatementTracker::open(std::string_view sql, sql::Dialect dialect) {
  if (!entries_) return;
  if (!state_.upstream.owes() && !state_.trip.pending()) close_all();
  Entry& entry = entries_->emplace_back();
  entry.progress = {.number = ++last_number_, .text = {sql, dialect}, .began = state_.now};
  entry.first_request = state_.upstream.sent() + 1;
}

void StatementTracker::open(const std::shared_ptr<PreparedStatement>& source,
                            std::string_view arguments) {
  if (!entries_) return;
  if (empty() || entries_->back().runs || entries_->back().source != source) {
    open(source ? source->text() : "", source ? source->dialect() : sql::Dialect());
    entries_->back().source = source;
  }
  Entry& entry = entries_->back();
  // The client may have taken its time between the messages.
  if (!state_.upstream.owes()) entry.progress.began = state_.now;
  if (detail_ == Detail::kWithArguments && !arguments.empty()) entry.arguments = arguments;
}

void StatementTracker::note_run(const Execution& execution) {
  if (empty()) return;
  Entry& entry = entries_->back();
  entry.runs = true;
  entry.progress.reads_only_catalogs = execution.statement_info.reads_only_catalogs;
  if (execution.portal) entry.progress.used = execution.portal->tally;
}

void StatementTracker::turn_to(std::uint64_t request) {
  while (has_several() && (*entries_)[1].first_request <= request) close_first();
}

void StatementTracker::note_dropped(Tally tally) {
  if (empty()) return;
  entries_->front().report.dropped.rows += tally.rows;
  entries_->front().report.dropped.bytes += tally.bytes;
}

void StatementTracker::note_effect(const WriteEffect& effect, bool is_pending) {
  if (empty()) {
    has_pending_statements_ |= entries_ && is_pending && !effect.tables.empty();
    return;
  }
  StatementReport& report = entries_->front().report;
  // An empty effect that is pending is that of a measured read.
  if (is_pending && effect.tables.empty()) return;
  if (!report.effect) report.effect.emplace();
  report.effect->add(effect);
  report.in_transaction |= is_pending;
}

void StatementTracker::note_transaction_outcome(TransactionReport report) {
  if (!entries_) return;
  report.has_pending_statements =
      has_pending_statements_ || report.outcome == TransactionOutcome::kUnknown;
  if (report.savepoint_statement == 0) has_pending_statements_ = false;
  if (empty()) {
    state_.observer.on_transaction(report, state_.policy());
    return;
  }
  Entry& entry = entries_->front();
  // A transaction with one write, as in autocommit, needs no record beyond that statement's.
  if (!report.has_pending_statements && std::exchange(entry.report.in_transaction, false)) {
    entry.report.committed = report.outcome == TransactionOutcome::kCommitted;
  }
  entry.transaction_reports.push_back(std::move(report));
}

void StatementTracker::note_completion() {
  if (!empty()) entries_->front().ended = state_.now;
}

std::uint32_t StatementTracker::note_violation(const Violation& violation) {
  const std::uint32_t number = empty() ? ++last_number_ : entries_->front().progress.number;
  if (!entries_ || violation.code == Code::kQueryCanceled) return number;

  // In observe mode a statement can pass one budget after another.
  std::optional<Violation>* place = empty() ? nullptr : &entries_->front().report.violation;
  if (place != nullptr && !*place) {
    *place = violation;
  } else if (place == nullptr || (*place)->code != violation.code) {
    state_.observer.on_statement(
        {}, {.number = number, .is_statement = false, .violation = violation}, state_.policy());
  }
  return number;
}

void StatementTracker::fail(std::string_view sqlstate, std::string_view message) {
  if (empty()) return;
  Entry& entry = entries_->front();
  StatementReport& report = entry.report;
  entry.ended = state_.now;
  report.sqlstate = sqlstate;
  report.error = message;
  report.outcome =
      sqlstate == info(Code::kQueryCanceled).sqlstate ? Outcome::kCanceled : Outcome::kError;
  if (report.violation && is_enforced(*report.violation, state_.policy())) {
    report.outcome = Outcome::kTripped;
  }
  close_all();
}

void StatementTracker::close_all() {
  while (!empty()) close_first();
}

void StatementTracker::close_first() {
  Entry& entry = entries_->front();
  StatementReport& report = entry.report;
  const Instant ended = entry.ended.value_or(state_.now);
  if (entry.runs && !entry.ended) report.outcome = Outcome::kAborted;

  if (entry.runs || report.outcome != Outcome::kOk || report.violation) {
    report.number = entry.progress.number;
    report.duration = ended - entry.progress.began;
    report.delivered = unreported();
    reported_ = *delivered_;
    entry.progress.text.arguments = entry.arguments;
    report.in_transaction &= report.outcome == Outcome::kOk;
    has_pending_statements_ |= report.in_transaction && entry.transaction_reports.empty();
    state_.observer.on_statement(entry.progress.text, std::move(report), state_.policy());
  }
  for (const TransactionReport& transaction : entry.transaction_reports) {
    state_.observer.on_transaction(transaction, state_.policy());
  }
  entries_->pop_front();
  if (empty()) return;
  Instant& next_began = entries_->front().progress.began;
  next_began = std::max(next_began, ended);
}

Tally StatementTracker::unreported() const {
  return {{delivered_->rows.value - reported_.rows.value},
          {delivered_->bytes.value - reported_.bytes.value}};
}

std::optional<Progress> StatementTracker::progress() const {
  const bool queued = state_.waits_for(Wait::kAccount);
  if (empty() || !(queued || state_.upstream.owes())) return std::nullopt;
  Progress progress = entries_->front().progress;
  progress.used.rows += unreported().rows;
  progress.used.bytes += unreported().bytes;
  progress.queued = queued && !state_.upstream.owes_result();
  return progress;
}

}  // namespace pgtether::session
