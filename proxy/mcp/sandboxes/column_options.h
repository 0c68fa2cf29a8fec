#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace pgtether::mcp::sandboxes {

// Some minor versions of PostgreSQL keep the internal option pg_attver on each column. A pg_dump
// that predates it writes it like a user's option, and no server accepts it in ALTER TABLE.
//
// Removes the first `max_count` occurrences from the ALTER COLUMN … SET statements in `dump`, and
// returns how many it removed. The length of the text is unchanged, so `dump` may be an
// uncompressed archive.
std::size_t remove_internal_column_options(std::span<char> dump, std::size_t max_count = SIZE_MAX);

}  // namespace pgtether::mcp::sandboxes
