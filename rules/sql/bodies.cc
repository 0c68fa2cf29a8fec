#include "rules/sql/bodies.h"

#include <algorithm>
#include <iterator>
#include <string>
#include <utility>

#include "rules/sql/calls.h"
#include "rules/sql/commands.h"
#include "rules/sql/words.h"

namespace pgtether::sql {
namespace {

// It bounds the stack, and the number of times that a byte is read.
constexpr int kMaxNesting = 4;

// Backslash escapes stay as they are written.
std::string contents_of(const Token& string) {
  if (const auto plain = plain_string(string)) return std::string(*plain);
  std::string text;
  for (std::size_t at = string.text.find('\'') + 1; at + 1 < string.text.size(); ++at) {
    text += string.text[at];
    if (string.text[at] == '\'') ++at;
  }
  return text;
}

// Most of these words can also name a variable or a column.
bool at_command(const TokenStream& tokens) {
  const Token& word = tokens.current();
  if (word.is_any("create", "grant", "do")) return true;
  if (!word.is_any("alter", "drop", "revoke", "reassign", "copy", "insert", "update", "delete")) {
    return false;
  }
  const Token next = tokens.following();
  return next.is_any('(', "user", "group", "into", "from") ||
         (word.is("alter") && next.is("table")) || (next.is_name() && !is_reserved(next));
}

// Whoever may write a body may run every lesser command. Returns where this one ends.
std::size_t check_command(Reading& reading) {
  Statement inner;
  Reading command{.tokens = reading.tokens,
                  .policy = reading.policy,
                  .statement = inner,
                  .nesting = reading.nesting};
  read_command(command);
  if (command.demands.level() == Access::kUnrestricted) {
    reading.demands.require_unrestricted("code that changes roles or reaches outside the database");
  }
  // A name is empty where format() supplies it.
  std::ranges::copy_if(inner.databases, std::back_inserter(reading.statement.databases),
                       [](const std::string& name) { return !name.empty(); });
  std::ranges::copy(inner.overwritten_columns,
                    std::back_inserter(reading.statement.overwritten_columns));
  return command.tokens.offset();
}

void search_body(Reading& reading) {
  TokenStream& tokens = reading.tokens;
  bool may_start_command = true;
  std::size_t checked_until = 0;
  while (!tokens.done() || tokens.cross_semicolon()) {
    if (may_start_command && tokens.offset() >= checked_until && at_command(tokens)) {
      checked_until = check_command(reading);
    }
    may_start_command = tokens.current().is_any("begin", "then", "else", "loop");
    if (tokens.accept("execute")) {
      if (tokens.accept("format")) tokens.accept('(');
      check_quoted_body(reading);
    } else if (tokens.current().is_name()) {
      read_name(reading, Notation::kUnlikely);
    } else {
      tokens.take();
    }
    may_start_command = may_start_command || tokens.at(';');
  }
}

}  // namespace

void check_quoted_body(Reading& reading) {
  TokenStream& tokens = reading.tokens;
  if (tokens.current().kind != TokenKind::kString) return;
  if (reading.nesting == kMaxNesting) {
    reading.demands.require_unrestricted("code in strings nested more than four deep");
    return;
  }
  const std::string body = contents_of(tokens.current());
  const TokenStream resume = std::exchange(tokens, TokenStream(body, tokens.dialect()));
  ++reading.nesting;
  search_body(reading);
  --reading.nesting;
  tokens = resume;
}

}  // namespace pgtether::sql
