#pragma once

#include <string>
#include <string_view>

// The adapter's SQL over the system catalogs. Each shows only what the role may read.
namespace pgtether::mcp::catalog {

// A name, or a pattern with * and ?, for ILIKE.
std::string like_pattern(std::string_view pattern);

// A row for each relation whose name, alone or with its schema, is ILIKE $1. Partitions are folded
// into their parent.
std::string overview();

// A row for each part of the relation that $1 names: itself, columns, keys, references, indexes.
std::string relation_detail();

// Rows of a name, its spelling in SQL, and its relation.
std::string relation_names();
// The same for the columns of the relations whose names are in the array $1.
std::string column_names();

}  // namespace pgtether::mcp::catalog
