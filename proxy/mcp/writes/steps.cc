#include "proxy/mcp/writes/steps.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "rules/sql/token_stream.h"

namespace pgtether::mcp::writes {
namespace {

// Each parameter's number, and where it is mentioned.
using Mentions = std::map<std::size_t, std::vector<sql::Span>>;

Mentions find_parameters(std::string_view text, sql::Dialect dialect) {
  Mentions mentions;
  // In these, $1 is a parameter of what they define.
  sql::TokenStream start(text, dialect);
  start.skip_empty_statements();
  if (start.at("prepare")) return mentions;
  if (start.accept_any("create or replace", "create") &&
      start.accept_any("function", "procedure")) {
    return mentions;
  }

  sql::Tokenizer tokens(text, dialect);
  for (sql::Token token = tokens.next(); token.kind != sql::TokenKind::kEnd;
       token = tokens.next()) {
    if (token.kind != sql::TokenKind::kParameter) continue;
    std::size_t number = 0;
    std::from_chars(token.text.data() + 1, token.text.data() + token.text.size(), number);
    const auto offset = static_cast<std::size_t>(token.text.data() - text.data());
    mentions[number].push_back({offset, token.text.size()});
  }
  return mentions;
}

// The server wants a statement's parameters numbered from 1 with no gap. A number can only shrink,
// and is padded, so that an error's position still fits the caller's text.
std::optional<Error> assign_parameters(Step& step, sql::Dialect dialect, const Json& all,
                                       std::vector<bool>& used) {
  for (const auto& [number, spans] : find_parameters(step.sql, dialect)) {
    if (number == 0 || number > all.size()) {
      return Error::of(Fault::kInvalidArgument,
                       fmt::format("sql uses {}, but the length of params is {}",
                                   brief(spans.front().in(step.sql)), all.size()));
    }
    used[number - 1] = true;
    step.parameters.push_back(&all[number - 1]);
    for (const auto [offset, length] : spans) {
      step.sql.replace(offset, length, fmt::format("${:<{}}", step.parameters.size(), length - 1));
    }
  }
  return std::nullopt;
}

std::optional<Error> check_fits_transaction(const sql::Statement& statement_info,
                                            std::size_t number) {
  if (statement_info.copies_in) {
    return Error::of(Fault::kInvalidArgument, "COPY has no stream to read here; use INSERT");
  }
  const bool controls = controls_transaction(statement_info);
  if (!controls && !statement_info.commits_itself) return std::nullopt;
  Error error = Error::from_adapter_trip(
      {Code::kStatementDenied,
       fmt::format("run_write begins and ends the transaction itself, and statement {} {}", number,
                   controls ? "would control it; leave out BEGIN, COMMIT, ROLLBACK and savepoints"
                            : "needs to commit by itself; ask the user to run it")});
  error.hint = "Nothing ran.";
  error.details["statement"] = number;
  return error;
}

}  // namespace

Statement Step::make_statement() const {
  Statement bound{.sql = sql};
  for (const Json* value : parameters) bound.parameters.push_back(*value);
  return bound;
}

std::variant<std::vector<Step>, Error> make_steps(const Statement& script,
                                                  const session::ScriptDialect& dialect,
                                                  const Policy& policy) {
  std::vector<Step> steps;
  std::vector<bool> used(script.parameters.size());
  sql::ScriptReader reader = dialect.make_reader(script.sql);
  while (const std::optional<sql::ScriptStatement> statement = reader.read_next(policy)) {
    if (steps.size() == kMaxStatements) {
      return Error::of(Fault::kInvalidArgument,
                       fmt::format("sql holds more than {} statements; change many rows with one",
                                   kMaxStatements));
    }
    if (auto error = check_fits_transaction(statement->statement_info, steps.size() + 1))
      return *std::move(error);
    steps.push_back({.sql = std::string(statement->text),
                     .position = static_cast<std::size_t>(statement->position)});
    if (auto error =
            assign_parameters(steps.back(), dialect.get_dialect(), script.parameters, used)) {
      return *std::move(error);
    }
  }
  if (steps.empty()) return Error::of(Fault::kInvalidArgument, "sql holds no statement");
  if (const auto unused = std::ranges::find(used, false); unused != used.end()) {
    return Error::of(Fault::kInvalidArgument,
                     fmt::format("no statement uses ${}; parameters are numbered across all of sql",
                                 unused - used.begin() + 1));
  }
  return steps;
}

}  // namespace pgtether::mcp::writes
