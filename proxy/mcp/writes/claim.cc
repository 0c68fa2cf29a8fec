#include "proxy/mcp/writes/claim.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "protocol/passwords.h"

namespace pgtether::mcp::writes {
namespace {

using Stage = Record::Stage;

// The store never sees the key, so what it holds cannot be used to test guesses at the input.
std::string digest(std::string_view key, const Json& value) {
  return absl::BytesToHexString(protocol::hmac_sha256(key, dump(value)));
}

Json scope_of(const net::Grant& grant) {
  const Profile& profile = grant.route()->profile;
  return Json::array({grant.principal()->name, profile.name, profile.database});
}

Error store_failed(std::string_view cause) {
  return Error::of(Fault::kStateUnavailable,
                   fmt::format("the state store, which keeps receipts, failed: {}", cause));
}

Error store_failed(const absl::Status& status) {
  return store_failed(std::string(status.message()));
}

Error in_progress() {
  return Error::of(Fault::kWriteInProgress, "another call with this idempotency_key has not ended");
}

}  // namespace

Error outcome_unknown(const Record& record, const History& now) {
  Error error = Error::of(
      Fault::kOutcomeUnknown,
      fmt::format("the write with this idempotency_key may or may not have committed, and {}",
                  record.history == now ? "the server no longer knows its transaction"
                                        : "the server has since failed over or been replaced"));
  error.details["transaction_id"] = std::to_string(record.transaction_id);
  return error;
}

Claim::Claim(Receipts& receipts, const net::Grant& grant, std::string_view key,
             const Statement& input, std::string operation_id)
    : receipts_(receipts),
      name_(digest(key, scope_of(grant))),
      input_(digest(key, Json::array({input.sql, input.parameters}))),
      operation_id_(std::move(operation_id)) {}

Async<std::optional<Error>> Claim::acquire(Connection& connection) {
  constexpr Duration kLongestPause{200};

  std::optional<Error> error = co_await query_history(connection, history_);
  const Instant deadline = net::now() + connection.grant().holder().policy->fetch_timeout;
  for (Duration pause{5}; !error; pause = std::min(pause * 2, kLongestPause)) {
    Fate fate = Fate::kAborted;
    error = co_await look_up(connection, fate);
    if (!error) error = objection(fate);
    if (error) break;
    if (fate == Fate::kCommitted) {
      co_await confirm_commit();
      break;
    }
    if (fate == Fate::kAborted) {
      bool taken = false;
      error = co_await try_to_take(connection, taken);
      if (error || taken) break;
    }
    if (net::now() >= deadline) co_return in_progress();
    co_await net::sleep(receipts_.loop(), pause);
  }
  co_return error;
}

// A key that nobody holds counts as one whose write has aborted.
Async<std::optional<Error>> Claim::look_up(Connection& connection, Fate& fate) {
  absl::StatusOr<std::string> text = co_await receipts_.get(name_);
  if (!text.ok()) co_return store_failed(text.status());
  stored_ = *std::move(text);
  fate = Fate::kAborted;
  if (stored_.empty()) co_return std::nullopt;

  std::optional<Record> found = Record::decode(stored_);
  if (!found) co_return store_failed("this key's record is damaged, or from a newer pgtether");
  record_ = *std::move(found);
  fate = committed() ? Fate::kCommitted : Fate::kUnknown;
  std::optional<Error> error;
  if (!committed() && record_.history == history_) {
    error = co_await ask_fate(connection, record_.transaction_id, fate);
  }
  // Its id may be another's by now. If it has in fact moved on, so has the record, and taking the
  // key will fail.
  if (record_.stage == Stage::kRunning && fate != Fate::kInProgress) fate = Fate::kAborted;
  co_return error;
}

std::optional<Error> Claim::objection(Fate fate) const {
  if (fate == Fate::kAborted) return std::nullopt;
  if (record_.input != input_) {
    return Error::of(Fault::kIdempotencyConflict,
                     "this idempotency_key has been used with other sql or params");
  }
  if (fate == Fate::kUnknown) return outcome_unknown(record_, history_);
  if (record_.history.database == history_.database) return std::nullopt;
  return Error::of(Fault::kIdempotencyConflict,
                   "this idempotency_key has been used on another database of the same name");
}

Async<std::optional<Error>> Claim::try_to_take(Connection& connection, bool& taken) {
  if (history_.timeline.empty()) {
    co_return Error::from_adapter_trip(
        {Code::kReadonlyViolation, "the server is a standby, which takes no writes; ask the user"});
  }
  record_ = Record{.operation_id = operation_id_, .input = input_, .history = history_};
  std::optional<Error> error = co_await begin(connection, record_.transaction_id);
  if (error) co_return error;
  const absl::StatusOr<bool> stored = co_await store(record_.encode());
  if (!stored.ok()) co_return store_failed(stored.status());
  taken = *stored;
  if (!taken) error = co_await connection.ask("ROLLBACK");
  co_return error;
}

Async<std::optional<Error>> Claim::announce_commit(Json receipt) {
  record_.stage = Stage::kCommitting;
  record_.receipt = std::move(receipt);
  const absl::StatusOr<bool> stored = co_await store(record_.encode());
  if (!stored.ok()) co_return store_failed(stored.status());
  if (*stored) co_return std::nullopt;
  co_return store_failed("this call's record is no longer there");
}

Task Claim::confirm_commit() {
  if (committed()) co_return;
  record_.stage = Stage::kCommitted;
  const absl::StatusOr<bool> stored = co_await store(record_.encode());
  stored.IgnoreError();
}

Task Claim::give_up() {
  const absl::StatusOr<bool> stored = co_await store(std::string());
  stored.IgnoreError();
}

Async<absl::StatusOr<bool>> Claim::store(std::string next) {
  absl::StatusOr<bool> replaced = co_await receipts_.replace(name_, stored_, next);
  if (replaced.value_or(false)) stored_ = std::move(next);
  co_return replaced;
}

}  // namespace pgtether::mcp::writes
