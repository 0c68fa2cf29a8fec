#include "tests/session/simulation/referee.h"

#include <fmt/format.h>

#include <chrono>
#include <utility>

#include "protocol/backend.h"
#include "protocol/frontend.h"

namespace pgtether::simulation {
namespace {

namespace backend = protocol::backend;
using protocol::Diagnostic;
using std::chrono::seconds;

// For a tick, a cancel that is repeated, and bytes on their way.
constexpr Duration kSlack{400};
// How long a commit may go on after its cancel.
constexpr seconds kLongestGrace{5};

}  // namespace

Referee::Referee(const Scenario& scenario, const Backend& backend, const Instant& now,
                 Census& census, std::string* story)
    : scenario_(scenario),
      backend_(backend),
      now_(now),
      census_(census),
      story_(story),
      oracle_(scenario.vocabulary, scenario.policy) {}

void Referee::tell(std::string_view event) {
  if (story_ == nullptr) return;
  const auto time = std::chrono::duration_cast<Duration>(now_.time_since_epoch());
  *story_ += fmt::format("{:6} ms  {}\n", time.count(), event);
}

void Referee::client_sent(std::string_view bytes) {
  client_left_ |= bytes == protocol::frontend::terminate();
  oracle_.client_sent(bytes, now_);
  last_word_ = now_;
  if (story_ == nullptr) return;
  Framer framer;
  framer.add(bytes);
  while (const auto message = framer.next()) tell("client > " + summary(*message, false));
}

void Referee::client_cancelled() {
  tell("the client cancels");
  oracle_.client_cancelled();
  if (asleep_since_ && !unwanted_since_) unwanted_since_ = now_;
}

void Referee::cancel_sent() {
  tell("a cancel goes up");
  promise(!cancel_in_flight_, "one cancel is in flight at a time");
  cancel_in_flight_ = true;
  has_tripped_ = true;
  cancel_sent_at_ = now_;
}

void Referee::session_said(std::string_view to_client, std::string_view to_server) {
  to_server_.add(to_server);
  while (const auto message = to_server_.next()) {
    if (story_ != nullptr) tell("              server < " + summary(*message, false));
    const bool starts_nothing = std::string_view("dcfH").find(message->type()) != std::string::npos;
    promise(!cancel_in_flight_ || starts_nothing,
            "nothing new goes up while a cancel is in flight");
  }

  to_client_.add(to_client);
  while (const auto message = to_client_.next()) {
    if (story_ != nullptr) tell("client < " + summary(*message));
    if (message->type() == backend::kErrorResponse) {
      ++census_[std::string(Diagnostic::decode(message->body()).sqlstate())];
    }
    // Nobody hears how the reset of a connection for the pool goes.
    if (client_left_ && !oracle_.owes_reply()) continue;
    oracle_.client_heard(*message, now_);
    last_word_ = now_;
    // In a pipeline, a statement's time starts when the one before it is known to have ended.
    if (message->type() == backend::kCommandComplete) asleep_since_.reset();
    if (oracle_.fatal()) check_fatal(*oracle_.fatal());
  }
}

void Referee::check_fatal(const Diagnostic& fatal) const {
  const Policy& policy = scenario_.policy;
  const auto reached = [&](const Limit<Duration>& limit) {
    return policy.enforced() && limit && oracle_.since_idle(now_) >= *limit;
  };
  bool has_cause = server_left_ || scenario_.weather.may_defeat_a_cancel();
  if (fatal.sqlstate() == "08P01") has_cause = false;
  if (fatal.sqlstate() == "25P03") has_cause = reached(policy.idle_in_transaction_timeout);
  if (fatal.sqlstate() == "25P04") has_cause = reached(policy.transaction_timeout);
  promise(has_cause, "the connection stays usable");
}

// The limits of docs/budgets.md, and one read beyond.
void Referee::check_bounds(session::Session& session) const {
  const Bytes to_client = has_tripped_ ? megabytes(1) : kilobytes(16);
  promise(session.to_client().size() <= to_client.value + 2 * kLargestRead &&
              session.to_server().size() <= kilobytes(256).value + 2 * kLargestRead,
          "buffers are bounded");
}

void Referee::check_deadlines() {
  check_statement_deadline();
  check_transaction_deadlines();
}

void Referee::check_statement_deadline() {
  const Policy& policy = scenario_.policy;
  if (!backend_.asleep(now_)) asleep_since_ = unwanted_since_ = std::nullopt;
  if (backend_.asleep(now_) && !asleep_since_) asleep_since_ = now_;

  if (policy.enforced() && asleep_since_ && !unwanted_since_ &&
      exceeds(std::chrono::duration_cast<Duration>(now_ - *asleep_since_),
              policy.statement_timeout)) {
    unwanted_since_ = now_;
  }
  if (unwanted_since_) {
    promise(
        now_ - *unwanted_since_ < kSlack || cancel_in_flight_ || now_ - cancel_sent_at_ < kSlack,
        "a statement that is overdue or unwanted is cancelled, again and again");
    promise(now_ - *unwanted_since_ < kLongestGrace + kSlack, "work that will not stop is cut off");
  }
}

// While it is the client's turn, there is nothing for the session to wait for.
void Referee::check_transaction_deadlines() {
  const Policy& policy = scenario_.policy;
  const Transaction& transaction = backend_.transaction();
  if (std::exchange(transaction_, transaction.number()) != transaction.number())
    in_transaction_.stop();
  const bool clients_turn = !oracle_.owes_reply() && !oracle_.copying_in() && !client_left_;
  if (!transaction.in_block() || !policy.enforced() || !clients_turn) return;

  in_transaction_.start(now_);
  const Instant a_while_ago = now_ - 2 * kTick;
  if (last_word_ > a_while_ago) return;
  promise(!in_transaction_.reached(policy.transaction_timeout, a_while_ago),
          "a transaction ends in time");
  promise(!exceeds<Instant::duration>(a_while_ago - last_word_, policy.idle_in_transaction_timeout),
          "an idle transaction ends in time");
}

void Referee::check_end(const session::Session& session) {
  const auto& fatal = oracle_.fatal();
  const bool cut_in_mid_message = !to_client_.between_messages();
  promise(fatal || client_left_ || cut_in_mid_message, "a session that ends says why");
  oracle_.compare_data(backend_.transaction().committed(), !fatal || fatal->sqlstate() == "08007");
  census_["commits"] += static_cast<unsigned>(backend_.transaction().committed().size());

  if (!session.reusable()) return;
  ++census_["reused"];
  promise(backend_.at_rest() && !backend_.transaction().in_block() &&
              !backend_.holds_statements() && !cancel_in_flight_,
          "only a connection that is as good as new is used again");
}

}  // namespace pgtether::simulation
