#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "config/environment.h"
#include "config/expansion.h"

namespace pgtether::config {

// A fault in the configuration, worded for its author. Only `load` catches it.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Origin {
  // A file's path, a flag or a variable.
  std::string source;
  // From 1 in a file, and 0 elsewhere.
  int line = 0;
  const Environment* environment = nullptr;

  [[nodiscard]] bool is_file() const { return line > 0; }
};

// What a file, a flag or a variable says, before it has a type. The accessors throw Error.
struct Value {
  enum class Kind : std::uint8_t { kNothing, kText, kList, kMap };

  Kind kind = Kind::kNothing;
  Origin origin;
  // The key that it stands under, or that its list does.
  std::string key;
  std::string raw;
  // Whether ${VAR} in `raw` is still to be replaced.
  bool expands = false;
  // For an item of a list that a variable has filled in, the list as the file has it.
  std::string written_as;
  std::vector<Value> children;

  [[nodiscard]] std::string text(Escape escape = verbatim) const;
  // A list's items. Text is a list too, with commas between its items.
  [[nodiscard]] std::vector<Value> items() const;
  // A map's entries, in the order written. Nothing is an empty map.
  [[nodiscard]] const std::vector<Value>& entries() const;
  [[nodiscard]] const Value* find(std::string_view entry_key) const;

  // The path as this process must open it: relative to the file that named it, and with ~ replaced.
  [[nodiscard]] std::string locate(std::string_view path) const;

  [[noreturn]] void fail(std::string_view cause) const;
  // Fails with `"the text" complaint`.
  [[noreturn]] void reject(std::string_view complaint) const;
};

}  // namespace pgtether::config
