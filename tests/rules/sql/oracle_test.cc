// Random texts, read by us and by PostgreSQL's own scanner and parser in libpg_query.
#include <pg_query.h>

#include <algorithm>
#include <array>
#include <optional>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "rules/sql/tokenizer.h"
#include "tests/rules/sql/support.h"

namespace pgtether::sql {
namespace {

using Pieces = std::vector<std::string>;

// Reads the few fields that a ScanResult has, which saves linking protobuf.
class Protobuf {
 public:
  explicit Protobuf(std::string_view bytes) : rest_(bytes) {}

  [[nodiscard]] bool done() const { return rest_.empty(); }
  std::size_t field() { return number() >> 3U; }
  std::size_t number() {
    std::size_t value = 0;
    for (unsigned shift = 0;; shift += 7) {
      const auto byte = static_cast<unsigned char>(rest_.front());
      rest_.remove_prefix(1);
      value |= std::size_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return value;
    }
  }
  Protobuf message() {
    const std::size_t size = number();
    const Protobuf inner(rest_.substr(0, size));
    rest_.remove_prefix(size);
    return inner;
  }

 private:
  std::string_view rest_;
};

struct Start {
  std::size_t offset;
  TokenKind kind;
  friend bool operator==(Start, Start) = default;
};

// By the numbers of enum Token in pg_query.proto. Comments have no kind.
std::optional<TokenKind> kind_of(std::size_t token, char first) {
  if (token == 258) return first == '"' ? TokenKind::kQuotedName : TokenKind::kWord;
  if (token == 259) return TokenKind::kQuotedName;
  if (token == 260 || token == 266) return TokenKind::kNumber;
  if (token >= 261 && token <= 264) return TokenKind::kString;
  if (token == 267) return TokenKind::kParameter;
  if (token == 275 || token == 276) return std::nullopt;
  return token > 276 ? TokenKind::kWord : TokenKind::kSymbol;
}

void add_start(std::vector<Start>& starts, std::string_view text, Protobuf token) {
  std::array<std::size_t, 6> fields{};
  while (!token.done()) {
    const std::size_t field = token.field();
    fields.at(field) = token.number();
  }
  const std::size_t offset = fields[1];
  const std::optional<TokenKind> kind = kind_of(fields[4], text[offset]);
  if (!kind) return;
  const std::size_t count = kind == TokenKind::kSymbol ? fields[2] - offset : 1;
  for (std::size_t i = 0; i < count; ++i) starts.push_back({offset + i, *kind});
}

std::optional<std::vector<Start>> their_tokens(const std::string& text) {
  const PgQueryScanResult result = pg_query_scan(text.c_str());
  std::optional<std::vector<Start>> starts;
  if (result.error == nullptr) {
    starts.emplace();
    for (Protobuf scan({result.pbuf.data, result.pbuf.len}); !scan.done();) {
      if (scan.field() == 1) {
        scan.number();
      } else {
        add_start(*starts, text, scan.message());
      }
    }
  }
  pg_query_free_scan_result(result);
  return starts;
}

std::vector<Start> our_tokens(std::string_view text) {
  std::vector<Start> starts;
  Tokenizer tokenizer(text, {});
  for (Token token = tokenizer.next(); token.kind != TokenKind::kEnd; token = tokenizer.next()) {
    starts.push_back({static_cast<std::size_t>(token.text.data() - text.data()), token.kind});
  }
  return starts;
}

// The offset just past each statement's semicolon.
std::optional<std::vector<std::size_t>> their_ends(const std::string& text) {
  const PgQuerySplitResult result = pg_query_split_with_parser(text.c_str());
  std::optional<std::vector<std::size_t>> ends;
  if (result.error == nullptr) {
    ends.emplace();
    for (const auto* statement :
         std::span(result.stmts, static_cast<std::size_t>(result.n_stmts))) {
      const int semicolon = statement->stmt_location + statement->stmt_len;
      ends->push_back(std::min(static_cast<std::size_t>(semicolon) + 1, text.size()));
    }
  }
  pg_query_free_split_result(result);
  return ends;
}

std::vector<std::size_t> our_ends(std::string_view text, Dialect dialect = {}) {
  const Policy policy;
  std::vector<std::size_t> ends;
  StatementReader reader(text, dialect, policy);
  while (const auto statement = reader.next()) {
    ends.push_back(statement->span.offset + statement->span.length);
  }
  return ends;
}

std::optional<std::string> their_tree(const std::string& text) {
  const PgQueryParseResult result = pg_query_parse(text.c_str());
  std::optional<std::string> tree;
  if (result.error == nullptr) tree = result.parse_tree;
  pg_query_free_parse_result(result);
  return tree;
}

class Oracle : public testing::TestWithParam<unsigned> {
 protected:
  const std::string& any_of(const Pieces& pieces) { return pieces[random_() % pieces.size()]; }

  std::string join(const Pieces& pieces, unsigned most, std::string_view separator = {}) {
    std::string text;
    for (auto count = 1 + (random_() % most); count > 0; --count) {
      text.append(any_of(pieces)).append(separator);
    }
    return text;
  }

  // Fills each # with a name and each @ with another query.
  std::string query(const Pieces& forms, const Pieces& names) {
    std::string text = "@";
    for (int left = 4; true; --left) {
      const std::size_t hole = text.find('@');
      if (hole == std::string::npos) break;
      text.replace(hole, 1, left > 0 ? any_of(forms) : "select #");
    }
    for (std::size_t hole = 0; (hole = text.find('#')) != std::string::npos;) {
      text.replace(hole, 1, any_of(names));
    }
    return text;
  }

 private:
  std::mt19937 random_{GetParam()};
};

const Pieces& fragments() {
  // No N'…', which the scanner returns as two tokens, and no "..", which is valid nowhere in SQL.
  static const Pieces kPieces = {"'",   "'",    "''", "\"",  "\\", "e'", "E'", "b'",    "x'",
                                 "u&'", "U&\"", "$$", "$a$", "$",  "$1", "/*", "*/",    "--",
                                 "\n",  "\r",   " ",  " ",   "\t", ";",  "(",  ")",     ",",
                                 " .",  "1",    "0",  "e",   "a",  "_",  "é",  "+",     "-",
                                 "*",   "/",    "<",  "=",   "::", "&",  "u",  "select"};
  return kPieces;
}

TEST_P(Oracle, TokensStartWhereTheScannerStartsThem) {
  int compared = 0;
  for (int round = 0; round < 10'000; ++round) {
    const std::string text = join(fragments(), 12);
    const auto expected = their_tokens(text);
    if (!expected) continue;
    ++compared;
    ASSERT_TRUE(our_tokens(text) == *expected) << text;
  }
  EXPECT_GT(compared, 2'000);
}

TEST_P(Oracle, StatementsEndWhereTheParserEndsThem) {
  const Pieces statements = {
      "",
      "select ';'",
      "select 1 /* ; */",
      "begin",
      "end",
      "select begin atomic",
      "select case when true then 1 end end",
      "do $x$ begin; end $x$",
      "create rule r as on insert to t do (select 1; ; delete from u;)",
      "create or replace rule r as on insert to t do nothing",
      "create function f() returns int begin atomic end",
      "create function f() returns int return (select begin atomic)",
      "create function begin(begin atomic) returns begin language sql as 'a;b'",
      "create procedure p() begin atomic select 1 case; select 2 end; ; end",
      "create or replace function f() returns int begin atomic return case 1 when 1 then 2 end; "
      "end"};
  for (int round = 0; round < 500; ++round) {
    const std::string text = join(statements, 5, ";") + "select 1";
    ASSERT_EQ(our_ends(text), their_ends(text)) << text;
  }
}

TEST_P(Oracle, AQueryIsRefusedExactlyWhenItsTreeWrites) {
  const Pieces names = {"a",     "insert", "update", "delete",    "merge",        "share",
                        "key",   "set",    "values", "recursive", "materialized", "search",
                        "cycle", "rows",   "into",   "for",       "from",         "with",
                        "table", "as",     "is",     "distinct",  "\"into\""};
  const Pieces forms = {"select #",
                        "select # #, #.#",
                        "select 1 as # from # #",
                        "select (#) # from #",
                        "select substring(# for #), (@)",
                        "select # from (@) # join # on #.# is distinct from #",
                        "select xmlelement(name #, #)",
                        "(@)",
                        "(@) union (@)",
                        "table #",
                        "values (#)",
                        "with # as (@) @",
                        "with recursive # (#) as not materialized (@), # as (@) @",
                        "with # as (@) search depth first by #, # set # cycle # set # using # @",
                        "select # as # into #",
                        "(@) for update",
                        "select #.# for key share",
                        "delete from #",
                        "update # set # = #",
                        "insert into # values (#)",
                        "merge into # using # on # when matched then delete"};
  int compared = 0;
  for (int round = 0; round < 3'000; ++round) {
    const std::string text = query(forms, names);
    const auto tree = their_tree(text);
    if (!tree) continue;
    ++compared;
    const Texts marks = {"InsertStmt", "UpdateStmt", "DeleteStmt",
                         "MergeStmt",  "intoClause", "lockingClause"};
    const bool writes = std::ranges::any_of(
        marks, [&](std::string_view mark) { return tree->find(mark) != std::string::npos; });
    ASSERT_EQ(read(text).refusal.has_value(), writes) << text;
  }
  EXPECT_GT(compared, 500);
}

TEST_P(Oracle, AnyTextIsReadToItsEndInEveryDialect) {
  Pieces pieces = fragments();
  for (const char* word :
       {"with",       "as",   "from",    "create",           "function", "rule",    "begin atomic",
        "explain",    "copy", "set",     "set_config(",      "prepare",  "declare", "do",
        "drop table", "into", "uescape", "generate_series(", "[",        "]",       "\x81"}) {
    pieces.push_back(std::string(word) + ' ');
  }
  for (int round = 0; round < 5'000; ++round) {
    const std::string text = join(pieces, 16);
    const Dialect dialect{round % 3 == 0, static_cast<Encoding>(round % 10)};
    const auto ends = our_ends(text, dialect);
    ASSERT_TRUE(StatementReader(text, dialect, {}, ends.empty() ? 0 : ends.back()).at_end())
        << text;
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, Oracle, testing::Values(1U, 2U, 3U));

}  // namespace
}  // namespace pgtether::sql
