#include "proxy/mcp/spool.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

namespace pgtether::mcp {

bool Spool::take(std::span<const Column> columns, const Row& row) {
  if (!size_.shortens_lines || row.size() != 1 || !row.front()) return add(columns, row);
  const std::string line = brief(*row.front());
  return add(columns, {line});
}

bool Spool::add(std::span<const Column> columns, const Row& row) {
  row_text_.clear();
  append_row(row_text_, columns, row);

  if (pages_.back().count > 0 && !fits(pages_.back()) && !turn_page()) return false;
  Page& page = pages_.back();
  if (!fits(page)) {
    explain_width(columns, row);
    row_text_ = std::string();
    return false;
  }
  if (page.count++ > 0) page.rows += ',';
  page.rows += row_text_;
  return true;
}

bool Spool::fits(const Page& page) const {
  const std::size_t punctuation = page.count > 0 ? 2 : 1;
  return page.count < size_.rows &&
         page.rows.size() + row_text_.size() + punctuation <= size_.bytes.value;
}

bool Spool::turn_page() {
  Page& full = pages_.back();
  full.truncation = full.count == size_.rows ? Truncation{"page_rows", size_.rows}
                                             : Truncation{"page_bytes", size_.bytes.value};
  if (pages_.size() == max_pages_) {
    overflow_ = {"page_limit", *max_pages_};
    return false;
  }
  full.rows.shrink_to_fit();
  if (const Limit<Bytes> limit = reserve_({full.rows.size() + sizeof(Page)})) {
    overflow_ = {info(Code::kByteLimit).name, limit->value};
    return false;
  }
  pages_.push_back({.rows_before = full.rows_before + full.count});
  return true;
}

void Spool::explain_width(std::span<const Column> columns, const Row& row) {
  constexpr std::size_t kMostNamed = 5;

  std::vector<std::pair<std::size_t, std::string_view>> widths;
  for (std::size_t index = 0; index < std::min(row.size(), columns.size()); ++index) {
    widths.emplace_back(row[index].value_or("").size(), columns[index].name);
  }
  std::ranges::sort(widths, std::greater());
  Json wide = Json::array();
  std::vector<std::string> mentions;
  for (const auto& [width, name] : widths) {
    if (wide.size() == kMostNamed || width * 10 < widths.front().first) break;
    wide.push_back({{"name", name}, {"bytes", width}});
    mentions.push_back(fmt::format("{} ({} bytes)", name, width));
  }

  const std::size_t needed = row_text_.size() + 2;
  too_wide_ = Error::from_adapter_trip(
      {Code::kRowTooWide,
       fmt::format(
           "matching rows exist, but row {} needs {} bytes, over page_bytes ({}); its widest "
           "columns are {}",
           pages_.back().rows_before + 1, needed, size_.bytes.value, fmt::join(mentions, ", ")),
       size_.bytes.value, needed});
  too_wide_->details["wide_columns"] = std::move(wide);
}

}  // namespace pgtether::mcp
