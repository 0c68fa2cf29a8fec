#include "tests/session/simulation/oracle.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "protocol/backend.h"

namespace pgtether::simulation {
namespace {

namespace backend = protocol::backend;
using protocol::Diagnostic;
using protocol::Message;

constexpr std::string_view kInterrupted = "57014";
constexpr std::string_view kOverBudget = "54000";

bool can_come_unasked(const Message& message) {
  const char type = message.type();
  return type == backend::kParameterStatus || type == backend::kBackendKeyData ||
         type == backend::kNotificationResponse ||
         (type == backend::kNoticeResponse &&
          Diagnostic::decode(message.body()).sqlstate() == kUnrelatedWarning);
}

bool is_prefix(const std::vector<std::uint64_t>& start, const std::vector<std::uint64_t>& whole) {
  return std::ranges::mismatch(start, whole).in1 == start.end();
}

}  // namespace

std::string summary(const Message& message, bool from_server) {
  const std::string text(message.body().substr(0, from_server ? 30 : 300));
  if (!from_server || message.type() != backend::kErrorResponse) {
    return fmt::format("{}({})", message.type(), absl::CEscape(text));
  }
  const Diagnostic error = Diagnostic::decode(message.body());
  return fmt::format("E({} {})", error.sqlstate(), error.message());
}

Oracle::Oracle(const Vocabulary& vocabulary, Policy policy)
    : Backend(vocabulary), policy_(std::move(policy)) {
  // The greeting.
  expected_.emplace_back(backend::ready_for_query(backend::TransactionStatus::kIdle));
}

void Oracle::client_sent(std::string_view bytes, Instant now) {
  if (at_rest() && expected_.empty()) {
    asked_at_ = now;
    if (!transaction().in_block()) idle_at_ = now;
  }
  receive(bytes);
}

void Oracle::client_heard(const Message& message, Instant now) {
  const char type = message.type();
  promise(!fatal_, "nothing follows a FATAL error");
  if (can_come_unasked(message)) return;
  now_ = now;
  if (type == backend::kErrorResponse) error_ = Diagnostic::decode(message.body());
  if (error_ && error_->is_fatal()) {
    fatal_ = std::exchange(error_, std::nullopt);
    return;
  }

  if (expected_.empty()) foretell();
  promise(!expected_.empty(), "the client hears only what it asked for, not " + summary(message));
  compare(message, expected_.front());
  expected_.pop_front();
  error_.reset();
  if (type == backend::kReadyForQuery) asked_at_ = now;
}

// Works until it has something to say.
void Oracle::foretell() {
  Framer said;
  while (expected_.empty()) {
    if (between_messages_of_batch() && takes_interruption()) {
      raise({std::string(kInterrupted)});
    } else if (has_work()) {
      step({});
    } else {
      return;
    }
    flush();
    said.add(take_output());
    while (auto message = said.next()) expected_.push_back(*std::move(message));
  }
}

void Oracle::compare(const Message& heard, const Message& expected) {
  bool alike = heard.bytes() == expected.bytes();
  if (error_ && expected.type() == backend::kErrorResponse) {
    const std::string sqlstate(Diagnostic::decode(expected.body()).sqlstate());
    // A statement that cannot run for two reasons may be given either.
    const bool doomed = sqlstate == "25P02" || sqlstate == "34000" || sqlstate == "55000";
    alike = error_->sqlstate() == sqlstate || doomed || takes_interruption();
  }
  if (alike) return;
  promise(false, fmt::format("the client hears what a direct server would say: {}, not {}",
                             summary(expected), summary(heard)));
}

// Whether the client has heard of a cancel or a timeout that could be meant for this message.
bool Oracle::takes_interruption() {
  if (!error_ || error_->sqlstate() != kInterrupted) return false;
  if (error_->message().starts_with("pgtether")) {
    if (!policy_.enforced() || !policy_.statement_timeout) return false;
    if (now_ - asked_at_ < *policy_.statement_timeout) return false;
  } else {
    std::erase_if(cancels_, [&](std::uint64_t sent) { return sent < current_message(); });
    if (cancels_.empty()) return false;
    cancels_.pop_front();
  }
  spoil_portals();
  return true;
}

void Oracle::check_for_interrupts() {
  if (takes_interruption()) throw Failure{std::string(kInterrupted)};
}

void Oracle::check_access(const Command& command) {
  if (!policy_.enforced() || command.needs <= policy_.access) return;
  throw Failure{policy_.access == Access::kReadOnly ? "25006" : "42501"};
}

// An interruption may or may not have got as far as a portal. If that goes on, its rows must too.
void Oracle::check_portal(const Portal& portal) {
  if (error_) Backend::check_portal(portal);
}

void Oracle::check_sent(const Portal& portal) {
  const auto& max_rows =
      portal.command->reads_catalogs ? policy_.max_catalog_rows : policy_.max_rows;
  if (!policy_.enforced()) return;
  if (exceeds(portal.sent.rows, max_rows) || exceeds(portal.sent.bytes, policy_.max_bytes)) {
    throw Failure{std::string(kOverBudget)};
  }
}

void Oracle::check_effect(const TableEffect& effect) {
  const bool is_over_hourly =
      effect.updated.value > 0 &&
      exceeds(Rows{transaction().get_updated_rows()}, *policy_.max_rows_changed_per_hour);
  const bool is_over = is_over_hourly || exceeds(effect.updated, policy_.max_rows_changed) ||
                       exceeds(effect.inserted, *policy_.max_rows_inserted) ||
                       exceeds(effect.dropped, policy_.max_rows_dropped);
  if (policy_.enforced() && is_over) throw Failure{std::string(kOverBudget)};
}

// A deferred trigger updates either no row or more than any max_rows_changed.
void Oracle::check_commit() {
  if (policy_.enforced() && transaction().get_deferred_rows() > 0)
    throw Failure{std::string(kOverBudget)};
}

void Oracle::compare_data(const std::vector<std::uint64_t>& committed, bool in_doubt) {
  const auto broken = [&](std::string_view what) {
    return fmt::format("{}: {} committed, and directly {} would", what, committed,
                       transaction().committed());
  };
  promise(is_prefix(transaction().committed(), committed), broken("a write that succeeded stays"));
  while (in_doubt && has_work()) step({});
  promise(is_prefix(committed, transaction().committed()), broken("a write that failed is undone"));
}

}  // namespace pgtether::simulation
