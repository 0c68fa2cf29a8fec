#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>

#include "proxy/session/session_state.h"
#include "proxy/session/task.h"

// The proxy's own queries, which run in the client's transaction.
namespace pgtether::session {

// Waits for the rows. There are none to return if it failed, and the client then has the error.
Async<std::optional<InternalRows>> run_internal_query(SessionState& state,
                                                      InternalStatement statement,
                                                      Request request = make_internal_request());

// The first value of the last row, or an empty string.
std::string_view get_single_value(const InternalRows& rows);

// Reads the number that `text` starts with.
template <typename Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number{};
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), number);
  return parsed.ec == std::errc{} ? std::optional(number) : std::nullopt;
}

// Makes `sql` independent of the client's search_path: @ becomes "pg_catalog.", and each binary
// operator with a space on both sides is qualified too. Qualified operators all have the same
// precedence, so they associate from left to right.
std::string qualify_sql(std::string_view sql);

// An expression for the name of the table `relation`, a row of pg_class, with its schema.
std::string make_table_name_sql(std::string_view relation);

// Wraps the text expression `sql` so that its value arrives unconverted, whatever client_encoding
// is. decode_utf8_value() gives it in UTF-8.
std::string make_utf8_value_sql(std::string_view sql);
std::string decode_utf8_value(const std::string& value);

}  // namespace pgtether::session
