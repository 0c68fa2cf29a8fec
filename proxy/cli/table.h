#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// Text for a person at a terminal.
namespace pgtether::cli {

using TableRow = std::vector<std::string>;

// The first row is the heading. No cell can break a line or steer the terminal.
std::string table(std::vector<TableRow> rows);

// Others' text on one line, with no control characters, in at most `most` bytes and an ellipsis.
std::string one_line(std::string_view text, std::size_t most = std::string_view::npos);

std::string rough_size(std::uint64_t bytes);
std::string rough_time(double milliseconds);

}  // namespace pgtether::cli
