#pragma once

#include <gtest/gtest.h>

#include <initializer_list>
#include <string_view>
#include <utility>

#include "rules/sql/statement.h"

namespace pgtether::sql {

using Texts = std::initializer_list<std::string_view>;

template <typename T>
using Cases = std::initializer_list<std::pair<std::string_view, T>>;

inline Policy at(Access access) { return {.access = access}; }

// The one statement of `text`.
inline Statement read(std::string_view text, const Policy& policy = {}, Dialect dialect = {}) {
  StatementReader reader(text, dialect, policy);
  Statement statement = reader.next().value();
  EXPECT_TRUE(reader.at_end()) << text;
  return statement;
}

inline void expect_flag(bool Statement::* flag, bool expected, Texts texts) {
  for (const std::string_view text : texts) {
    EXPECT_EQ(read(text, at(Access::kUnrestricted)).*flag, expected) << text;
  }
}

inline void expect_allowed(const Policy& policy, Texts texts) {
  for (const std::string_view text : texts) {
    const auto refusal = read(text, policy).refusal;
    EXPECT_FALSE(refusal) << text << "\n" << refusal->message;
  }
}

inline void expect_refused(const Policy& policy, Code code, Texts texts) {
  for (const std::string_view text : texts) {
    const auto refusal = read(text, policy).refusal;
    EXPECT_TRUE(refusal && refusal->code == code) << text;
  }
}

}  // namespace pgtether::sql
