#pragma once

#include <set>
#include <string>
#include <string_view>

#include "config/config.h"

namespace pgtether::config {

// Finds passwords in text of any shape.
//
// A development database often has a password such as "postgres" or "test", which is also in PATH
// or NODE_ENV for no bad reason. Such a word counts only where it is used as a password.
class KnownPasswords {
 public:
  // Starts with the passwords of the profiles and the state store, and the principals' secrets.
  explicit KnownPasswords(const Config& config);

  void add(std::string password);

  [[nodiscard]] bool appear_in(const std::string& text) const;
  [[nodiscard]] bool appear_in_variable(const std::string& name, const std::string& value) const;

 private:
  [[nodiscard]] bool is_ordinary_word(const std::string& password) const;

  std::set<std::string> passwords_;
  // Of users and databases.
  std::set<std::string> public_names_;
};

}  // namespace pgtether::config
