#include "proxy/session/frames.h"

#include <array>
#include <new>

namespace pgtether::session::frames {
namespace {

constexpr std::size_t kStep = 16;
constexpr std::size_t kSizes = 128;
#ifndef __has_feature
#define __has_feature(feature) 0  // NOLINT: g++ 12 lacks it.
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
// A frame that is used again would hide a use after its end.
constexpr std::size_t kMostKept = 0;
#else
constexpr std::size_t kMostKept = 31;
#endif

struct Shelf {
  Shelf() = default;
  Shelf(const Shelf&) = delete;
  Shelf& operator=(const Shelf&) = delete;
  ~Shelf() {
    while (count > 0) ::operator delete(frames.at(--count));
  }

  std::size_t count = 0;
  std::array<void*, kMostKept> frames{};
};

std::size_t steps_in(std::size_t size) { return (size + kStep - 1) / kStep; }

// Null for a frame too large to keep.
Shelf* shelf_for(std::size_t size) {
  static thread_local std::array<Shelf, kSizes> shelves;
  return steps_in(size) < kSizes ? &shelves.at(steps_in(size)) : nullptr;
}

}  // namespace

void* take(std::size_t size) {
  Shelf* shelf = shelf_for(size);
  if (shelf != nullptr && shelf->count > 0) return shelf->frames.at(--shelf->count);
  return ::operator new(steps_in(size) * kStep);
}

void give_back(void* frame, std::size_t size) {
  Shelf* shelf = shelf_for(size);
  if (shelf != nullptr && shelf->count != kMostKept) {
    shelf->frames.at(shelf->count++) = frame;
  } else {
    ::operator delete(frame);
  }
}

}  // namespace pgtether::session::frames
