#pragma once

#include <cstddef>
#include <utility>
#include <vector>

namespace pgtether::session {

// A first-in, first-out queue that can give up all its memory, where std::deque holds 600 bytes.
// Most sessions are idle most of the time.
template <typename T>
class Queue {
 public:
  [[nodiscard]] bool empty() const { return items_.empty(); }
  [[nodiscard]] std::size_t size() const { return items_.size() - head_; }
  [[nodiscard]] const T& front() const { return items_[head_]; }
  [[nodiscard]] const T& back() const { return items_.back(); }
  [[nodiscard]] auto begin() const { return items_.begin() + static_cast<std::ptrdiff_t>(head_); }
  [[nodiscard]] auto end() const { return items_.end(); }

  void push(T item) {
    // Room for Parse, Bind, Describe, Execute and Sync.
    items_.reserve(5);
    items_.push_back(std::move(item));
  }
  void shrink() { items_.shrink_to_fit(); }

  T pop() {
    constexpr std::size_t kMostSpent = 64;

    T item = std::move(items_[head_++]);
    if (head_ == items_.size()) {
      items_.clear();
      head_ = 0;
    } else if (head_ > kMostSpent && head_ > size()) {
      items_.erase(items_.begin(), begin());
      head_ = 0;
    }
    return item;
  }

 private:
  std::vector<T> items_;
  std::size_t head_ = 0;
};

}  // namespace pgtether::session
