#include "proxy/mcp/operation.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/time/time.h>
#include <fmt/format.h>

#include <charconv>
#include <utility>

#include "config/operations.h"
#include "proxy/net/or_null.h"
#include "proxy/net/random.h"
#include "proxy/session/session_state.h"
#include "rules/digest.h"

namespace pgtether::mcp {
namespace {

constexpr std::string_view kCaution = "Do not report totals, rankings or absence from them.";

template <typename T>
Json json_or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json budgets_of(const Policy& policy) {
  const auto value_of = [](const auto& limit) { return limit ? Json(limit->value) : Json(); };
  return {{"rows", value_of(policy.max_rows)},
          {"bytes", value_of(policy.max_bytes)},
          {"time_ms", policy.statement_timeout ? Json(policy.statement_timeout->count()) : Json()},
          {"cost", json_or_null(policy.max_cost)}};
}

// The rows read before such a trip are as good as any others.
std::optional<Truncation> as_truncation(const Error& error) {
  if (!error.is(Code::kRowLimit) && !error.is(Code::kByteLimit) &&
      !error.is(Code::kQuotaExceeded)) {
    return std::nullopt;
  }
  return Truncation{error.code, error.details.value("limit", std::uint64_t{0})};
}

std::uint64_t seed_of(const std::string& operation_id) {
  std::uint64_t seed = 0;
  std::from_chars(operation_id.data(), operation_id.data() + operation_id.size(), seed, 16);
  return seed;
}

std::string digest_of(const Statement& statement) {
  return short_digest(statement.prefix + statement.sql + '\0' + dump(statement.parameters));
}

std::size_t pages_before(const Order& order) {
  return order.keyset ? order.keyset->pages_before : 0;
}

Limit<std::uint64_t> pages_allowed(const Order& order) {
  if (order.require_complete) return 1;
  const Limit<std::uint64_t> most = order.grant.principal()->policy->max_pages;
  return most ? Limit<std::uint64_t>(*most - pages_before(order)) : most;
}

// With those of the earlier legs.
std::uint64_t rows_read(const Operation& operation) {
  return operation.spool.pages().front().rows_before + operation.outcome.rows;
}

// Why the spool does not hold the whole result.
std::optional<Truncation> shortfall_of(const Operation& operation) {
  const Outcome& outcome = operation.outcome;
  if (!outcome.error) return operation.spool.overflow();
  const std::optional<Truncation> trip =
      outcome.rows > 0 ? as_truncation(*outcome.error) : std::nullopt;
  if (trip && operation.order.keyset &&
      operation.spool.pages().size() == pages_allowed(operation.order)) {
    return Truncation{"page_limit", *operation.policy().max_pages};
  }
  return trip;
}

bool has_next_leg(const Operation& operation) {
  const std::optional<Truncation> shortfall = shortfall_of(operation);
  return operation.order.keyset && shortfall &&
         (shortfall->reason == info(Code::kRowLimit).name ||
          shortfall->reason == info(Code::kByteLimit).name);
}

Error with_way_on(Error error, const Operation& operation) {
  const Bytes most = std::min(operation.policy().max_page_bytes, kLargestPage);
  const Bytes needed{error.details.value("observed", std::uint64_t{0})};
  error.hint =
      "The result is not empty. Leave the wide columns out, or read them in parts with "
      "left(column::text, n) and substr().";
  if (needed <= most) error.hint += fmt::format(" Or ask for page_bytes up to {}.", most.value);
  if (error.details.contains("wide_columns")) return error;

  // The row was too large even to read, so only the types can tell.
  Json suspects = Json::array();
  for (const Column& column : operation.outcome.columns) {
    if (column.can_be_wide) suspects.push_back({{"name", column.name}, {"bytes", nullptr}});
  }
  error.details["wide_columns"] = std::move(suspects);
  return error;
}

std::optional<Error> error_for(const Operation& operation, std::size_t index) {
  const Spool& spool = operation.spool;
  const std::optional<Truncation> shortfall = shortfall_of(operation);
  std::optional<Error> error = shortfall ? std::nullopt : operation.outcome.error;
  if (!error && index + 1 == spool.pages().size()) error = spool.too_wide();
  const bool server_refused_write =
      error && error->is(Code::kReadonlyViolation) && !error->message.starts_with("pgtether: ");
  if (server_refused_write && operation.policy().access > Access::kReadOnly) {
    error->hint = "Nothing was changed. This tool only reads; use run_write.";
  }
  if (error) return error->is(Code::kRowTooWide) ? with_way_on(*error, operation) : error;
  if (!operation.order.require_complete || !shortfall) return std::nullopt;

  const Truncation cause = spool.pages().front().truncation.value_or(*shortfall);
  error = Error::of(Fault::kIncompleteResult,
                    fmt::format("the result goes beyond {} ({}), so no rows are returned",
                                cause.reason, cause.limit));
  error->details = {{"truncation_reason", cause.reason}, {"limit", cause.limit}};
  return error;
}

std::string describe_extent(const Operation& operation) {
  const std::optional<Truncation> shortfall = shortfall_of(operation);
  const bool is_whole = !shortfall && !operation.spool.too_wide();
  // Notices count as bytes too, so only in these cases has a further row been seen.
  const bool saw_more = !operation.outcome.error || operation.outcome.error->is(Code::kRowLimit);
  const std::string_view bound = saw_more ? "more than " : "at least ";
  return fmt::format("{}{}", is_whole ? "" : bound, rows_read(operation));
}

std::string summarise(const Operation& operation, const Spool::Page& page,
                      const std::optional<Truncation>& truncation, bool continues) {
  if (!truncation && page.rows_before == 0) {
    if (operation.outcome.columns.empty() && !operation.outcome.tag.starts_with("SELECT") &&
        page.count == 0) {
      return operation.outcome.tag + " ran and was rolled back. It has no effect on later calls.";
    }
    return fmt::format("{} row{}: the complete result.", page.count, page.count == 1 ? "" : "s");
  }
  if (page.count == 0) {
    return fmt::format("last page: no row follows the {} of the earlier pages.", page.rows_before);
  }
  const std::string range = fmt::format("rows {}-{} of {}", page.rows_before + 1,
                                        page.rows_before + page.count, describe_extent(operation));
  if (!truncation) return fmt::format("last page: {}. The earlier pages hold the rest.", range);
  if (continues) return fmt::format("PARTIAL: {}. {}", range, kCaution);
  return fmt::format("PARTIAL: {}. {} There is no further page, because of {}; aggregate in SQL.",
                     range, kCaution, truncation->reason);
}

void offer(Envelope& envelope, const std::string& continuation) {
  add_member(envelope.result, "continuation_available", !continuation.empty());
  add_member(envelope.result, "continuation", continuation.empty() ? Json() : Json(continuation));
  if (!continuation.empty()) {
    envelope.handles.push_back({"get_results", {{"continuation", continuation}}});
  }
}

Envelope still_running(const Operation& operation, const Minter& mint) {
  Envelope envelope{
      .summary = "RUNNING: there is no result yet. Call get_results with the continuation.",
      .result = {{"state", "running"}, {"is_complete", false}, {"rows_returned", 0}}};
  envelope.result["rows_read"] = operation.outcome.rows;
  offer(envelope, mint(0));
  return envelope;
}

std::vector<Warning> explain(const Truncation& shortfall, const Operation& operation) {
  const std::optional<Error>& trip = operation.outcome.error;
  if (!trip || trip->code != shortfall.reason) {
    return {
        {shortfall.reason, fmt::format("The pages end after {} rows, short of the whole result.",
                                       rows_read(operation))}};
  }
  std::vector<Warning> warnings = {{shortfall.reason, trip->message}};
  // The bytes observed include the message that did not fit.
  const Bytes observed{trip->details.value("observed", std::uint64_t{0})};
  if (trip->is(Code::kByteLimit) &&
      observed > operation.outcome.row_bytes + Bytes{shortfall.limit}) {
    warnings.push_back(
        {info(Code::kRowTooWide).name,
         fmt::format("What follows row {} exceeds max_bytes on its own, so fewer rows will not "
                     "help. Leave wide columns out, or shorten them with left().",
                     rows_read(operation))});
  }
  return warnings;
}

void offer_alternatives(Envelope& envelope, const std::vector<Handle>& alternatives) {
  const bool is_partial = envelope.error ? envelope.error->is(Fault::kIncompleteResult)
                                         : !member(envelope.result, "truncation_reason").is_null();
  if (!is_partial || alternatives.empty()) return;
  envelope.summary += envelope.error ? ". " : " ";
  envelope.summary += "detailHandles has approved operations over the same tables.";
  std::ranges::copy(alternatives, std::back_inserter(envelope.handles));
}

Envelope rows_of(const Operation& operation, std::size_t index, const Minter& mint) {
  const Spool::Page& page = operation.spool.pages()[index];
  const bool is_last = index + 1 == operation.spool.pages().size();
  const bool continues = !is_last || has_next_leg(operation);
  const std::optional<Truncation> shortfall = shortfall_of(operation);
  const std::optional<Truncation> truncation = is_last ? shortfall : page.truncation;
  const bool total_is_known = !shortfall && !operation.spool.too_wide();

  Envelope envelope{.summary = summarise(operation, page, truncation, continues),
                    .rows = absl::StrCat(page.rows, "]")};
  Json& result = envelope.result = object_with_room(16);
  add_member(result, "state", "done");
  add_member(result, "is_complete", !truncation);
  add_member(result, "truncation_reason", truncation ? Json(truncation->reason) : Json());
  add_member(result, "limit", truncation ? Json(truncation->limit) : Json());
  add_member(result, "rows_returned", page.count);
  add_member(result, "bytes_returned", envelope.rows.size());
  add_member(result, "total_rows", total_is_known ? Json(rows_read(operation)) : Json());
  add_member(result, "stable_order", operation.order.keyset.has_value());
  offer(envelope, continues ? mint(index + 1) : "");
  add_member(result, "expires_at",
             continues ? Json(absl::FormatTime("%Y-%m-%dT%H:%M:%SZ",
                                               absl::FromChrono(operation.expires_on_the_clock),
                                               absl::UTCTimeZone()))
                       : Json());
  if (shortfall && !has_next_leg(operation)) envelope.warnings = explain(*shortfall, operation);
  if (index == 0 && pages_before(operation.order) > 0) {
    envelope.warnings.push_back(
        {"new_snapshot",
         "From here on the rows are read afresh, after the last one's keys. They "
         "show changes made since the earlier pages."});
  }
  if (operation.order.embellish) operation.order.embellish(envelope, operation.spool);
  add_member(envelope.result, "columns", columns_of(operation.outcome));
  return envelope;
}

}  // namespace

std::string new_operation_id() { return absl::BytesToHexString(net::random_bytes(8)); }

std::string trace_id_of(const std::string& operation_id) {
  return session::trace_id(seed_of(operation_id), 0);
}

std::int64_t milliseconds_of(Instant::duration time) {
  return std::chrono::round<std::chrono::milliseconds>(time).count();
}

Json brief_evidence(const std::string& operation_id, const std::string& trace_id,
                    std::int64_t elapsed_ms) {
  Json evidence = object_with_room(3);
  add_member(evidence, "operation_id", operation_id);
  add_member(evidence, "trace_id", trace_id);
  add_member(evidence, "elapsed_ms", elapsed_ms);
  return evidence;
}

Json columns_of(const Outcome& outcome) {
  Json::array_t columns;
  columns.reserve(outcome.types.size());
  for (std::size_t index = 0; index < outcome.types.size(); ++index) {
    Json& column = columns.emplace_back(object_with_room(2));
    add_member(column, "name", outcome.columns[index].name);
    add_member(column, "type", outcome.types[index]);
  }
  return columns;
}

Operation::Operation(Order initial, const std::function<Limit<Bytes>(Operation&, Bytes)>& reserve)
    : id(new_operation_id()),
      order(std::move(initial)),
      spool(
          order.page, pages_allowed(order),
          [this, reserve](Bytes size) { return reserve(*this, size); },
          order.keyset ? order.keyset->rows_before : 0),
      outcome{.trace_seed = seed_of(id)} {
  if (order.keyset && order.keyset->operation_id.empty()) order.keyset->operation_id = id;
  order.grant.set_operation(order.keyset ? order.keyset->operation_id : id);
}

bool Operation::failed() const { return outcome.error && !shortfall_of(*this); }

std::optional<Order> Operation::next_leg() const {
  if (!has_next_leg(*this)) return std::nullopt;
  Order next = order;
  next.is_async = true;
  next.warnings.clear();
  Keyset& keyset = *next.keyset;
  next.statement = {.sql = keyset.definition->sql, .parameters = keyset.parameters};
  keyset.last = watermarks.back();
  keyset.rows_before = rows_read(*this);
  keyset.pages_before += spool.pages().size();
  return next;
}

void Operation::forget_statement() { input_digest = digest_of(std::exchange(order.statement, {})); }

Json Operation::evidence(std::size_t page, bool in_full) const {
  const std::int64_t elapsed_ms = milliseconds_of(elapsed.value_or(net::now() - started));
  // An async operation has named its trace before its statement ran.
  const std::string trace_id =
      order.is_async || outcome.trace_id.empty() ? trace_id_of(id) : outcome.trace_id;
  if (!in_full) return brief_evidence(id, trace_id, elapsed_ms);

  const Principal& principal = *order.grant.principal();
  const Profile& profile = order.grant.route()->profile;
  Json full = {{"operation_id", order.keyset ? order.keyset->operation_id : id},
               {"trace_id", trace_id},
               {"input_digest", input_digest.empty() ? digest_of(order.statement) : input_digest},
               {"principal", principal.name},
               {"tenant", net::or_null(principal.tenant)},
               {"environment", order.grant.config().environment},
               {"profile", profile.name},
               {"role", principal.role.empty() ? profile.user : principal.role},
               {"policy_version", policy().version},
               {"snapshot", net::or_null(outcome.snapshot)},
               {"page", pages_before(order) + page + 1},
               {"elapsed_ms", elapsed_ms},
               {"budgets", budgets_of(*order.grant.holder().policy)}};
  if (order.keyset && (pages_before(order) > 0 || has_next_leg(*this))) {
    const bool has_rows = finished() && !failed() && page < watermarks.size();
    full["snapshot"] = nullptr;
    full["watermark"] = order.keyset->describe(has_rows ? watermarks[page] : order.keyset->last);
  }
  return full;
}

Envelope page_of(const Operation& operation, std::size_t page, const Minter& mint) {
  Envelope envelope;
  if (!operation.finished()) {
    envelope = still_running(operation, mint);
  } else if (operation.reply) {
    envelope = *operation.reply;
  } else if (std::optional<Error> error = error_for(operation, page)) {
    envelope = Envelope::failure(*std::move(error));
  } else {
    envelope = rows_of(operation, page, mint);
  }
  offer_alternatives(envelope, operation.order.alternatives);
  const bool is_whole = pages_before(operation.order) + page == 0 && !operation.reply &&
                        member(envelope.result, "is_complete") == true;
  envelope.evidence =
      operation.evidence(page, !is_whole || operation.policy().evidence == Evidence::kFull);
  if (page == 0) {
    std::ranges::copy(operation.order.warnings, std::back_inserter(envelope.warnings));
    std::ranges::copy(operation.outcome.notices, std::back_inserter(envelope.warnings));
  }
  return envelope;
}

}  // namespace pgtether::mcp
