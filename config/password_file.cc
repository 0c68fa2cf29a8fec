#include "config/password_file.h"

#include <array>
#include <filesystem>
#include <fstream>
#include <string_view>
#include <vector>

namespace pgtether::config {
namespace {

namespace fs = std::filesystem;

bool is_private_file(const std::string& path) {
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);
  const fs::perms shared = fs::perms::group_all | fs::perms::others_all;
  return fs::is_regular_file(status) && (status.permissions() & shared) == fs::perms::none;
}

// host:port:database:user:password, where a backslash makes the next character literal.
std::vector<std::string> split_fields(std::string_view line) {
  if (line.ends_with('\r')) line.remove_suffix(1);
  std::vector<std::string> fields(1);
  for (std::size_t i = 0; i < line.size(); ++i) {
    if (line[i] == ':') {
      fields.emplace_back();
    } else {
      if (line[i] == '\\' && i + 1 < line.size()) ++i;
      fields.back() += line[i];
    }
  }
  return fields;
}

bool describes(const std::vector<std::string>& fields, const Profile& profile) {
  const auto fits = [&](std::size_t index, const std::string& wanted) {
    return fields[index] == "*" || fields[index] == wanted;
  };
  const Endpoint& server = profile.endpoint;
  const bool host_fits =
      server.is_unix() ? fits(0, "localhost") || fits(0, fs::path(server.socket_path).parent_path())
                       : fits(0, server.host);
  return host_fits && fits(1, std::to_string(server.port)) && fits(2, profile.database) &&
         fits(3, profile.user);
}

}  // namespace

std::string password_from_file(const std::string& path, const Profile& profile) {
  if (!is_private_file(path)) return {};
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    const std::vector<std::string> fields = split_fields(line);
    if (fields.size() >= 5 && describes(fields, profile)) return fields[4];
  }
  return {};
}

}  // namespace pgtether::config
