#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

// Defines libFuzzer's entry points. `check` takes each input as a string_view. `seeds` returns
// well-formed inputs, which are written to the folder that PGTETHER_FUZZ_SEEDS names.
#define PGTETHER_FUZZ(check, seeds)                                                   \
  extern "C" int LLVMFuzzerInitialize(int*, char***) {                                \
    pgtether::fuzz::sow(seeds());                                                     \
    return 0;                                                                         \
  }                                                                                   \
  extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) { \
    check(std::string_view(reinterpret_cast<const char*>(data), size));               \
    return 0;                                                                         \
  }

namespace pgtether::fuzz {

using Seeds = std::vector<std::string>;

inline void require(bool condition, std::source_location where = std::source_location::current()) {
  if (condition) return;
  std::cerr << where.file_name() << ':' << where.line() << ": this does not hold\n";
  std::abort();
}

inline void sow(const Seeds& seeds) {
  const char* folder = std::getenv("PGTETHER_FUZZ_SEEDS");  // NOLINT(concurrency-mt-unsafe)
  for (std::size_t index = 0; folder != nullptr && index < seeds.size(); ++index) {
    std::ofstream(std::string(folder) + "/seed-" + std::to_string(index)) << seeds[index];
  }
}

}  // namespace pgtether::fuzz
