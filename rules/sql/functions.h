#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "rules/policy.h"
#include "rules/sql/words.h"

namespace pgtether::sql {

enum class Effect : std::uint8_t {
  kWrites,
  kWritesLargeObjects,
  kMaintains,
  kSignals,
  kReachesFiles,
  kReachesServers,
  kRunsSql,
  kAdministers,
};

// Functions of the server and of well-known extensions that do more than read.
struct FunctionGroup {
  Effect effect;
  Access needs;
  std::string_view reason;  // completes "f() …"
  WordSet names;
};

struct GuardedFunction {
  const FunctionGroup* group;
  std::string_view name;  // static, unlike the name that was looked up
};

std::span<const FunctionGroup> guarded_functions();
std::optional<GuardedFunction> find_guarded_function(std::string_view name);

// Common built-in functions that return one value and read no user table.
bool is_scalar_builtin(std::string_view name);
// Built-in functions that return the elements of their argument, or rows about the catalogs.
bool is_catalog_row_source(std::string_view name);

// The large-object function that clients call by this OID; empty for any other.
std::string_view large_object_function(std::uint32_t oid);

}  // namespace pgtether::sql
