#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "config/keys.h"
#include "config/operation_parameter.h"

namespace pgtether {

struct OrderKey {
  // As the result spells it.
  std::string column;
  bool descending = false;
};

// A query from the configuration, which MCP offers as a tool of its own.
struct ApprovedOperation {
  std::string name;
  std::string description;
  // One query, without its semicolon.
  std::string sql;
  // For $1, $2 and so on.
  std::vector<OperationParameter> parameters;
  // Columns of the result that are unique together. Empty if none are declared.
  std::vector<OrderKey> order_by;
  // Empty if it runs on any.
  std::string profile;

  std::set<std::string> relations;
  // A digest of its definition.
  std::string version;
};

namespace config {

Keys<ApprovedOperation> operation_keys();

// Reads an entry of `operations`, once `config` has its profiles. Throws Error.
std::shared_ptr<const ApprovedOperation> read_operation(const Value& entry, const Config& config);

// Throws Error if a policy's `operations` has a name, as opposed to a pattern, that is not defined.
void check_operations_exist(const Value& policy, const Config& config);

}  // namespace config
}  // namespace pgtether
