#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "rules/sql/token.h"

namespace pgtether::sql {

// A fixed list of names.
class WordSet {
 public:
  // `words` is a literal with single spaces between the words.
  explicit WordSet(std::string_view words);

  // The set's own copy of `word`.
  [[nodiscard]] std::optional<std::string_view> find(std::string_view word) const;
  [[nodiscard]] bool contains(std::string_view word) const { return find(word).has_value(); }
  [[nodiscard]] const std::vector<std::string_view>& words() const { return words_; }

 private:
  std::vector<std::string_view> words_;
};

// Whether `token` is a keyword that cannot name a table or a column.
bool is_reserved(const Token& token);

// Whether `token` before a parenthesis is SQL's own syntax, and so calls nothing: IN, OVER, CAST.
bool is_syntax(const Token& token);

// Whether `name` matches `pattern`, in any letter case. A trailing * matches any ending.
bool matches(std::string_view name, std::string_view pattern);

}  // namespace pgtether::sql
