#pragma once

#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>

#include <string>
#include <string_view>

namespace pgtether::net {

// Text from a client or a server, made unable to break a line of the log or to steer a terminal.
inline std::string printable(std::string_view text) {
  return absl::StrReplaceAll(absl::Utf8SafeCHexEscape({text.data(), text.size()}),
                             {{"\\\"", "\""}, {"\\'", "'"}});
}

}  // namespace pgtether::net
