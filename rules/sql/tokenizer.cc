#include "rules/sql/tokenizer.h"

#include <algorithm>
#include <optional>

#include "rules/sql/ascii.h"

// Quotes, dollar signs, comment marks and newlines are never a later byte of a character in any
// client encoding, so they can be searched for bytewise. Letters, digits and backslashes can be.
namespace pgtether::sql {
namespace {

constexpr std::size_t kNotFound = std::string_view::npos;

constexpr bool starts_word(char c) { return is_letter(c) || c == '_' || !is_ascii(c); }
constexpr bool continues_tag(char c) { return starts_word(c) || is_digit(c); }
constexpr bool continues_word(char c) { return continues_tag(c) || c == '$'; }

constexpr bool is_digit_in_base(char c, char base) {
  switch (base) {
    case 'x':
      return is_digit(c) || (to_lower(c) >= 'a' && to_lower(c) <= 'f');
    case 'o':
      return c >= '0' && c <= '7';
    case 'b':
      return c == '0' || c == '1';
    default:
      return false;
  }
}

bool has_unicode_escapes(const Token& token) {
  return (token.kind == TokenKind::kQuotedName || token.kind == TokenKind::kString) &&
         to_lower(token.text[0]) == 'u';
}

}  // namespace

Token Tokenizer::next() {
  const std::size_t start = position_;
  Token token = scan();
  if (has_unicode_escapes(token)) attach_unicode_escape(token);
  // Without the layout of characters, or with one that may become an escape, nothing is certain.
  if ((dialect_.encoding == Encoding::kUnknown ||
       (dialect_.encoding == Encoding::kShiftJis && has_unicode_escapes(token))) &&
      !is_ascii(text_.substr(start, position_ - start))) {
    token.kind = TokenKind::kUnreadable;
  }
  if (token.kind == TokenKind::kUnreadable) {
    token.text = text_.substr(static_cast<std::size_t>(token.text.data() - text_.data()));
    position_ = text_.size();
  }
  return token;
}

Token Tokenizer::scan() {
  const bool comments_end = skip_blanks();
  const std::size_t start = position_;
  const TokenKind kind = comments_end ? scan_token() : TokenKind::kUnreadable;
  return {.kind = kind, .text = text_.substr(start, position_ - start)};
}

TokenKind Tokenizer::scan_token() {
  if (position_ == text_.size()) return TokenKind::kEnd;
  const char first = peek();
  if (starts_word(first)) return scan_word();
  if (is_digit(first) || (first == '.' && is_digit(peek(1)))) return scan_number();
  if (first == '\'') return scan_string(default_escapes());
  if (first == '"') return scan_quoted_name();
  if (first == '$') return scan_dollar();
  ++position_;
  return TokenKind::kSymbol;
}

// Makes `UESCAPE '!'` part of the token before it, as the server's parser does.
void Tokenizer::attach_unicode_escape(Token& token) {
  Tokenizer ahead = *this;
  if (!ahead.scan().is("uescape")) return;
  const Token literal = ahead.scan();
  const std::optional<std::string_view> escape =
      literal.text == R"('\')" ? "\\" : plain_string(literal);
  if (!escape || escape->size() != 1) {
    token.kind = TokenKind::kUnreadable;
    return;
  }
  token.unicode_escape = escape->front();
  token.text = {token.text.data(), token.text.size() + (ahead.position_ - position_)};
  position_ = ahead.position_;
}

// Stops at the start of a comment that does not end, and returns false.
bool Tokenizer::skip_blanks() {
  while (true) {
    const char c = peek();
    if (is_space(c)) {
      ++position_;
    } else if (c == '-' && peek(1) == '-') {
      skip_line_comment();
    } else if (c == '/' && peek(1) == '*') {
      if (!skip_block_comment()) return false;
    } else {
      return true;
    }
  }
}

void Tokenizer::skip_line_comment() {
  while (position_ < text_.size() && !is_newline(peek())) ++position_;
}

bool Tokenizer::skip_block_comment() {
  std::size_t depth = 0;
  for (std::size_t at = position_; at + 1 < text_.size(); ++at) {
    if (text_[at] == '/' && text_[at + 1] == '*') {
      ++depth;
      ++at;
    } else if (text_[at] == '*' && text_[at + 1] == '/') {
      ++at;
      if (--depth == 0) {
        position_ = at + 1;
        return true;
      }
    }
  }
  return false;
}

// A word, or the string or name to which its first letter is a prefix.
TokenKind Tokenizer::scan_word() {
  const char prefix = to_lower(peek());
  if (peek(1) == '\'' && (prefix == 'e' || prefix == 'n' || prefix == 'b' || prefix == 'x')) {
    ++position_;
    if (prefix == 'n') return scan_string(default_escapes());
    return scan_string(prefix == 'e' ? Escapes::kBackslash : Escapes::kNone);
  }
  if (prefix == 'u' && peek(1) == '&' && (peek(2) == '\'' || peek(2) == '"')) {
    position_ += 2;
    return peek() == '"' ? scan_quoted_name() : scan_string(Escapes::kDoubledQuote);
  }
  while (continues_word(peek())) {
    if (!skip_character()) return TokenKind::kUnreadable;
  }
  return TokenKind::kWord;
}

TokenKind Tokenizer::scan_quoted_name() {
  while (peek() == '"') {
    const std::size_t close = text_.find('"', position_ + 1);
    if (close == kNotFound) return TokenKind::kUnreadable;
    position_ = close + 1;
  }
  return TokenKind::kQuotedName;
}

TokenKind Tokenizer::scan_string(Escapes escapes) {
  while (true) {
    ++position_;
    if (!skip_to_closing_quote(escapes)) return TokenKind::kUnreadable;
    ++position_;
    const bool doubled = escapes != Escapes::kNone && peek() == '\'';
    if (!doubled && !continue_string()) return TokenKind::kString;
  }
}

bool Tokenizer::skip_to_closing_quote(Escapes escapes) {
  if (escapes != Escapes::kBackslash) {
    position_ = std::min(text_.find('\'', position_), text_.size());
  }
  while (position_ < text_.size() && peek() != '\'') {
    if (peek() == '\\' && position_ + 1 < text_.size()) ++position_;
    if (!skip_character()) return false;
  }
  return position_ < text_.size();
}

// A string goes on, with the same escapes, at a quote that follows white space with a newline in
// it. Line comments count as white space here, and block comments do not.
bool Tokenizer::continue_string() {
  const std::size_t end = position_;
  bool saw_newline = false;
  while (is_space(peek()) || (peek() == '-' && peek(1) == '-')) {
    if (peek() == '-') {
      skip_line_comment();
    } else {
      saw_newline = saw_newline || is_newline(peek());
      ++position_;
    }
  }
  if (saw_newline && peek() == '\'') return true;
  position_ = end;
  return false;
}

TokenKind Tokenizer::scan_dollar() {
  const std::size_t start = position_++;
  if (is_digit(peek())) {
    skip_digits(false);
    return TokenKind::kParameter;
  }
  while (continues_tag(peek())) {
    if (!skip_character()) return TokenKind::kUnreadable;
  }
  if (peek() != '$') {
    position_ = start + 1;
    return TokenKind::kSymbol;
  }
  const std::string_view delimiter = text_.substr(start, ++position_ - start);
  // The server compares tags after conversion, which maps some East Asian characters to one.
  if (dialect_.encoding > Encoding::kSingleByte && !is_ascii(delimiter)) {
    return TokenKind::kUnreadable;
  }
  const std::size_t close = text_.find(delimiter, position_);
  if (close == kNotFound) return TokenKind::kUnreadable;
  position_ = close + delimiter.size();
  return TokenKind::kString;
}

// 0x1F and 1_000 are numbers from version 16 on, and a number and then a word up to version 14.
// Where they run on into a word only the old reading can be valid, so that one is taken.
TokenKind Tokenizer::scan_number() {
  const std::size_t start = position_;
  if (!skip_prefixed_integer()) skip_decimal(true);
  if (continues_word(peek())) {
    position_ = start;
    skip_decimal(false);
  }
  return TokenKind::kNumber;
}

bool Tokenizer::skip_prefixed_integer() {
  if (peek() != '0') return false;
  const char base = to_lower(peek(1));
  std::size_t length = 2;
  while (true) {
    const std::size_t digit = length + (peek(length) == '_' ? 1 : 0);
    if (!is_digit_in_base(peek(digit), base)) break;
    length = digit + 1;
  }
  if (length > 2) position_ += length;
  return length > 2;
}

void Tokenizer::skip_decimal(bool with_underscores) {
  skip_digits(with_underscores);
  if (peek() == '.' && peek(1) != '.') {
    ++position_;
    skip_digits(with_underscores);
  }
  if (to_lower(peek()) != 'e') return;
  const std::size_t digits = peek(1) == '+' || peek(1) == '-' ? 2 : 1;
  if (!is_digit(peek(digits))) return;
  position_ += digits;
  skip_digits(with_underscores);
}

void Tokenizer::skip_digits(bool with_underscores) {
  while (is_digit(peek())) {
    ++position_;
    if (with_underscores && peek() == '_' && is_digit(peek(1))) ++position_;
  }
}

// False at a character that may reach the server's scanner as ASCII.
bool Tokenizer::skip_character() {
  if (is_ascii(peek()) || dialect_.encoding == Encoding::kUtf8) {
    ++position_;
    return true;
  }
  const std::string_view rest = text_.substr(position_);
  position_ += character_length(rest, dialect_.encoding);
  return !may_convert_to_ascii(rest, dialect_.encoding);
}

Tokenizer::Escapes Tokenizer::default_escapes() const {
  return dialect_.standard_conforming_strings ? Escapes::kDoubledQuote : Escapes::kBackslash;
}

}  // namespace pgtether::sql
