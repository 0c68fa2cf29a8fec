#include "proxy/mcp/parameters.h"

#include <fmt/format.h>

#include <algorithm>
#include <string_view>

#include "proxy/mcp/values.h"

namespace pgtether::mcp {
namespace {

// A domain has the output function of its base type.
std::string ask_for_shape(std::uint32_t type) {
  return fmt::format(
      "SELECT CASE WHEN output OPERATOR(pg_catalog.=) 'array_out' THEN '[]' "
      "WHEN output OPERATOR(pg_catalog.=) ANY ('{{json_out,jsonb_out}}') THEN 'json' ELSE '' END "
      "FROM pg_catalog.pg_type, CAST(typoutput AS pg_catalog.text) AS output "
      "WHERE oid OPERATOR(pg_catalog.=) '{}'",
      type);
}

// Not by its number, which a write changes from statement to statement.
Error takes_no_list(const Json& list) {
  Error error =
      Error::of(Fault::kInvalidArgument,
                "params has a list where the SQL takes a single value: " + brief(dump(list)));
  error.hint =
      "For IN ($1) write = ANY($1), and for NOT IN write <> ALL($1). A value that is itself "
      "written in brackets, such as a vector, goes as a string.";
  return error;
}

}  // namespace

Arguments plain_arguments(const Json& parameters) {
  Arguments arguments;
  for (const Json& value : parameters) arguments.push_back(parameter_text(value));
  return arguments;
}

Async<std::optional<Error>> spell_lists(Connection& connection, const Json& parameters,
                                        const std::vector<std::uint32_t>& types,
                                        Arguments& arguments) {
  for (std::size_t index = 0; index < std::min(parameters.size(), types.size()); ++index) {
    if (!parameters[index].is_array()) continue;
    std::string_view shape = type_name(types[index]);
    if (shape.empty()) {
      const std::string question = ask_for_shape(types[index]);
      const std::optional<Error> error = co_await connection.ask(question);
      if (error) co_return error;
      if (!connection.values().empty()) shape = connection.values().front();
    }
    if (shape.ends_with("[]")) {
      arguments[index] = array_literal(parameters[index]);
    } else if (!shape.starts_with("json")) {
      co_return takes_no_list(parameters[index]);
    }
  }
  co_return std::nullopt;
}

}  // namespace pgtether::mcp
