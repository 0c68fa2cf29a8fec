#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "config/sandboxes.h"

namespace pgtether::mcp::sandboxes {

// What makes a database a sandbox. It is kept on the target, as the comment on the sandbox's role:
// that role cannot change it, every replica sees it, and unlike a comment on the database it can
// be committed before there is anything to lose track of. Anyone there can read it.
struct Record {
  // Nothing for a comment of another kind, format or role.
  static std::optional<Record> parse(std::string_view role, std::string_view comment);
  [[nodiscard]] std::string to_comment() const;

  [[nodiscard]] bool has_expired() const { return expires <= std::chrono::system_clock::now(); }
  [[nodiscard]] std::string expires_at() const;

  // Its password is not kept.
  Sandbox sandbox;
  // The role that made it.
  std::string admin;
  // An owner_of() its creator.
  std::string owner;
  // The database's OID, once it is ready for use.
  std::optional<std::uint64_t> database;
  std::chrono::sys_seconds expires;
};

std::string new_name();
bool is_sandbox_name(std::string_view name);
std::string owner_of(const Config& config, const Principal& principal);

// The same in every process that has the target's password.
std::string password_for(const Sandboxes& settings, std::string_view name);

}  // namespace pgtether::mcp::sandboxes
