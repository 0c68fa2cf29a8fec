#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include "protocol/wire.h"

namespace pgtether::session {

// Cuts the server's byte stream into headers and pieces of bodies, holding on to nothing but a
// header that arrived in parts.
class ReplyFramer {
 public:
  [[nodiscard]] bool between_messages() const { return header_size_ == 0 && body_left_ == 0; }
  [[nodiscard]] bool in_body() const { return body_left_ > 0; }

  // The whole header, or nothing yet. It is a view into `input` where that is possible.
  std::string_view take_header(std::string_view& input) {
    const std::string_view piece = protocol::take(input, header_.size() - header_size_);
    if (piece.size() == header_.size()) return piece;
    header_size_ += piece.copy(&header_.at(header_size_), piece.size());
    if (header_size_ < header_.size()) return {};
    header_size_ = 0;
    return {header_.data(), header_.size()};
  }

  [[nodiscard]] bool is_own_copy(std::string_view header) const {
    return header.data() == header_.data();
  }

  void expect_body(std::size_t size) { body_left_ = size; }

  std::string_view take_body(std::string_view& input) {
    const std::string_view piece = protocol::take(input, body_left_);
    body_left_ -= piece.size();
    return piece;
  }

 private:
  std::array<char, protocol::kHeaderSize> header_{};
  std::size_t header_size_ = 0;
  std::size_t body_left_ = 0;
};

}  // namespace pgtether::session
