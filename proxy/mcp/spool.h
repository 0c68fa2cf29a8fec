#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "proxy/mcp/statement.h"

namespace pgtether::mcp {

struct PageSize {
  std::uint64_t rows = 0;
  // Of the JSON array that holds them.
  Bytes bytes;
  // For lines of a plan, in which one long IN list must not hide the rest.
  bool shortens_lines = false;
};

// Why rows were left out of a page or a result.
struct Truncation {
  std::string_view reason;
  std::uint64_t limit = 0;
};

// A result, cut into pages as its rows arrive.
class Spool : public RowSink {
 public:
  struct Page {
    // Without the closing bracket.
    std::string rows = "[";
    std::uint64_t rows_before = 0;
    std::uint64_t count = 0;
    // Set if a further row came.
    std::optional<Truncation> truncation;
  };

  // Asks for the memory to keep a page that has filled. Gives the limit in the way, if there is
  // one.
  using Reserve = std::function<Limit<Bytes>(Bytes)>;

  Spool(PageSize size, Limit<std::uint64_t> max_pages, Reserve reserve,
        std::uint64_t rows_before = 0)
      : size_(size),
        max_pages_(max_pages),
        reserve_(std::move(reserve)),
        pages_{Page{.rows_before = rows_before}} {}

  bool take(std::span<const Column> columns, const Row& row) override;

  // Never empty.
  [[nodiscard]] const std::vector<Page>& pages() const { return pages_; }
  // Why it turned a row down.
  [[nodiscard]] const std::optional<Truncation>& overflow() const { return overflow_; }
  // Set if that row would not fit even a page of its own.
  [[nodiscard]] const std::optional<Error>& too_wide() const { return too_wide_; }

 private:
  bool add(std::span<const Column> columns, const Row& row);
  [[nodiscard]] bool fits(const Page& page) const;
  bool turn_page();
  void explain_width(std::span<const Column> columns, const Row& row);

  PageSize size_;
  Limit<std::uint64_t> max_pages_;
  Reserve reserve_;
  std::vector<Page> pages_;
  std::string row_text_;
  std::optional<Truncation> overflow_;
  std::optional<Error> too_wide_;
};

}  // namespace pgtether::mcp
