#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "rules/sql/token.h"
#include "rules/sql/tokenizer.h"

namespace pgtether::sql {

// The last two parts of a dotted name.
struct QualifiedName {
  Token qualifier;
  Token name;

  [[nodiscard]] bool qualified() const { return qualifier.kind != TokenKind::kEnd; }
};

// The tokens of one statement, with one in view. It stops at a semicolon until told to cross it.
// Copy it to look further ahead.
class TokenStream {
 public:
  TokenStream(std::string_view text, Dialect dialect, std::size_t offset = 0)
      : tokenizer_(text, dialect, offset), current_(tokenizer_.next()), taken_end_(offset) {}

  [[nodiscard]] const Token& current() const { return current_; }
  [[nodiscard]] Token following() const;
  [[nodiscard]] bool done() const {
    return current_.kind == TokenKind::kEnd || current_.kind == TokenKind::kUnreadable ||
           current_.is(';');
  }

  // A phrase is one or more keywords in lower case, with single spaces between them.
  [[nodiscard]] bool at(std::string_view phrase) const { return TokenStream(*this).accept(phrase); }
  [[nodiscard]] bool at(char symbol) const { return current_.is(symbol); }
  bool accept(std::string_view phrase) {
    // Most tries fail on the first letter.
    return current_.kind == TokenKind::kWord && to_lower(current_.text[0]) == phrase[0] &&
           accept_words(phrase);
  }
  bool accept(char symbol);
  template <typename... Choices>
  bool accept_any(const Choices&... choices) {
    return (accept(choices) || ...);
  }

  Token take();
  QualifiedName take_qualified_name();
  // Takes one token, or from an opening parenthesis to its partner.
  void skip();
  // Skips a list in parentheses and returns its length. It gives up on a long one, so that looking
  // ahead from each of many nested calls stays linear.
  std::optional<std::size_t> skip_short_list();
  // Skips to just past `phrase` outside parentheses, or to the end of the statement.
  bool skip_past(std::string_view phrase);
  // Steps over a semicolon, if that is where the stream stopped.
  bool cross_semicolon();
  void skip_empty_statements() {
    while (at(';')) cross_semicolon();
  }

  [[nodiscard]] Name name_of(const Token& token) const { return {token, dialect().encoding}; }
  [[nodiscard]] Dialect dialect() const { return tokenizer_.dialect(); }
  // Where the token in view starts, and where the last one taken ends.
  [[nodiscard]] std::size_t offset() const {
    return static_cast<std::size_t>(current_.text.data() - tokenizer_.text().data());
  }
  [[nodiscard]] std::size_t taken_end() const { return taken_end_; }

 private:
  bool accept_words(std::string_view phrase);
  void advance();

  Tokenizer tokenizer_;
  Token current_;
  std::size_t taken_end_;
};

}  // namespace pgtether::sql
