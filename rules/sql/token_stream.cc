#include "rules/sql/token_stream.h"

namespace pgtether::sql {

Token TokenStream::following() const {
  TokenStream ahead = *this;
  ahead.take();
  return ahead.current_;
}

bool TokenStream::accept_words(std::string_view phrase) {
  TokenStream ahead = *this;
  while (true) {
    const std::size_t space = phrase.find(' ');
    if (!ahead.current_.is(phrase.substr(0, space))) return false;
    ahead.advance();
    if (space == std::string_view::npos) break;
    phrase.remove_prefix(space + 1);
  }
  *this = ahead;
  return true;
}

bool TokenStream::accept(char symbol) {
  if (!at(symbol)) return false;
  advance();
  return true;
}

Token TokenStream::take() {
  const Token taken = current_;
  if (!done()) advance();
  return taken;
}

QualifiedName TokenStream::take_qualified_name() {
  QualifiedName result;
  if (!current_.is_name()) return result;
  result.name = take();
  while (accept('.') && current_.is_name()) {
    result.qualifier = result.name;
    result.name = take();
  }
  return result;
}

void TokenStream::skip() {
  if (!take().is('(')) return;
  for (std::size_t depth = 1; depth > 0 && !done(); advance()) {
    if (at('(')) ++depth;
    if (at(')')) --depth;
  }
}

std::optional<std::size_t> TokenStream::skip_short_list() {
  constexpr int kMaxTokens = 64;
  std::size_t length = 1;
  int depth = 0;
  for (int count = 0; count < kMaxTokens; ++count) {
    const Token token = take();
    if (token.is_any('(', '[')) ++depth;
    if (token.is(',') && depth == 1) ++length;
    if (token.is_any(')', ']') && --depth == 0) return length;
  }
  return std::nullopt;
}

bool TokenStream::skip_past(std::string_view phrase) {
  for (; !done(); skip()) {
    if (accept(phrase)) return true;
  }
  return false;
}

bool TokenStream::cross_semicolon() { return accept(';'); }

void TokenStream::advance() {
  const bool after_dot = at('.');
  taken_end_ = offset() + current_.text.size();
  current_ = tokenizer_.next();
  if (after_dot && current_.kind == TokenKind::kWord) current_.kind = TokenKind::kBareName;
}

}  // namespace pgtether::sql
