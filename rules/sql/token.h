#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "rules/sql/ascii.h"
#include "rules/sql/dialect.h"

namespace pgtether::sql {

enum class TokenKind : std::uint8_t {
  kEnd,
  // The rest of the text, from a point where the server's reading of it is not certain.
  kUnreadable,
  kWord,        // unquoted: a keyword or a name
  kBareName,    // unquoted, but after a dot, where no word is a keyword
  kQuotedName,  // "…" or U&"…"
  kString,      // in any quoting
  kNumber,
  kParameter,
  kSymbol,  // one character of punctuation or of an operator
};

struct Token {
  TokenKind kind = TokenKind::kEnd;
  char unicode_escape = '\\';  // of U&"…"
  std::string_view text;

  // `keyword` is in lower case.
  [[nodiscard]] bool is(std::string_view keyword) const {
    return kind == TokenKind::kWord && spells(text, keyword);
  }
  [[nodiscard]] bool is(char symbol) const {
    return kind == TokenKind::kSymbol && text[0] == symbol;
  }
  template <typename... Choices>
  [[nodiscard]] bool is_any(const Choices&... choices) const {
    return (is(choices) || ...);
  }
  [[nodiscard]] bool is_name() const {
    return kind == TokenKind::kWord || kind == TokenKind::kBareName ||
           kind == TokenKind::kQuotedName;
  }
};

// A name as the server spells it: unquoted or folded to lower case, and truncated.
class Name {
 public:
  static constexpr std::size_t kMaxBytes = 63;

  // Empty if `token` is not a name.
  Name(const Token& token, Encoding encoding);

  [[nodiscard]] std::string_view view() const { return {bytes_.data(), size_}; }
  friend bool operator==(const Name& name, std::string_view text) { return name.view() == text; }

 private:
  void fold(std::string_view word, Encoding encoding);
  void unquote(const Token& token, Encoding encoding);
  // False once the name is full.
  bool append(std::string_view character);

  std::array<char, kMaxBytes> bytes_{};
  std::uint8_t size_ = 0;
};

// The value of a string that is written out in one piece with no escapes. Callers treat any other
// as they treat a computed value.
std::optional<std::string_view> plain_string(const Token& token);

}  // namespace pgtether::sql
