// run_write: the order of a write's steps. docs/writes.md says what a crash at each one leaves.

#include <fmt/format.h>

#include <utility>

#include "proxy/mcp/purposes.h"
#include "proxy/mcp/suggestions.h"
#include "proxy/mcp/tools.h"
#include "proxy/mcp/writes/claim.h"
#include "proxy/mcp/writes/reply.h"

namespace pgtether::mcp {
namespace writes {
namespace {

constexpr std::size_t kLongestKey = 200;

class Write {
 public:
  Write(Connections& connections, Operation& operation)
      : connections_(connections),
        operation_(operation),
        grant_(operation.order.grant),
        error_(operation.outcome.error),
        connection_(connections, grant_),
        changes_(operation.order.page) {}

  // Only the session knows the settings under which the server will read the caller's text.
  Async<std::optional<Error>> open() {
    error_ = co_await connection_.open();
    if (error_) co_return error_;
    const session::ServerParameters& parameters =
        connection_.client().get_session().setup().parameters;
    dialect_.emplace(parameters, parameters.dialect());
    auto steps = make_steps(operation_.order.statement, *dialect_, *grant_.holder().policy);
    if (auto* error = std::get_if<Error>(&steps)) {
      error_ = std::move(*error);
    } else {
      steps_ = std::get<std::vector<Step>>(std::move(steps));
    }
    co_return error_;
  }

  Async<Envelope> run_dry() {
    error_ = co_await connection_.ask("BEGIN");
    if (!error_) co_await apply_steps(connection_, steps_, *dialect_, changes_, operation_.outcome);
    if (!error_) co_await run_deferred_triggers();
    co_await roll_back();
    if (error_) co_return co_await explain_failure();
    co_await name_types(connection_, operation_.outcome);
    co_return rehearsed(changes_, operation_.outcome);
  }

  Async<Envelope> perform(Receipts& receipts, std::string key) {
    Claim claim(receipts, grant_, key, operation_.order.statement, operation_.id);
    error_ = co_await claim.acquire(connection_);
    if (error_) co_return Envelope::failure(*error_);
    if (claim.committed()) co_return replay(claim);

    co_await prepare(claim);
    Fate fate = Fate::kAborted;
    if (error_) {
      co_await roll_back();
    } else {
      fate = co_await commit(claim);
    }
    if (fate == Fate::kAborted) {
      co_await claim.give_up();
      co_return co_await explain_failure();
    }
    if (fate != Fate::kCommitted) co_return Envelope::failure(*error_);
    error_.reset();
    co_await claim.confirm_commit();
    co_await name_types(connection_, operation_.outcome);
    co_return committed(claim.record().receipt, changes_, operation_.outcome);
  }

 private:
  // All that comes before COMMIT.
  Task prepare(Claim& claim) {
    // First, while the transaction holds no locks.
    error_ = co_await secure_ids(connections_, grant_);
    if (!error_) co_await apply_steps(connection_, steps_, *dialect_, changes_, operation_.outcome);
    // The receipt is stored before COMMIT, and has to include what those would change there.
    if (!error_ && connection_.client().get_session().may_have_deferred_triggers())
      co_await run_deferred_triggers();
    if (!error_) error_ = co_await insist_on_flush(connection_);
    if (error_) co_return;
    Json receipt = receipt_for(operation_, claim.record().transaction_id, changes_);
    error_ = co_await claim.announce_commit(std::move(receipt));
  }

  Async<Fate> commit(const Claim& claim) {
    co_await run("COMMIT");
    if (!error_ && operation_.outcome.tag == "COMMIT") co_return Fate::kCommitted;
    if (!error_) error_ = Error::of(Fault::kPostgresError, "the server rolled back at COMMIT");
    // A session that lives on has had the server's own answer.
    if (!connection_.client().ended()) co_return Fate::kAborted;
    co_return co_await recover(claim.record());
  }

  // The answer to COMMIT was lost. Unless the server can tell it now, this sets the error.
  Async<Fate> recover(const Record& record) {
    constexpr Duration kPause{100};
    constexpr int kTries = 20;

    Connection second(connections_, grant_, Rank::kSecond);
    History history;
    std::optional<Error> failure = co_await second.open();
    if (!failure) failure = co_await query_history(second, history);
    Fate fate = history == record.history ? Fate::kInProgress : Fate::kUnknown;
    for (int tries = 0; !failure && fate == Fate::kInProgress && tries < kTries; ++tries) {
      if (tries > 0) co_await net::sleep(connections_.worker().loop(), kPause);
      failure = co_await ask_fate(second, record.transaction_id, fate);
    }
    if (failure || fate == Fate::kInProgress) {
      error_ = not_known_yet(record);
      co_return Fate::kUnknown;
    }
    if (fate == Fate::kUnknown) error_ = outcome_unknown(record, history);
    if (fate == Fate::kAborted) {
      error_ = Error::of(Fault::kPostgresConnectionFailed,
                         "the connection ended during COMMIT, and the server rolled back");
    }
    co_return fate;
  }

  [[nodiscard]] Error not_known_yet(const Record& record) const {
    Error error = Error::of(
        Fault::kOutcomeUnknown,
        fmt::format("COMMIT got no answer, and the server cannot yet tell what became of it ({})",
                    error_->message));
    error.hint = "Repeat the call with the same idempotency_key: that finds out, and is safe.";
    error.retryable = true;
    error.details["transaction_id"] = std::to_string(record.transaction_id);
    return error;
  }

  // These can run the database's triggers, so they go the way of the caller's own statements.
  Task run(std::string_view sql) {
    const Statement statement{.sql = std::string(sql)};
    ReturnedRows none(changes_.page);
    co_await execute(connection_, statement, none, operation_.outcome);
  }

  Task run_deferred_triggers() {
    co_await run("SET CONSTRAINTS ALL IMMEDIATE");
    changes_.effect.add(connection_.client().take_recent_effect());
  }

  // Closing would do it too, but only after the reply.
  Task roll_back() { co_await connection_.ask("ROLLBACK"); }

  Async<Envelope> explain_failure() {
    connection_.release();
    co_await suggest_names(connections_, grant_, operation_.order.statement.sql, *error_);
    Envelope envelope = Envelope::failure(*error_);
    envelope.summary += " (The whole call was rolled back.)";
    co_return envelope;
  }

  static Envelope replay(const Claim& claim) {
    Envelope envelope = replayed(claim.record().receipt);
    if (claim.record().history != claim.history()) {
      envelope.warnings.push_back({"server_changed",
                                   "The server has failed over or been restored since this write "
                                   "committed, which may have lost it. Read the data to be sure."});
    }
    return envelope;
  }

  Connections& connections_;
  Operation& operation_;
  const net::Grant& grant_;
  std::optional<Error>& error_;
  Connection connection_;
  std::optional<session::ScriptDialect> dialect_;
  std::vector<Step> steps_;
  Changes changes_;
};

// Without a key, it is a dry run.
Async<Envelope> carry_out(Service& service, Operation& operation, std::string key) {
  Write write(service.connections, operation);
  const std::optional<Error> error = co_await write.open();
  if (error) co_return Envelope::failure(*error);
  if (key.empty()) co_return co_await write.run_dry();
  co_return co_await write.perform(service.receipts, std::move(key));
}

std::variant<Order, Error> order_from(Call& call) {
  const bool is_dry_run = call.flag("dry_run");
  const std::string key(is_dry_run ? "" : call.text("idempotency_key"));
  if (!is_dry_run && (key.empty() || key.size() > kLongestKey)) {
    return Error::of(Fault::kInvalidArgument,
                     fmt::format("a write needs an idempotency_key of 1 to {} bytes, such as a new "
                                 "UUID, unless dry_run is true",
                                 kLongestKey));
  }
  const Json& parameters = member(call.arguments, "params");
  auto ordered =
      call.order(purpose::write, {.sql = std::string(call.text("sql")),
                                  .parameters = parameters.is_null() ? Json::array() : parameters});
  if (auto* order = std::get_if<Order>(&ordered)) {
    order->job = [&service = call.service, key](Connections& /*connections*/,
                                                Operation& operation) {
      return carry_out(service, operation, key);
    };
  }
  return ordered;
}

Async<Envelope> run_write(Call& call) {
  auto order = order_from(call);
  if (auto* error = std::get_if<Error>(&order)) co_return Envelope::failure(std::move(*error));
  co_return co_await call.perform(std::get<Order>(std::move(order)));
}

}  // namespace
}  // namespace writes

Tool run_write_tool() {
  using Type = Parameter::Type;
  return {
      .name = "run_write",
      .description =
          "Change data. The statements run in one transaction, which commits whole or not at "
          "all. Try dry_run first. If a reply is lost, repeat the call with the same "
          "idempotency_key: it is applied at most once.",
      .parameters = {{"sql", Type::kText,
                      "PostgreSQL statements, separated by semicolons. No BEGIN or COMMIT.", true},
                     {"params", Type::kList, "Values for $1, $2, ..., across all statements."},
                     {"idempotency_key", Type::kText,
                      "Unique to this change, such as a UUID. Needed unless dry_run."},
                     {"dry_run", Type::kFlag, "Report what would change, and roll back."}},
      .run = writes::run_write,
      .read_only = false,
      .takes_sql = true};
}

}  // namespace pgtether::mcp
