#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "config/config.h"
#include "proxy/mcp/sandboxes/errand.h"

struct pg_conn;

namespace pgtether::mcp::sandboxes {

// The profile in libpq's words, less its password and its options, which may hold secrets.
std::string public_conninfo(const Profile& profile);

// A blocking connection to the target, for the adapter's own SQL. No caller's SQL goes here.
class Link {
 public:
  // NULL reads as an empty string.
  using Table = std::vector<std::vector<std::string>>;

  Link(const Profile& profile, const Patience& patience);

  // The rows of the last statement.
  Table run(const std::string& sql);

  [[nodiscard]] std::string literal(std::string_view text) const;
  [[nodiscard]] std::string identifier(std::string_view text) const;
  // What stands for `password` in SQL, which the server may log.
  [[nodiscard]] std::string verifier(const std::string& password) const;
  [[nodiscard]] int major_version() const;

 private:
  bool is_ready_for(short events);
  [[noreturn]] void fail_to_connect() const;
  [[nodiscard]] std::string take(char* text) const;

  const Patience& patience_;
  std::unique_ptr<pg_conn, void (*)(pg_conn*)> connection_;
};

}  // namespace pgtether::mcp::sandboxes
