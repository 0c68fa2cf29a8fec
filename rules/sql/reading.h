#pragma once

#include <cstddef>
#include <string>

#include "rules/policy.h"
#include "rules/sql/demands.h"
#include "rules/sql/statement.h"
#include "rules/sql/token_stream.h"

namespace pgtether::sql {

// One statement while it is being read. Each read_… function consumes some of its tokens and adds
// what they tell; whatever they leave is then searched for function calls.
struct Reading {
  TokenStream tokens;
  const Policy& policy;
  Statement& statement;
  Demands demands;
  // The offset of the command's first token; under EXPLAIN, that of the command explained.
  std::size_t command_start = 0;
  // How many quoted bodies enclose the tokens.
  int nesting = 0;

  // The command is one that only returns data.
  bool is_read = false;
  // The command is one that can fire triggers or call functions.
  bool may_run_user_code = false;
  // A query in it calls a function that is not a known built-in.
  bool calls_user_function = false;
  // It names a function whose effect a rollback would undo, or which may hide one that has.
  bool has_effects = false;
  bool sets_config = false;
  // Its tokens do not show which setting it may change.
  bool hides_setting_name = false;
  // That may be transaction_read_only, and the value null.
  bool may_reset_access_mode = false;
  // It is a query of common built-in functions and system catalogs alone.
  bool runs_no_user_code = false;
  // An argument of EXECUTE calls a function.
  bool computes_arguments = false;

  [[nodiscard]] bool pure() const {
    return is_read && !has_effects && demands.level() == Access::kReadOnly && !demands.denied();
  }

  // From `start` to the end of the last token taken.
  [[nodiscard]] Span span_from(std::size_t start) const {
    return {start, tokens.taken_end() > start ? tokens.taken_end() - start : 0};
  }

  std::string take_name() { return std::string(tokens.name_of(tokens.take()).view()); }
};

}  // namespace pgtether::sql
