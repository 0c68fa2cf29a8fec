#include "proxy/mcp/sandboxes/column_options.h"

#include <algorithm>
#include <string_view>

namespace pgtether::mcp::sandboxes {

std::size_t remove_internal_column_options(std::span<char> dump, std::size_t max_count) {
  constexpr std::string_view kOption = "pg_attver=";
  constexpr std::string_view kListStart = " SET (";
  constexpr std::string_view kListEnd = ");\n";
  constexpr std::string_view kSeparator = ", ";
  // SET needs at least one option, whereas RESET ignores a name that is not set.
  constexpr std::string_view kNoOperation = " RESET (none";

  const std::string_view text(dump.data(), dump.size());
  const auto overwrite = [&](std::size_t start, std::size_t end, std::string_view replacement) {
    const std::span<char> target = dump.subspan(start, end - start);
    std::ranges::fill(target, ' ');
    std::ranges::copy(replacement, target.begin());
  };

  std::size_t count = 0;
  for (std::size_t end = 0; count < max_count;) {
    const std::size_t start = text.find(kOption, end);
    if (start == std::string_view::npos) break;
    end = std::min(text.find_first_not_of("0123456789", start + kOption.size()), text.size());

    const std::string_view before = text.substr(0, start);
    const std::string_view after = text.substr(end);
    const bool is_first = before.ends_with(kListStart);
    const bool is_last = after.starts_with(kListEnd);
    if (is_first && is_last) {
      overwrite(start - kListStart.size(), end, kNoOperation);
    } else if (is_last && before.ends_with(kSeparator)) {
      overwrite(start - kSeparator.size(), end, "");
    } else if ((is_first || before.ends_with(kSeparator)) && after.starts_with(", n_distinct")) {
      overwrite(start, end + kSeparator.size(), "");
    } else {
      continue;
    }
    ++count;
  }
  return count;
}

}  // namespace pgtether::mcp::sandboxes
