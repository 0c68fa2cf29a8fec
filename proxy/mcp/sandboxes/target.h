#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "proxy/mcp/sandboxes/link.h"
#include "proxy/mcp/sandboxes/record.h"

namespace pgtether::mcp::sandboxes {

// An extension that the target has.
struct Offer {
  std::string name;
  std::string version;
  // Any role may install it. If not, `sandboxes.extensions` has to list it.
  bool is_trusted = false;
  bool is_allowed = false;
};

// The server that sandboxes are made on, reached with the credentials that can make them.
class Target {
 public:
  // The error is for a server that is not of the major version `wanted`.
  Target(const Sandboxes& settings, const Patience& patience,
         std::optional<std::uint64_t> wanted = std::nullopt);

  [[nodiscard]] int major_version() const { return link_.major_version(); }
  std::vector<Offer> extensions();
  // Of all principals, ready or not.
  std::vector<Record> records();

  // Makes the role with its record, unless the owner has `most` already. Until this connection
  // ends or the sandbox is ready, nothing else drops it.
  void reserve(const Record& record, std::uint64_t most);
  // Makes a database that only its own role can enter. False if the server refuses `locale`, which
  // is options of CREATE DATABASE.
  bool create_database(const std::string& name, const std::string& locale);
  void declare_ready(Record& record);
  void set_password(const Sandbox& sandbox);

  // Drops the database and the role, if there is a record of that name.
  void drop(const std::string& name);
  // Drops those that have expired, and those that a crash left half made. Returns the rest.
  std::vector<Record> sweep();

  Link& link() { return link_; }

 private:
  std::optional<Record> find(const std::string& name);
  void drop_locked(const Record& record);

  const Sandboxes& settings_;
  Link link_;
};

}  // namespace pgtether::mcp::sandboxes
