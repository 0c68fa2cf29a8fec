#include "proxy/mcp/suggestions.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "config/wording.h"
#include "proxy/mcp/catalog.h"
#include "proxy/mcp/purposes.h"
#include "proxy/mcp/statement.h"
#include "rules/sql/token_stream.h"

namespace pgtether::mcp {
namespace {

// Keeps the nearest of rows that each hold a name, its spelling in SQL, and its relation.
class Nearest : public RowSink {
 public:
  struct Candidate {
    std::size_t distance;
    std::string spelling;
    std::string relation;

    friend auto operator<=>(const Candidate&, const Candidate&) = default;
  };

  explicit Nearest(std::string wanted) : wanted_(std::move(wanted)) {}

  bool take(std::span<const Column>, const Row& row) override {
    constexpr std::size_t kMostSuggestions = 3;
    const std::string_view name = row.at(0).value_or("");
    // "amount" for "total_amount" is a likelier slip than the edits between them suggest.
    const bool overlaps =
        std::min(name.size(), wanted_.size()) > 3 &&
        (name.find(wanted_) != std::string_view::npos || wanted_.find(name) != std::string::npos);
    const std::size_t edits = config::edit_distance(wanted_, name);
    best.insert({overlaps ? std::min<std::size_t>(edits, 2) : edits,
                 std::string(row.at(1).value_or("")), std::string(row.at(2).value_or(""))});
    if (best.size() > kMostSuggestions) best.erase(std::prev(best.end()));
    return true;
  }

  std::set<Candidate> best;

 private:
  std::string wanted_;
};

Task suggest(Connections& connections, const net::Grant& grant, const Statement& candidates,
             std::string wanted, Error& error) {
  net::Visitor visitor = grant.visitor();
  visitor.adapt_policy = purpose::catalog;
  const std::size_t most_edits =
      std::max<std::size_t>(1, std::min(wanted.size() / 2, 2 + wanted.size() / 6));
  Nearest nearest(std::move(wanted));
  Outcome outcome;
  co_await read(connections, net::Grant(grant.runtime(), std::move(visitor)), candidates, nearest,
                outcome);

  std::vector<std::string> names;
  std::set<std::string> relations;
  for (const Nearest::Candidate& candidate : nearest.best) {
    if (candidate.distance > std::min(most_edits, 2 * nearest.best.begin()->distance + 1)) break;
    names.push_back(candidate.spelling);
    if (relations.insert(candidate.relation).second) {
      error.handles.push_back({"describe_schema", {{"name", candidate.relation}}});
    }
  }
  if (names.empty()) {
    // The columns that were tried are those of the statement's own relations.
    const bool knows_relation = error.is(Fault::kUndefinedColumn) && !nearest.best.empty();
    Handle& handle = error.handles.emplace_back(Handle{"describe_schema"});
    if (knows_relation) handle.arguments["name"] = nearest.best.begin()->relation;
    co_return;
  }
  error.hint = fmt::format("Nearest names: {}. {}", fmt::join(names, ", "), error.hint);
  error.details["suggestions"] = std::move(names);
}

std::string name_at(std::string_view text, std::size_t position) {
  for (; position > 1 && !text.empty(); --position) {
    protocol::take(text, sql::character_length(text, sql::Encoding::kUtf8));
  }
  sql::TokenStream tokens(text, {});
  return std::string(tokens.name_of(tokens.take_qualified_name().name).view());
}

// Any of them may be a relation that the statement reads.
Json names_in(std::string_view text) {
  constexpr std::size_t kMostNames = 1'000;
  std::set<std::string> names;
  for (sql::TokenStream tokens(text, {}); !tokens.done() && names.size() < kMostNames;) {
    const sql::Token token = tokens.take();
    if (token.is_name()) names.emplace(tokens.name_of(token).view());
  }
  return names;
}

}  // namespace

Task suggest_relations(Connections& connections, const net::Grant& grant, std::string wanted,
                       Error& error) {
  const Statement candidates{.sql = catalog::relation_names()};
  co_await suggest(connections, grant, candidates, std::move(wanted), error);
}

Task suggest_names(Connections& connections, const net::Grant& grant, std::string_view sql,
                   Error& error) {
  if (!error.is(Fault::kUndefinedTable) && !error.is(Fault::kUndefinedColumn)) co_return;
  std::string wanted = name_at(sql, error.details.value("position", sql.size() + 1));
  if (wanted.empty()) {
    error.handles.push_back({"describe_schema"});
  } else if (error.is(Fault::kUndefinedTable)) {
    co_await suggest_relations(connections, grant, std::move(wanted), error);
  } else {
    const Statement candidates{.sql = catalog::column_names(),
                               .parameters = Json::array({names_in(sql)})};
    co_await suggest(connections, grant, candidates, std::move(wanted), error);
  }
}

}  // namespace pgtether::mcp
