#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "rules/sql/dialect.h"
#include "rules/sql/token.h"

namespace pgtether::sql {

// Cuts SQL text where the server's scanner (scan.l) does, except that an operator comes as one
// symbol per character. It is a position and nothing more, so a copy is a cheap way to look ahead.
class Tokenizer {
 public:
  Tokenizer(std::string_view text, Dialect dialect, std::size_t offset = 0)
      : text_(text), position_(offset), dialect_(dialect) {}

  // Skips white space and comments. After the last token, returns kEnd for ever.
  Token next();

  [[nodiscard]] std::string_view text() const { return text_; }
  [[nodiscard]] Dialect dialect() const { return dialect_; }

 private:
  enum class Escapes : std::uint8_t { kNone, kDoubledQuote, kBackslash };

  Token scan();
  TokenKind scan_token();
  void attach_unicode_escape(Token& token);

  bool skip_blanks();
  void skip_line_comment();
  bool skip_block_comment();

  TokenKind scan_word();
  TokenKind scan_quoted_name();
  TokenKind scan_string(Escapes escapes);
  bool skip_to_closing_quote(Escapes escapes);
  bool continue_string();
  TokenKind scan_dollar();
  TokenKind scan_number();
  bool skip_prefixed_integer();
  void skip_decimal(bool with_underscores);
  void skip_digits(bool with_underscores);

  bool skip_character();
  [[nodiscard]] Escapes default_escapes() const;
  [[nodiscard]] char peek(std::size_t ahead = 0) const {
    return position_ + ahead < text_.size() ? text_[position_ + ahead] : '\0';
  }

  std::string_view text_;
  std::size_t position_;
  Dialect dialect_;
};

}  // namespace pgtether::sql
