#include "proxy/mcp/exports/file_sink.h"

#include <fmt/format.h>

#include <set>
#include <utility>

namespace pgtether::mcp::exports {
namespace {

constexpr std::size_t kFullBuffer = megabytes(1).value;

}  // namespace

bool FileSink::take(std::span<const Column> columns, const Row& row) {
  if (failure_) return false;
  if (Failure failure = encode(columns, row)) {
    failure_ = std::move(failure);
    return false;
  }
  if (!is_full()) return true;
  if (writing_ && !writing_->await_ready()) {
    client_->pause();
  } else {
    writing_.emplace(write_full_buffers());
  }
  return true;
}

bool FileSink::is_full() const { return buffer_.size() >= kFullBuffer; }

// Readers go by the names, and would drop or rename one of two that are alike.
Failure FileSink::choose_encoder(std::span<const Column> columns) {
  if (columns.empty()) {
    return Error::of(Fault::kInvalidArgument, "the statement returns no columns to export");
  }
  std::set<std::string_view> names;
  for (const Column& column : columns) {
    if (names.insert(column.name).second) continue;
    return Error::of(Fault::kInvalidArgument,
                     fmt::format("two columns are named {}; give each a name of its own with AS",
                                 dump(column.name)));
  }
  encoder_ = make_encoder_(columns);
  return std::nullopt;
}

Failure FileSink::encode(std::span<const Column> columns, const Row& row) {
  if (!encoder_) {
    if (Failure failure = choose_encoder(columns)) return failure;
  }
  if (row.size() != columns.size()) {
    return Error::of(Fault::kPostgresError, "the server sent a row that does not fit its columns");
  }
  if (Failure failure = encoder_->add(row, buffer_)) return failure;
  return check_size();
}

// The session counts what the server sends, and a file can be many times that.
Failure FileSink::check_size() const {
  const Bytes size = transfer_.written() + Bytes{buffer_.size()};
  if (!max_bytes_ || size <= *max_bytes_) return std::nullopt;
  return Error::of(byte_limit(*max_bytes_, size));
}

Task FileSink::write_full_buffers() {
  while (!failure_ && is_full()) {
    Async<Failure> write = transfer_.write(buffer_);
    if (client_ != nullptr) client_->resume();
    Failure failure = co_await write;
    if (!failure_) failure_ = std::move(failure);
  }
  if (!failure_ || client_ == nullptr) co_return;
  client_->cancel();
  client_->resume();
}

Async<Failure> FileSink::finish(const Outcome& outcome) {
  client_ = nullptr;
  if (writing_) {
    Task& last_write = *writing_;
    co_await last_write;
  }
  if (!failure_) failure_ = outcome.error;
  if (!failure_ && !encoder_) failure_ = choose_encoder(outcome.columns);
  if (failure_) co_return failure_;

  encoder_->finish(buffer_);
  if (Failure failure = check_size()) co_return failure;
  co_return co_await transfer_.write(buffer_);
}

}  // namespace pgtether::mcp::exports
