#include "config/value.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "config/wording.h"

namespace pgtether::config {

std::string Value::text(Escape escape) const {
  if (kind == Kind::kNothing) fail("has no value");
  if (kind != Kind::kText) fail("takes a single value, not a list or a map");
  if (raw.find('\0') != std::string::npos) fail("holds a zero byte");
  if (!expands) return raw;
  auto expanded = expand(raw, *origin.environment, escape);
  if (!expanded.ok()) fail(std::string(expanded.status().message()));
  return *std::move(expanded);
}

std::vector<Value> Value::items() const {
  if (kind == Kind::kList) return children;
  if (kind == Kind::kMap) fail("takes a value or a list, not a map");
  std::vector<Value> result;
  const std::string list = text();
  for (const auto part : absl::StrSplit(list, ',', absl::SkipWhitespace())) {
    result.push_back({.kind = Kind::kText,
                      .origin = origin,
                      .key = key,
                      .raw = std::string(absl::StripAsciiWhitespace(part)),
                      .written_as = list == raw ? "" : raw});
  }
  return result;
}

const std::vector<Value>& Value::entries() const {
  if (kind != Kind::kMap && kind != Kind::kNothing) {
    fail("expected keys with values, each written as `key: value`");
  }
  return children;
}

const Value* Value::find(std::string_view entry_key) const {
  const auto found = std::ranges::find(entries(), entry_key, &Value::key);
  return found == children.end() ? nullptr : &*found;
}

std::string Value::locate(std::string_view path) const {
  namespace fs = std::filesystem;
  if (path.empty()) return {};
  if (path.starts_with("~/")) {
    const std::string home = value_of(*origin.environment, "HOME");
    if (home.empty()) fail("~ stands for HOME, which is not set");
    return fs::path(home) / path.substr(2);
  }
  return origin.is_file() ? fs::path(origin.source).parent_path() / path : fs::path(path);
}

void Value::fail(std::string_view cause) const {
  std::string place = origin.source;
  if (origin.is_file()) {
    place += fmt::format(":{}", origin.line);
    if (!key.empty() && is_safe_to_show(key)) place += ": " + key;
  }
  throw Error(fmt::format("{}: {}", place, cause));
}

// `raw` and not `text()`: the name of a variable helps more than its value, and is no secret.
void Value::reject(std::string_view complaint) const {
  fail(fmt::format("{} {}", quote(written_as.empty() ? raw : written_as), complaint));
}

}  // namespace pgtether::config
