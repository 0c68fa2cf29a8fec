#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "config/config.h"
#include "config/value.h"
#include "rules/units.h"

// The kinds of value that keys take. Each format has
//   kSyntax      its name in the help,
//   read(value)  which returns what the Config holds, or throws Error,
//   show(held)   which spells that as a user would: empty for nothing, and never a secret.
namespace pgtether::config::format {

using TimePoint = std::chrono::system_clock::time_point;

// The position in `names` of the value, which may differ from it in letter case and in _ for -.
std::size_t read_choice(const Value& value, std::span<const std::string_view> names);
std::uint64_t read_count(const Value& value, std::uint64_t least, std::uint64_t most);
bool is_unlimited(const Value& value);
// Refuses the zero that PostgreSQL would read as "no limit".
void refuse_zero_duration(const Value& value);

struct Text {
  static constexpr std::string_view kSyntax = "NAME";
  static std::string read(const Value& value);
  static std::string show(const std::string& text) { return text; }
};

// A file that has to be there at the start.
struct File : Text {
  static constexpr std::string_view kSyntax = "FILE";
  static std::string read(const Value& value);
};

struct Switch {
  static constexpr std::string_view kSyntax = "BOOL";
  static bool read(const Value& value);
  static std::string show(bool on) { return on ? "true" : "false"; }
};

// `Names` is an array in the order of the enumerators.
template <typename Enum, const auto& Names>
struct Choice {
  static constexpr std::string_view kSyntax = "WORD";
  static Enum read(const Value& value) { return static_cast<Enum>(read_choice(value, Names)); }
  static std::string show(Enum choice) {
    return std::string(Names.at(static_cast<std::size_t>(choice)));
  }
};

struct LogLevel : Text {
  static constexpr std::string_view kSyntax = "WORD";
  static std::string read(const Value& value);
};

template <typename Integer = std::uint64_t, Integer Least = 0, Integer Most = INT64_MAX>
struct Number {
  static constexpr std::string_view kSyntax = "COUNT";
  static Integer read(const Value& value) {
    return static_cast<Integer>(read_count(value, Least, Most));
  }
  static std::string show(Integer count) { return std::to_string(count); }
};

struct RowCount {
  static constexpr std::string_view kSyntax = "COUNT";
  static Rows read(const Value& value) { return {Number<>::read(value)}; }
  static std::string show(Rows rows) { return Number<>::show(rows.value); }
};

struct Cost {
  static constexpr std::string_view kSyntax = "COST";
  static double read(const Value& value);
  static std::string show(double cost);
};

struct Size {
  static constexpr std::string_view kSyntax = "SIZE";
  static Bytes read(const Value& value);
  static std::string show(Bytes size) { return to_string(size); }
};

struct MessageSize : Size {
  static Bytes read(const Value& value);
};

// A duration of up to ten years.
struct Period {
  static constexpr std::string_view kSyntax = "TIME";
  static Duration read(const Value& value);
  static std::string show(Duration duration) { return to_string(duration); }
};

// A period that may also be a bare unit, as in "per: day".
struct Window : Period {
  static Duration read(const Value& value);
};

// A duration that fits one of PostgreSQL's settings.
struct Timeout : Period {
  static Duration read(const Value& value);
};

struct Moment {
  static constexpr std::string_view kSyntax = "DATE";
  static TimePoint read(const Value& value);
  static std::string show(const std::optional<TimePoint>& moment);
};

struct ListenAddress {
  static constexpr std::string_view kSyntax = "ADDRESS";
  static Endpoint read(const Value& value);
  static std::string show(const Endpoint& endpoint) { return to_string(endpoint); }
};

struct ClientNetwork {
  static constexpr std::string_view kSyntax = "CIDR";
  static Network read(const Value& value);
  static std::string show(const Network& network);
};

struct FunctionPattern : Text {
  static std::string read(const Value& value);
};

struct StateStore {
  static constexpr std::string_view kSyntax = "FILE";
  static std::string read(const Value& value);
  static std::string show(const std::string& store);
};

struct Secret {
  static constexpr std::string_view kSyntax = "SECRET";
  static std::string read(const Value& value);
  static std::string show(const std::string& secret) { return secret.empty() ? "" : "(hidden)"; }
};

struct SecretFile {
  static constexpr std::string_view kSyntax = "FILE";
  static std::string read(const Value& value);
  static std::string show(const std::string& /*secret*/) { return {}; }
};

struct PinnedSettings {
  static constexpr std::string_view kSyntax = "MAP";
  static Settings read(const Value& value);
  static std::string show(const Settings& settings);
};

// Keeps the value as written, for `load` to read once it has what the value depends on.
struct Deferred {
  static std::optional<Value> read(const Value& value) { return value; }
  static std::string show(const std::optional<Value>& /*value*/) { return {}; }
};

struct DeferredName : Deferred {
  static constexpr std::string_view kSyntax = "NAME";
};

struct DeferredUrl : Deferred {
  static constexpr std::string_view kSyntax = "URL";
};

struct DeferredMap : Deferred {
  static constexpr std::string_view kSyntax = "MAP";
};

template <typename Format>
struct OrUnlimited {
  using Held = decltype(Format::read(std::declval<Value>()));

  static constexpr std::string_view kSyntax = Format::kSyntax;
  static Limit<Held> read(const Value& value) {
    if (is_unlimited(value)) return std::nullopt;
    if constexpr (std::is_same_v<Held, Duration>) refuse_zero_duration(value);
    return Format::read(value);
  }
  static std::string show(const Limit<Held>& limit) {
    return limit ? Format::show(*limit) : "unlimited";
  }
};

template <typename Format>
struct ListOf {
  using Item = decltype(Format::read(std::declval<Value>()));

  static constexpr std::string_view kSyntax = "LIST";
  static std::vector<Item> read(const Value& value) {
    std::vector<Item> items;
    std::ranges::transform(value.items(), std::back_inserter(items), Format::read);
    return items;
  }
  static std::string show(const std::vector<Item>& items) {
    std::string text;
    for (const Item& item : items) text += (text.empty() ? "" : ", ") + Format::show(item);
    return text;
  }
};

// For a list that restricts, where an empty one would be taken to allow everything.
template <typename Format>
struct OneOrMore : ListOf<Format> {
  static auto read(const Value& value) {
    auto items = ListOf<Format>::read(value);
    if (items.empty()) value.fail("is empty; give at least one value, or leave it out");
    return items;
  }
};

}  // namespace pgtether::config::format
