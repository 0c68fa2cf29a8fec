#include "rules/sql/dialect.h"

#include <algorithm>
#include <array>

namespace pgtether::sql {
namespace {

struct Family {
  std::string_view name_prefix;
  Encoding encoding;
};

constexpr auto kFamilies = std::to_array<Family>({
    {"UTF8", Encoding::kUtf8},
    {"UNICODE", Encoding::kUtf8},
    {"SQL_ASCII", Encoding::kSingleByte},
    {"LATIN", Encoding::kSingleByte},
    {"ISO_8859_", Encoding::kSingleByte},
    {"KOI8", Encoding::kSingleByte},
    {"WIN125", Encoding::kSingleByte},
    {"WIN866", Encoding::kSingleByte},
    {"WIN874", Encoding::kSingleByte},
    {"EUC_TW", Encoding::kEucTaiwan},
    {"EUC_", Encoding::kEuc},
    {"MULE_INTERNAL", Encoding::kMule},
    {"SJIS", Encoding::kShiftJis},
    {"SHIFT_JIS_2004", Encoding::kShiftJis},
    {"BIG5", Encoding::kDoubleByte},
    {"GBK", Encoding::kDoubleByte},
    {"UHC", Encoding::kDoubleByte},
    {"GB18030", Encoding::kGb18030},
    {"JOHAB", Encoding::kJohab},
});

constexpr unsigned kSingleShift2 = 0x8e;
constexpr unsigned kSingleShift3 = 0x8f;

constexpr bool within(unsigned byte, unsigned low, unsigned high) {
  return byte >= low && byte <= high;
}

std::size_t utf8_length(unsigned lead) {
  if (within(lead, 0xc0, 0xdf)) return 2;
  if (within(lead, 0xe0, 0xef)) return 3;
  return within(lead, 0xf0, 0xf7) ? 4 : 1;
}

std::size_t mule_length(unsigned lead) {
  if (within(lead, 0x81, 0x8d)) return 2;
  if (within(lead, 0x90, 0x9b)) return 3;
  return within(lead, 0x9c, 0x9d) ? 4 : 1;
}

// The same lengths as the server's pg_encoding_mblen().
std::size_t declared_length(std::string_view text, Encoding encoding) {
  const unsigned lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return 1;
  switch (encoding) {
    case Encoding::kUtf8:
      return utf8_length(lead);
    case Encoding::kEucTaiwan:
      if (lead == kSingleShift2) return 4;
      [[fallthrough]];
    case Encoding::kEuc:
    case Encoding::kJohab:
      return lead == kSingleShift3 ? 3 : 2;
    case Encoding::kMule:
      return mule_length(lead);
    case Encoding::kShiftJis:
      return within(lead, 0xa1, 0xdf) ? 1 : 2;
    case Encoding::kDoubleByte:
      return 2;
    case Encoding::kGb18030:
      return text.size() > 1 && text[1] >= '0' && text[1] <= '9' ? 4 : 2;
    case Encoding::kSingleByte:
    case Encoding::kUnknown:
      break;
  }
  return 1;
}

}  // namespace

Encoding encoding_named(std::string_view name) {
  for (const Family& family : kFamilies) {
    if (name.starts_with(family.name_prefix)) return family.encoding;
  }
  return Encoding::kUnknown;
}

std::size_t character_length(std::string_view text, Encoding encoding) {
  return std::min(declared_length(text, encoding), text.size());
}

// SHIFT_JIS_2004 has a second backslash and a second tilde.
bool may_convert_to_ascii(std::string_view text, Encoding encoding) {
  return encoding == Encoding::kShiftJis &&
         (text.starts_with("\x81\x5f") || text.starts_with("\x81\xb0"));
}

std::size_t count_characters(std::string_view text, Encoding encoding) {
  std::size_t count = 0;
  for (; !text.empty(); ++count) text.remove_prefix(character_length(text, encoding));
  return count;
}

std::string_view clip(std::string_view text, std::size_t max_bytes, Encoding encoding) {
  if (text.size() <= max_bytes) return text;
  std::size_t end = 0;
  while (true) {
    const std::size_t next = end + character_length(text.substr(end), encoding);
    if (next > max_bytes) return text.substr(0, end);
    end = next;
  }
}

}  // namespace pgtether::sql
