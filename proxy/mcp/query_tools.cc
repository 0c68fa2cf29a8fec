// run_sql and explain_query: the tools that take the caller's SQL.

#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include <utility>

#include "proxy/mcp/approved_tools.h"
#include "proxy/mcp/purposes.h"
#include "proxy/mcp/tools.h"
#include "rules/sql/token_stream.h"

namespace pgtether::mcp {
namespace {

using Type = Parameter::Type;

bool sets_access_mode(std::string_view text) {
  sql::TokenStream tokens(text, {});
  tokens.skip_empty_statements();
  if (!tokens.accept_any("set", "reset")) return false;
  tokens.accept_any("session characteristics as", "session", "local");
  const std::string name(tokens.name_of(tokens.current()).view());
  return tokens.at("transaction") || sql::spells(name, "transaction_read_only") ||
         sql::spells(name, "default_transaction_read_only");
}

// What makes no sense in a transaction that the adapter begins and ends. All else is the session's
// to judge.
std::optional<Error> check_fits_one_call(std::string_view text, const Policy& policy, bool runs) {
  sql::StatementReader reader(text, {}, policy);
  const std::optional<sql::Statement> facts = reader.next();
  if (!facts) return Error::of(Fault::kInvalidArgument, "sql holds no statement");
  if (!reader.at_end()) {
    return Error::of(Fault::kSingleStatementRequired, "sql holds more than one statement");
  }
  if (controls_transaction(*facts) || sets_access_mode(text)) {
    return Error::from_adapter_trip(
        {Code::kReadonlyViolation,
         "each call runs in a read-only transaction of its own, which SQL cannot "
         "begin, end or change; send the query alone"});
  }
  // The session's words would have the caller ask for access that it has.
  if (runs && facts->needs > Access::kReadOnly && !facts->refusal) {
    return Error::from_adapter_trip(
        {Code::kReadonlyViolation,
         "this tool only reads, whatever the access level; use run_write"});
  }
  return std::nullopt;
}

std::variant<Order, Error> order_from(const Call& call, std::string prefix, bool runs,
                                      void (*adapt_policy)(Policy&)) {
  const std::string_view text = call.text("sql");
  if (auto error = check_fits_one_call(text, call.identity.policy(), runs)) return *error;
  const Json& parameters = member(call.arguments, "params");
  return call.order(adapt_policy, {std::move(prefix), std::string(text),
                                   parameters.is_null() ? Json::array() : parameters});
}

Async<Envelope> run_sql(Call& call) {
  auto ordered = order_to_read(call, call.flag("async") ? purpose::async_read : purpose::read);
  if (auto* error = std::get_if<Error>(&ordered)) co_return Envelope::failure(std::move(*error));
  auto& order = std::get<Order>(ordered);
  order.alternatives = approved_alternatives(call.identity, order.grant, order.statement.sql);
  co_return co_await call.perform(std::move(order));
}

// A node's own figures come last on its line, after any alias that could pose as them.
std::optional<double> total_cost(std::string_view rows) {
  const std::string_view first_row = rows.substr(0, rows.find("\"],[\""));
  const std::size_t cost = first_row.rfind("(cost=");
  if (cost == std::string_view::npos) return std::nullopt;
  std::string_view figure = first_row.substr(first_row.find("..", cost) + 2);
  double total = 0;
  const bool read = absl::SimpleAtod(std::string(figure.substr(0, figure.find(' '))), &total);
  return read ? std::optional(total) : std::nullopt;
}

void add_cost(Envelope& envelope, const Spool& spool, Limit<double> max_cost) {
  const std::optional<double> cost = total_cost(spool.pages().front().rows);
  if (!cost) return;
  const bool too_costly = exceeds(*cost, max_cost);
  envelope.result["total_cost"] = *cost;
  envelope.result["max_cost"] = max_cost ? Json(*max_cost) : Json();
  envelope.result["within_max_cost"] = !too_costly;

  std::string verdict = fmt::format("Estimated cost {}", *cost);
  if (max_cost) {
    verdict += fmt::format(", {} max_cost ({}){}", too_costly ? "over" : "within", *max_cost,
                           too_costly ? ": run_sql would refuse it" : "");
  }
  const bool is_whole = spool.pages().size() == 1 && member(envelope.result, "is_complete") == true;
  envelope.summary = is_whole ? verdict + "." : fmt::format("{} {}.", envelope.summary, verdict);
}

Async<Envelope> explain_query(Call& call) {
  const bool runs = call.flag("analyze");
  // The list of options keeps the caller's text from adding any.
  auto ordered =
      order_from(call, runs ? "EXPLAIN (ANALYZE) " : "EXPLAIN (COSTS) ", runs, purpose::read);
  if (auto* error = std::get_if<Error>(&ordered)) co_return Envelope::failure(std::move(*error));
  auto& order = std::get<Order>(ordered);
  order.page.rows = call.identity.policy().max_page_rows;
  order.page.shortens_lines = true;
  order.embellish = [max_cost = call.identity.policy().max_cost](
                        Envelope& page, const Spool& spool) { add_cost(page, spool, max_cost); };
  co_return co_await call.perform(std::move(order));
}

}  // namespace

std::variant<Order, Error> order_to_read(const Call& call, void (*adapt_policy)(Policy&)) {
  return order_from(call, "", /*runs=*/true, adapt_policy);
}

Parameter sql_parameter() { return {"sql", Type::kText, "One PostgreSQL statement.", true}; }

Parameter params_parameter() { return {"params", Type::kList, "Values for $1, $2, ..."}; }

Tool run_sql_tool() {
  return {
      .name = "run_sql",
      .description =
          "Run one read-only SQL statement. Results come in pages: unless result.is_complete is "
          "true, the rows are only a part, so never derive totals, rankings or absence from them. "
          "Aggregate in SQL instead. Nothing carries over to the next call.",
      .parameters = {sql_parameter(),
                     params_parameter(),
                     {"page_rows", Type::kCount, "Most rows in a page."},
                     {"page_bytes", Type::kCount, "Most bytes of rows in a page."},
                     {"require_complete", Type::kFlag, "Fail rather than return a partial result."},
                     {"async", Type::kFlag, "Answer at once; fetch the result with get_results."}},
      .run = run_sql,
      .takes_sql = true};
}

Tool explain_query_tool() {
  return {.name = "explain_query",
          .description = "Show a statement's plan and estimated cost, without running it.",
          .parameters = {sql_parameter(),
                         params_parameter(),
                         {"analyze", Type::kFlag,
                          "Also run it, read-only, and show actual rows and times."}},
          .run = explain_query,
          .takes_sql = true};
}

}  // namespace pgtether::mcp
