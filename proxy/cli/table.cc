#include "proxy/cli/table.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "rules/sql/dialect.h"

namespace pgtether::cli {
namespace {

std::size_t width_of(std::string_view text) {
  return sql::count_characters(text, sql::Encoding::kUtf8);
}

// ASCII's, and U+0080 to U+009F.
bool is_control(std::string_view character) {
  const auto byte = [&](std::size_t at) { return static_cast<unsigned char>(character[at]); };
  return absl::ascii_iscntrl(byte(0)) ||
         (character.size() == 2 && byte(0) == 0xC2 && byte(1) < 0xA0);
}

}  // namespace

std::string one_line(std::string_view text, std::size_t most) {
  std::string_view rest = sql::clip(text, most, sql::Encoding::kUtf8);
  const bool clipped = rest.size() < text.size();
  std::string line;
  while (!rest.empty()) {
    const std::string_view character =
        rest.substr(0, sql::character_length(rest, sql::Encoding::kUtf8));
    rest.remove_prefix(character.size());
    line += is_control(character) ? " " : character;
  }
  return clipped ? line + "..." : line;
}

std::string table(std::vector<TableRow> rows) {
  std::vector<std::size_t> widths(rows.front().size());
  for (TableRow& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      row[column] = one_line(row[column]);
      widths[column] = std::max(widths[column], width_of(row[column]));
    }
  }
  std::string text;
  for (const TableRow& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      text.append(row[column]).append(widths[column] - width_of(row[column]) + 2, ' ');
    }
    text.erase(text.find_last_not_of(' ') + 1).push_back('\n');
  }
  return text;
}

std::string rough_size(std::uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{}B", bytes);
  auto size = static_cast<double>(bytes) / 1024;
  for (const char* unit : std::array{"kB", "MB", "GB"}) {
    if (size < 1000) return fmt::format("{:.3g}{}", std::min(size, 999.0), unit);
    size /= 1024;
  }
  return fmt::format("{:.1f}TB", size);
}

std::string rough_time(double milliseconds) {
  if (milliseconds < 999) return fmt::format("{:.3g}ms", milliseconds);
  if (milliseconds < 120'000) return fmt::format("{:.3g}s", milliseconds / 1000);
  return fmt::format("{:.0f}min", milliseconds / 60'000);
}

}  // namespace pgtether::cli
