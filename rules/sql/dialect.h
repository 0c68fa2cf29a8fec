#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace pgtether::sql {

// How characters are laid out in bytes. In the families after kUtf8 a character's later bytes can
// look like ASCII or be counted differently, so the text must be stepped through by character.
enum class Encoding : std::uint8_t {
  kUtf8,
  kSingleByte,
  kEuc,
  kEucTaiwan,
  kMule,
  kShiftJis,
  kDoubleByte,  // BIG5, GBK, UHC
  kGb18030,
  kJohab,
  kUnknown,
};

// From the name that the server reports as client_encoding.
Encoding encoding_named(std::string_view name);

// The session settings that change how the server reads SQL text.
struct Dialect {
  bool standard_conforming_strings = true;
  Encoding encoding = Encoding::kUtf8;

  friend bool operator==(Dialect, Dialect) = default;
};

// The length in bytes of the first character of `text`, which is not empty.
std::size_t character_length(std::string_view text, Encoding encoding);

// Whether `text` starts with a character that is not ASCII, but that the server may convert to it.
bool may_convert_to_ascii(std::string_view text, Encoding encoding);

// The length of `text` in characters, the unit of an error's position.
std::size_t count_characters(std::string_view text, Encoding encoding);

// The longest prefix of `text` that has at most `max_bytes` bytes and splits no character.
std::string_view clip(std::string_view text, std::size_t max_bytes, Encoding encoding);

}  // namespace pgtether::sql
