#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <string_view>

#include "rules/units.h"

namespace pgtether::session {

// Bytes waiting to be written. A run of forwarded input stays where it was read, so that rows go
// from one socket to the other without a copy.
class Outbox {
 public:
  using Pieces = std::array<std::string_view, 3>;

  void append(std::string_view bytes) { owned_.append(bytes); }
  // Only before any of it has been written.
  void prepend(std::string_view bytes);
  // `input` must stay valid until keep() is called, or until it is consumed.
  void forward(std::string_view input);
  // Copies what is still borrowed.
  void keep();

  // In order. Any may be empty, and after keep() only the first is not.
  [[nodiscard]] Pieces pieces() const;
  // The first that is not empty.
  [[nodiscard]] std::string_view first_piece() const;
  void consume(std::size_t count);
  void shrink() { owned_.shrink_to_fit(); }

  [[nodiscard]] std::size_t size() const { return owned_.size() - written_ + borrowed_.size(); }
  [[nodiscard]] bool empty() const { return size() == 0; }
  // No further message of the client's is taken up until some has been written.
  [[nodiscard]] bool full() const { return size() >= kilobytes(256).value; }

 private:
  std::string owned_;
  std::size_t written_ = 0;
  std::string_view borrowed_;
  // Its place among the owned bytes.
  std::size_t borrowed_at_ = 0;
};

}  // namespace pgtether::session
