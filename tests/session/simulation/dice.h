#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>

namespace pgtether::simulation {

// All the chance in a run. The standard's distributions differ between libraries, so it uses none.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}

  std::uint64_t below(std::uint64_t bound) { return engine_() % bound; }
  bool one_in(std::uint64_t count) { return below(count) == 0; }

  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace pgtether::simulation
