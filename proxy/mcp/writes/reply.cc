#include "proxy/mcp/writes/reply.h"

#include <absl/time/clock.h>
#include <absl/time/time.h>
#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "proxy/mcp/writes/receipts.h"

namespace pgtether::mcp::writes {
namespace {

std::string spell(absl::Time time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", time, absl::UTCTimeZone());
}

Json make_counts(const Changes& changes) {
  const TableEffect total = changes.effect.get_total();
  return {{"rows_changed", total.get_rows_changed().value},
          {"rows_dropped", total.dropped.value},
          {"tables", make_tables_json(changes.effect)},
          {"statements", changes.statements}};
}

std::string format_count(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

// `counts` is a receipt, or the same fields of a dry run. A stored receipt may lack `rows_dropped`
// and `tables`.
std::string describe_counts(const Json& counts, std::string_view drop_verb) {
  const auto get_count = [&](std::string_view key) {
    const Json& value = member(counts, key);
    return value.is_number_unsigned() ? value.get<std::uint64_t>() : 0;
  };
  std::string text = format_count(get_count("rows_changed"), "row");
  if (const std::uint64_t dropped = get_count("rows_dropped"); dropped > 0) {
    text += fmt::format(" and {} {}", drop_verb, format_count(dropped, "row"));
  }
  const auto uncounted = std::ranges::count_if(member(counts, "statements"), [](const Json& entry) {
    return member(entry, "rows_changed").is_null();
  });
  if (uncounted == 0) return text;
  return fmt::format("{} (and {} whose effect is not counted in rows)", text,
                     format_count(static_cast<std::uint64_t>(uncounted), "statement"));
}

Envelope start(std::string summary, const Json& receipt, const Json& counts, bool is_replay) {
  if (const Json& tables = member(counts, "tables"); tables.size() > 1) {
    summary += " More than one table is affected: see `tables`.";
  }
  return {.summary = std::move(summary),
          .result = {{"state", "done"},
                     {"committed", !receipt.is_null()},
                     {"dry_run", receipt.is_null()},
                     {"replayed", is_replay},
                     {"rows_changed", member(counts, "rows_changed")},
                     {"rows_dropped", member(counts, "rows_dropped")},
                     {"tables", member(counts, "tables")},
                     {"statements", member(counts, "statements")},
                     {"receipt", receipt}}};
}

Envelope with_rows(Envelope envelope, const ReturnedRows& rows, const Outcome& outcome) {
  if (rows.statement == 0) return envelope;
  const std::optional<Truncation>& truncation = rows.truncation;
  if (truncation) {
    envelope.summary += fmt::format(
        " PARTIAL: only {} of the {} rows that statement {} returned are shown, and there is no "
        "further page. Do not report totals, rankings or absence from them.",
        rows.kept, rows.total, rows.statement);
  } else if (envelope.result["statements"].size() > 1) {
    envelope.summary += fmt::format(" The rows are those of statement {} alone.", rows.statement);
  }
  envelope.rows = rows.text + ']';
  envelope.result.update({{"rows_from_statement", rows.statement},
                          {"is_complete", !truncation},
                          {"truncation_reason", truncation ? Json(truncation->reason) : Json()},
                          {"limit", truncation ? Json(truncation->limit) : Json()},
                          {"rows_returned", rows.kept},
                          {"bytes_returned", envelope.rows.size()},
                          {"total_rows", rows.total},
                          {"continuation_available", false},
                          {"columns", columns_of(outcome)}});
  return envelope;
}

}  // namespace

Json receipt_for(const Operation& operation, std::uint64_t transaction_id, const Changes& changes) {
  const absl::Time now = absl::Now();
  Json receipt = {{"id", operation.id},
                  {"transaction_id", std::to_string(transaction_id)},
                  {"issued_at", spell(now)},
                  {"expires_at", spell(now + absl::FromChrono(kReceiptLifetime))}};
  receipt.update(make_counts(changes));
  return receipt;
}

Envelope rehearsed(const Changes& changes, const Outcome& outcome) {
  const Json counts = make_counts(changes);
  std::string summary =
      fmt::format("DRY RUN, rolled back: it would change {}.", describe_counts(counts, "drop"));
  return with_rows(start(std::move(summary), Json(), counts, false), changes.returned, outcome);
}

Envelope committed(const Json& receipt, const Changes& changes, const Outcome& outcome) {
  std::string summary = fmt::format("COMMITTED: changed {}.", describe_counts(receipt, "dropped"));
  return with_rows(start(std::move(summary), receipt, receipt, false), changes.returned, outcome);
}

Envelope replayed(const Json& receipt) {
  return start(fmt::format("ALREADY COMMITTED by an earlier call with this key, which changed {}. "
                           "Nothing ran now. Rows that it returned are not kept.",
                           describe_counts(receipt, "dropped")),
               receipt, receipt, true);
}

}  // namespace pgtether::mcp::writes
