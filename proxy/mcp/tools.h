#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "proxy/mcp/call.h"

namespace pgtether::mcp {

struct Parameter {
  enum class Type : std::uint8_t { kText, kCount, kFlag, kList, kScalar };

  std::string name;
  Type type;
  std::string description;
  bool required = false;
  // For a scalar, which the tool checks itself: its type and bounds in JSON Schema.
  Json schema;
};

struct Tool {
  std::string name;
  std::string description;
  std::vector<Parameter> parameters;
  std::function<Async<Envelope>(Call&)> run;
  // It changes nothing in any database.
  bool read_only = true;
  // It goes to a database, so with several profiles it also takes `profile`.
  bool uses_profile = true;
  // It runs SQL that the caller writes, so `free_sql: false` hides it.
  bool takes_sql = false;
};

Tool run_sql_tool();
Tool get_results_tool();
Tool cancel_query_tool();
Tool explain_query_tool();
Tool describe_schema_tool();
Tool export_query_tool(const Policy& policy);
Tool doctor_tool();
Tool list_profiles_tool();
Tool run_write_tool();

// For a tool that runs the call's `sql` and `params` as one read.
Parameter sql_parameter();
Parameter params_parameter();
std::variant<Order, Error> order_to_read(const Call& call, void (*adapt_policy)(Policy&));

// The tools that this caller has.
std::vector<Tool> tools_for(const Identity& identity);

// Its entry in tools/list.
Json describe(const Tool& tool, const Identity& identity);

// Checks the call's arguments, and runs the tool.
Async<Envelope> invoke(const Tool& tool, Call& call);

}  // namespace pgtether::mcp
