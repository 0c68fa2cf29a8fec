// The tokenizer and all that reads statements from its tokens.

#include <pg_query.h>

#include <algorithm>
#include <string>
#include <tuple>
#include <vector>

#include "rules/sql/statement.h"
#include "rules/sql/tokenizer.h"
#include "tests/fuzz/fuzzer.h"

namespace pgtether::fuzz {
namespace {

using sql::Statement;
using Statements = std::vector<Statement>;

// Tokens follow one another within the text, and the end is reached.
void tokenize(std::string_view text, sql::Dialect dialect) {
  sql::Tokenizer tokenizer(text, dialect);
  const char* end = text.data();
  for (auto token = tokenizer.next(); token.kind != sql::TokenKind::kEnd;
       token = tokenizer.next()) {
    require(token.text.data() >= end);
    require(!token.text.empty() || token.kind == sql::TokenKind::kUnreadable);
    end = token.text.data() + token.text.size();
    require(end <= text.data() + text.size());
    require(sql::Name(token, dialect.encoding).view().size() <= sql::Name::kMaxBytes);
  }
}

Statements read_all(std::string_view text, sql::Dialect dialect, Access access) {
  const Policy policy{.access = access};
  Statements statements;
  std::size_t end = 0;
  for (sql::StatementReader reader(text, dialect, policy); auto statement = reader.next();) {
    require(statement->span.offset >= end && statement->span.length > 0);
    end = statement->span.offset + statement->span.length;
    require(end <= text.size() && statement->body.offset + statement->body.length <= end);
    require(statement->needs <= access || statement->refusal);
    statements.push_back(*statement);
  }
  return statements;
}

auto verdict(const Statement& it) {
  return std::tuple(it.span.length, it.kind, it.needs, it.refusal.has_value(), it.changes,
                    it.settings, it.pure_read, it.is_plain_insert, it.commits_itself, it.copies_in);
}

bool any_refused(const Statements& statements) {
  return std::ranges::any_of(statements, [](const auto& it) { return it.refusal.has_value(); });
}

// PostgreSQL's own parser must find no statement that the proxy has not judged.
void compare_with_server(std::string_view text, const Statements& statements) {
  const PgQuerySplitResult split = pg_query_split_with_parser(std::string(text).c_str());
  require(split.error != nullptr || std::ssize(statements) == split.n_stmts);
  pg_query_free_split_result(split);
}

// The last byte chooses the dialect and the access level. A line break chooses the defaults, so any
// line of SQL is a good seed.
void read_statements(std::string_view input) {
  if (input.empty()) return;
  const unsigned choice = static_cast<unsigned char>(input.back() ^ '\n');
  input.remove_suffix(1);
  const std::string_view text = input.substr(0, input.find('\0'));
  const sql::Dialect dialect{(choice & 1U) == 0, static_cast<sql::Encoding>((choice >> 3U) % 10)};
  const auto access = static_cast<Access>(choice >> 1U & 3U);

  tokenize(text, dialect);
  const Statements statements = read_all(text, dialect, access);
  // A session sends a Query's statements up one at a time.
  for (const Statement& statement : statements) {
    if (statements.size() == 1) break;
    const Statements alone = read_all(statement.span.in(text), dialect, access);
    require(alone.size() == 1 && verdict(alone.front()) == verdict(statement));
  }
  if (dialect != sql::Dialect()) {
    if (dialect.encoding == sql::Encoding::kUnknown || sql::depends_on_dialect(text)) return;
    require(std::ranges::equal(statements, read_all(text, {}, access), {}, verdict, verdict));
  } else if (!any_refused(statements)) {
    require(!any_refused(read_all(text, dialect, Access::kUnrestricted)));
    compare_with_server(text, statements);
  }
}

// scripts/fuzz adds the SQL of the unit tests.
Seeds seeds() {
  return {
      "select 'a''b', e'\\'', $x$;$x$, U&\"d!0061\" UESCAPE '!' /* /* ; */ */ -- ;\n; table t\n",
      "select '\\'; delete from t --'\x0b", "select '\x83\x5c'; commit --'\x23",
      "create function f() returns int begin atomic select case when a then 1 end; end; end\x0c",
      "create rule r as on insert to t do (delete from a; notify b); vacuum\x0c"};
}

}  // namespace
}  // namespace pgtether::fuzz

PGTETHER_FUZZ(pgtether::fuzz::read_statements, pgtether::fuzz::seeds)
