#include "proxy/session/server_parameters.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <functional>
#include <utility>

#include "protocol/backend.h"
#include "protocol/wire.h"
#include "rules/managed_settings.h"

namespace pgtether::session {

std::size_t ServerParameters::find(std::string_view name) const {
  for (protocol::Reader reader(*pairs_); !reader.unread().empty(); reader.cstring()) {
    if (reader.cstring() == name) return pairs_->size() - reader.unread().size();
  }
  return std::string::npos;
}

std::string_view ServerParameters::get(std::string_view name) const {
  const std::size_t at = find(name);
  return at == std::string::npos ? std::string_view() : std::string_view(&(*pairs_)[at]);
}

bool ServerParameters::set(std::string_view name, std::string_view value) {
  constexpr std::size_t kMaxSize = megabytes(2).value;

  const std::size_t at = find(name);
  if (at != std::string::npos && value == &(*pairs_)[at]) return true;

  std::string pairs = *pairs_;
  Change change{std::string(name)};
  if (at != std::string::npos) {
    change.last_reported = &pairs[at];
    pairs.replace(at, change.last_reported->size(), value);
  } else {
    pairs.append(name).append(1, '\0').append(value).append(1, '\0');
  }
  pairs_ = std::make_shared<const std::string>(std::move(pairs));
  if (std::ranges::find(changes_, name, &Change::name) == changes_.end()) {
    changes_.push_back(std::move(change));
  }

  if (name == "client_encoding") dialect_.encoding = sql::encoding_named(value);
  if (name == "standard_conforming_strings") dialect_.standard_conforming_strings = value == "on";
  if (name == ManagedSettings::kReadOnly) read_only_by_default_ = value == "on";
  return pairs_->size() <= kMaxSize;
}

// Most sessions come from one program, and then these are an eighth of what an idle one holds.
void ServerParameters::share() {
  static thread_local std::array<std::weak_ptr<const std::string>, 61> recent;
  auto& place = recent.at(std::hash<std::string>()(*pairs_) % recent.size());
  if (auto same = place.lock(); same && *same == *pairs_) pairs_ = std::move(same);
  place = pairs_;
}

void ServerParameters::report_changes(Outbox& to_client) {
  if (changes_.empty()) return;
  share();
  for (const Change& change : std::exchange(changes_, {})) {
    const protocol::backend::ParameterStatus status{change.name, get(change.name)};
    if (status.value != change.last_reported) to_client.append(encode(status));
  }
}

void ServerParameters::mark_all_unreported() {
  changes_.clear();
  for (protocol::Reader reader(*pairs_); !reader.unread().empty(); reader.cstring()) {
    changes_.push_back({std::string(reader.cstring())});
  }
}

int ServerParameters::get_major_version() const {
  const std::string_view text = get("server_version");
  int version = 0;
  std::from_chars(text.data(), text.data() + text.size(), version);
  return version;
}

std::ptrdiff_t ServerParameters::positions_in(std::string_view text) const {
  return static_cast<std::ptrdiff_t>(
      is_sql_ascii() ? text.size() : sql::count_characters(text, dialect_.encoding));
}

}  // namespace pgtether::session
