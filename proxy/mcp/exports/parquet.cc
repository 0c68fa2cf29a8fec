// A Parquet file of flat, optional columns: row groups of version 1 data pages, in the plain
// encoding under Snappy, and then the footer. Field ids are those of parquet.thrift.

#include <fmt/format.h>
#include <snappy.h>

#include <cstdint>
#include <utility>
#include <vector>

#include "proxy/mcp/exports/encoder.h"
#include "proxy/mcp/exports/parquet_types.h"
#include "proxy/mcp/exports/plain.h"

namespace pgtether::mcp::exports {
namespace {

using List = ThriftStruct::List;

constexpr std::string_view kMagic = "PAR1";
constexpr int kDataPage = 0;
constexpr int kPlain = 0;
constexpr int kRunLength = 3;
constexpr int kSnappy = 1;

// A page is compressed on the event loop, so it is small. A row group waits in memory.
constexpr std::size_t kPageBytes = kilobytes(256).value;
constexpr std::size_t kGroupBytes = megabytes(8).value;

// `flags` has a byte for each bit.
void append_packed(std::string& output, std::string_view flags) {
  const std::size_t start = output.size();
  output.resize(start + (flags.size() + 7) / 8);
  for (std::size_t index = 0; index < flags.size(); ++index) {
    char& byte = output[start + index / 8];
    byte = static_cast<char>(byte | flags[index] << index % 8);
  }
}

// Memory that the pages of all columns pass through.
struct Scratch {
  std::string page;
  std::string compressed;
};

// One column of the row group that is being filled.
class ColumnChunk {
 public:
  explicit ColumnChunk(const Column& column) : name(column.name), type(ParquetType::of(column)) {}

  bool add(const std::optional<std::string_view>& value, Scratch& scratch) {
    present_ += static_cast<char>(value.has_value());
    if (value && !(type.has_digits_for(*value) && type.append(values_, *value))) return false;
    if (open_bytes() >= kPageBytes) end_page(scratch);
    return true;
  }

  [[nodiscard]] std::size_t uncompressed_bytes() const { return closed_bytes_ + open_bytes(); }

  // Appends its pages, which begin at `offset` in the file, and gives their metadata.
  ThriftStruct flush(std::uint64_t rows, std::uint64_t offset, Scratch& scratch,
                     std::string& output) {
    if (!present_.empty()) end_page(scratch);
    ThriftStruct metadata;
    metadata.i32(1, type.physical)
        .list(2, List().add(kPlain).add(kRunLength))
        .list(3, List().add(name))
        .i32(4, kSnappy)
        .i64(5, rows)
        .i64(6, std::exchange(closed_bytes_, 0))
        .i64(7, pages_.size())
        .i64(9, offset);
    // Given back, or each column would keep as much as it had in its fullest group.
    output += std::exchange(pages_, {});
    values_.shrink_to_fit();
    return ThriftStruct().i64(2, 0).nested(3, metadata);
  }

  std::string name;
  ParquetType type;

 private:
  [[nodiscard]] std::size_t open_bytes() const { return present_.size() + values_.size(); }

  void end_page(Scratch& scratch) {
    // The definition levels, as one bit-packed run.
    std::string levels;
    append_varint(levels, (present_.size() + 7) / 8 * 2 + 1);
    append_packed(levels, present_);

    std::string& page = scratch.page;
    page.clear();
    plain::string(page, levels);
    if (type.physical == ParquetType::Physical::kBoolean) {
      append_packed(page, values_);
    } else {
      page += values_;
    }
    snappy::Compress(page.data(), page.size(), &scratch.compressed);

    ThriftStruct layout;
    layout.i32(1, present_.size()).i32(2, kPlain).i32(3, kRunLength).i32(4, kRunLength);
    const std::string header = ThriftStruct()
                                   .i32(1, kDataPage)
                                   .i32(2, page.size())
                                   .i32(3, scratch.compressed.size())
                                   .nested(5, layout)
                                   .bytes();
    pages_.append(header).append(scratch.compressed);
    closed_bytes_ += header.size() + page.size();
    present_.clear();
    values_.clear();
  }

  // Of the open page: a byte for each row, and the values that are not null.
  std::string present_;
  std::string values_;
  // The pages before it, and their size before compression.
  std::string pages_;
  std::size_t closed_bytes_ = 0;
};

class Parquet final : public Encoder {
 public:
  explicit Parquet(std::span<const Column> columns) : chunks_(columns.begin(), columns.end()) {}

  Failure add(const Row& row, std::string& output) override {
    std::size_t group_bytes = 0;
    for (std::size_t index = 0; index < chunks_.size(); ++index) {
      ColumnChunk& chunk = chunks_[index];
      if (!chunk.add(row[index], scratch_)) return cannot_hold(chunk, row[index].value_or(""));
      group_bytes += chunk.uncompressed_bytes();
    }
    ++group_rows_;
    if (group_bytes >= kGroupBytes) end_group(output);
    return std::nullopt;
  }

  void finish(std::string& output) override {
    end_group(output);
    List schema;
    schema.add(ThriftStruct().text(4, "schema").i32(5, chunks_.size()));
    for (const ColumnChunk& chunk : chunks_) schema.add(chunk.type.schema_element(chunk.name));
    const std::string footer = ThriftStruct()
                                   .i32(1, 1)
                                   .list(2, schema)
                                   .i64(3, closed_rows_)
                                   .list(4, groups_)
                                   .text(6, "pgtether version " PGTETHER_VERSION)
                                   .bytes();
    output += footer;
    plain::append_little_endian(output, static_cast<std::uint32_t>(footer.size()));
    output += kMagic;
  }

  void describe(std::size_t column, Json& entry) const override {
    entry["stored_as"] = chunks_[column].type.name;
  }

 private:
  void end_group(std::string& output) {
    if (closed_rows_ == 0) output += kMagic;
    if (group_rows_ == 0) return;
    List columns;
    std::uint64_t group_bytes = 0;
    for (ColumnChunk& chunk : chunks_) {
      const std::size_t before = output.size();
      group_bytes += chunk.uncompressed_bytes();
      columns.add(chunk.flush(group_rows_, offset_, scratch_, output));
      offset_ += output.size() - before;
    }
    groups_.add(ThriftStruct().list(1, columns).i64(2, group_bytes).i64(3, group_rows_));
    closed_rows_ += std::exchange(group_rows_, 0);
  }

  [[nodiscard]] Error cannot_hold(const ColumnChunk& chunk, std::string_view value) const {
    Error error =
        Error::of(Fault::kValueNotRepresentable,
                  fmt::format("row {} has {} in column {}, which Parquet's {} cannot hold",
                              closed_rows_ + group_rows_ + 1, brief(value), dump(chunk.name),
                              chunk.type.name));
    error.details["column"] = chunk.name;
    return error;
  }

  std::vector<ColumnChunk> chunks_;
  Scratch scratch_;
  std::uint64_t group_rows_ = 0;

  // Of the row groups that have been written.
  List groups_;
  std::uint64_t closed_rows_ = 0;
  std::uint64_t offset_ = kMagic.size();
};

}  // namespace

std::unique_ptr<Encoder> parquet_encoder(std::span<const Column> columns) {
  return std::make_unique<Parquet>(columns);
}

}  // namespace pgtether::mcp::exports
