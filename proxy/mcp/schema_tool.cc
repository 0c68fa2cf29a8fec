// describe_schema.

#include <fmt/format.h>

#include <utility>

#include "config/wording.h"
#include "proxy/mcp/catalog.h"
#include "proxy/mcp/purposes.h"
#include "proxy/mcp/result_tools.h"
#include "proxy/mcp/suggestions.h"
#include "proxy/mcp/tools.h"

namespace pgtether::mcp {
namespace {

void advise_narrowing(Envelope& page, const Spool&) {
  if (member(page.result, "is_complete") == true) return;
  page.summary += " To find a relation sooner, give a pattern such as *invoice* as name.";
}

Async<Envelope> show(Call& call, std::string sql, std::string argument, bool is_overview) {
  Statement statement{.sql = std::move(sql), .parameters = Json::array({std::move(argument)})};
  auto ordered = call.order(purpose::catalog, std::move(statement));
  if (auto* error = std::get_if<Error>(&ordered)) co_return Envelope::failure(std::move(*error));
  auto& order = std::get<Order>(ordered);
  // These rows are narrow, so bytes are the better measure of a page.
  order.page.rows = call.identity.policy().max_page_rows;
  if (is_overview) order.embellish = advise_narrowing;
  co_return co_await call.perform(std::move(order));
}

bool found_nothing(const Envelope& envelope) { return member(envelope.result, "total_rows") == 0; }

Async<Envelope> describe_schema(Call& call) {
  if (!call.text("continuation").empty()) co_return co_await get_results(call);
  const std::string name(call.text("name"));
  if (name.empty() || name.find_first_of("*%?") != std::string::npos) {
    std::string pattern = name.empty() ? "%" : catalog::like_pattern(name);
    co_return co_await show(call, catalog::overview(), std::move(pattern), true);
  }

  Envelope envelope = co_await show(call, catalog::relation_detail(), name, false);
  if (!found_nothing(envelope)) co_return envelope;
  // It may be a schema.
  envelope = co_await show(call, catalog::overview(), catalog::like_pattern(name + ".*"), true);
  if (!found_nothing(envelope)) co_return envelope;

  Error error = Error::of(
      Fault::kUndefinedTable,
      fmt::format("no relation that this role may read is named {}", config::quote(name)));
  const auto granted = call.grant(purpose::catalog);
  if (const auto* grant = std::get_if<net::Grant>(&granted)) {
    co_await suggest_relations(call.service.connections, *grant, name.substr(name.rfind('.') + 1),
                               error);
  }
  co_return Envelope::failure(std::move(error));
}

}  // namespace

Tool describe_schema_tool() {
  return {
      "describe_schema",
      "List the tables and views, with row estimates. Given one's name, show its columns, keys, "
      "foreign keys in both directions, indexes, enum values and comments.",
      {{"name", Parameter::Type::kText, "A relation, a schema, or a pattern with * and ?."},
       {"continuation", Parameter::Type::kText, "For the next page."}},
      describe_schema};
}

}  // namespace pgtether::mcp
