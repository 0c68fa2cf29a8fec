#pragma once

#include <cstdint>
#include <string_view>

#include "rules/sql/reading.h"

namespace pgtether::sql {

// The ways to write a call, from the certain to the doubtful.
enum class Notation : std::uint8_t {
  kCall,      // f(x)
  kField,     // (x).f
  kColumn,    // t.f, where t may be the scalar result of a function in FROM
  kUnlikely,  // t.f where t is a row, or IN (…): only an exact entry in deny_functions applies
};

// Applies the built-in lists, deny_functions and allow_functions to a function's name.
void check_function(Reading& reading, std::string_view name, Notation notation);

// Consumes the dotted name in view, and checks it if it is written as a call. `column` is what
// t.f may be here.
QualifiedName read_name(Reading& reading, Notation column);

// Consumes the dot in view, which follows an expression, and checks the name after it.
void read_field(Reading& reading);

// Goes back over the tokens since `start`. In `SELECT p.f FROM unnest(…) p`, p.f calls f(p).
void check_columns_as_calls(Reading& reading, TokenStream start);

// Consumes one token or dotted name, checking any call. Returns whether there was one.
bool read_past_token(Reading& reading);

// The same, to the end of the statement.
bool read_calls(Reading& reading);

}  // namespace pgtether::sql
