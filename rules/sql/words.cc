#include "rules/sql/words.h"

#include <algorithm>

namespace pgtether::sql {
namespace {

// Any order serves a search, and this one settles most comparisons without reading the words.
bool shorter_first(std::string_view a, std::string_view b) {
  return a.size() != b.size() ? a.size() < b.size() : a < b;
}

bool is_keyword_in(const WordSet& keywords, const Token& token) {
  return token.kind == TokenKind::kWord &&
         keywords.contains(Name(token, Encoding::kSingleByte).view());
}

}  // namespace

WordSet::WordSet(std::string_view words) {
  while (!words.empty()) {
    words_.push_back(words.substr(0, words.find(' ')));
    words.remove_prefix(std::min(words_.back().size() + 1, words.size()));
  }
  std::ranges::sort(words_, shorter_first);
}

std::optional<std::string_view> WordSet::find(std::string_view word) const {
  const auto found = std::ranges::lower_bound(words_, word, shorter_first);
  if (found == words_.end() || *found != word) return std::nullopt;
  return *found;
}

bool is_reserved(const Token& token) {
  static const WordSet kReserved(
      "all analyse analyze and any array as asc asymmetric authorization binary both case cast "
      "check collate collation column concurrently constraint create cross current_catalog "
      "current_date current_role current_schema current_time current_timestamp current_user "
      "default deferrable desc distinct do else end except false fetch for foreign freeze from "
      "full grant group having ilike in initially inner intersect into is isnull join lateral "
      "leading left like limit localtime localtimestamp natural not notnull null offset on only or "
      "order outer overlaps placing primary references returning right select session_user similar "
      "some symmetric table tablesample then to trailing true union unique user using variadic "
      "verbose when where window with");
  return is_keyword_in(kReserved, token);
}

bool is_syntax(const Token& token) {
  static const WordSet kSyntax(
      "between bit by char character coalesce conflict cube dec decimal escape exists filter first "
      "float greatest grouping interval least next nullif numeric operator over rollup row set "
      "sets time timestamp timestamptz values varchar varying zone");
  return is_reserved(token) || is_keyword_in(kSyntax, token);
}

bool matches(std::string_view name, std::string_view pattern) {
  if (!pattern.ends_with('*')) return spells(name, pattern);
  pattern.remove_suffix(1);
  return spells(name.substr(0, pattern.size()), pattern);
}

}  // namespace pgtether::sql
