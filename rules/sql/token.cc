#include "rules/sql/token.h"

#include <algorithm>
#include <charconv>

namespace pgtether::sql {
namespace {

// Consumes XXXX or +XXXXXX. The server rejects a malformed escape, so its value does not matter.
std::uint32_t take_code_unit(std::string_view& text) {
  const bool is_long = text.starts_with('+');
  if (is_long) text.remove_prefix(1);
  const std::string_view digits = text.substr(0, is_long ? 6 : 4);
  text.remove_prefix(digits.size());
  std::uint32_t value = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), value, 16);
  return value;
}

// Consumes what follows an escape character, and the second half of a surrogate pair.
std::uint32_t take_code_point(std::string_view& text) {
  const std::uint32_t first = take_code_unit(text);
  if (first < 0xd800 || first > 0xdbff || text.empty()) return first;
  text.remove_prefix(1);
  return 0x10000 + ((first & 0x3ffU) << 10U) + (take_code_unit(text) & 0x3ffU);
}

std::string_view encode_utf8(std::uint32_t code_point, std::array<char, 4>& buffer) {
  constexpr std::array<std::uint32_t, 3> kLimits = {0x80, 0x800, 0x10000};
  constexpr std::array<std::uint32_t, 4> kLeads = {0x00, 0xc0, 0xe0, 0xf0};
  const auto trailing =
      static_cast<std::size_t>(std::ranges::upper_bound(kLimits, code_point) - kLimits.begin());
  for (std::size_t i = trailing; i > 0; --i, code_point >>= 6U) {
    buffer.at(i) = static_cast<char>(0x80U | (code_point & 0x3fU));
  }
  buffer[0] = static_cast<char>(kLeads.at(trailing) | code_point);
  return {buffer.data(), trailing + 1};
}

}  // namespace

Name::Name(const Token& token, Encoding encoding) {
  if (token.kind == TokenKind::kQuotedName) {
    unquote(token, encoding);
  } else if (token.is_name()) {
    fold(token.text, encoding);
  }
}

void Name::fold(std::string_view word, Encoding encoding) {
  while (size_ < word.size() && size_ < kMaxBytes) {
    if (is_ascii(word[size_])) {
      bytes_.at(size_) = to_lower(word[size_]);
      ++size_;
    } else if (!append(word.substr(size_, character_length(word.substr(size_), encoding)))) {
      return;
    }
  }
}

void Name::unquote(const Token& token, Encoding encoding) {
  const bool has_escapes = token.text[0] != '"';
  std::string_view rest = token.text.substr(token.text.find('"') + 1);
  std::array<char, 4> buffer{};
  while (!rest.empty()) {
    std::string_view character = rest.substr(0, character_length(rest, encoding));
    rest.remove_prefix(character.size());
    const char first = character[0];
    if (first == '"' || (has_escapes && first == token.unicode_escape)) {
      if (rest.starts_with(first)) {
        rest.remove_prefix(1);
      } else if (first == '"') {
        return;
      } else {
        character = encode_utf8(take_code_point(rest), buffer);
      }
    }
    if (!append(character)) return;
  }
}

bool Name::append(std::string_view character) {
  if (size_ + character.size() > kMaxBytes) return false;
  for (const char byte : character) bytes_.at(size_++) = byte;
  return true;
}

std::optional<std::string_view> plain_string(const Token& token) {
  if (token.kind != TokenKind::kString) return std::nullopt;
  std::string_view text = token.text;
  if (text[0] == '$') {
    const std::size_t delimiter = text.find('$', 1) + 1;
    return text.substr(delimiter, text.size() - (2 * delimiter));
  }
  if (to_lower(text[0]) == 'e') text.remove_prefix(1);
  if (text[0] != '\'') return std::nullopt;
  text = text.substr(1, text.size() - 2);
  if (text.find_first_of("'\\") != std::string_view::npos) return std::nullopt;
  return text;
}

}  // namespace pgtether::sql
