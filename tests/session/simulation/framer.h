#pragma once

#include <cstddef>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "protocol/wire.h"

namespace pgtether::simulation {

// Ends the run, and names the promise that was broken.
inline void promise(bool kept, std::string_view what) {
  if (!kept) throw std::runtime_error(std::string(what));
}

// Cuts a stream into whole messages.
class Framer {
 public:
  void add(std::string_view bytes) { bytes_ += bytes; }

  std::optional<protocol::Message> next() {
    if (bytes_.size() < protocol::kHeaderSize) return std::nullopt;
    const auto header = protocol::Header::at(bytes_.data());
    promise(header.valid(), "messages are well framed");
    if (bytes_.size() < header.message_size()) return std::nullopt;
    protocol::Message message(bytes_.substr(0, header.message_size()));
    bytes_.erase(0, header.message_size());
    return message;
  }

  [[nodiscard]] bool between_messages() const { return bytes_.empty(); }

 private:
  std::string bytes_;
};

}  // namespace pgtether::simulation
