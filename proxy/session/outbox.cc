#include "proxy/session/outbox.h"

#include <algorithm>
#include <utility>

namespace pgtether::session {

void Outbox::prepend(std::string_view bytes) {
  keep();
  owned_.insert(0, bytes);
}

void Outbox::forward(std::string_view input) {
  if (!borrowed_.empty() && borrowed_at_ == owned_.size() &&
      borrowed_.data() + borrowed_.size() == input.data()) {
    borrowed_ = {borrowed_.data(), borrowed_.size() + input.size()};
    return;
  }
  keep();
  borrowed_ = input;
  borrowed_at_ = owned_.size();
}

void Outbox::keep() {
  if (!borrowed_.empty()) owned_.insert(borrowed_at_, std::exchange(borrowed_, {}));
}

Outbox::Pieces Outbox::pieces() const {
  const std::string_view owned = owned_;
  if (borrowed_.empty()) return {owned.substr(written_)};
  return {owned.substr(written_, borrowed_at_ - written_), borrowed_, owned.substr(borrowed_at_)};
}

std::string_view Outbox::first_piece() const {
  const std::string_view ahead = pieces()[0];
  return ahead.empty() ? borrowed_ : ahead;
}

void Outbox::consume(std::size_t count) {
  constexpr std::size_t kKeptCapacity = kilobytes(4).value;

  const std::size_t ahead = pieces()[0].size();
  const std::size_t from_borrowed = std::min(count - std::min(count, ahead), borrowed_.size());
  borrowed_.remove_prefix(from_borrowed);
  written_ += count - from_borrowed;

  // Dropping the written part only once it is the larger keeps the copying linear.
  if (written_ <= owned_.size() / 2) return;
  owned_.erase(0, written_);
  borrowed_at_ -= std::min(borrowed_at_, std::exchange(written_, 0));
  if (owned_.empty() && owned_.capacity() > kKeptCapacity) owned_.shrink_to_fit();
}

}  // namespace pgtether::session
