#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace pgtether::config {

// Whether a message may repeat `text`. What could be a misplaced connection string, or a line that
// holds a password, may not.
bool is_safe_to_show(std::string_view text);

// `text` in quotes, or "the value" if it is not safe to show.
std::string quote(std::string_view text);

// The same for a path, which may be long.
std::string show_path(std::string_view path);

// Edits of one byte, blind to letter case and to - for _.
std::size_t edit_distance(std::string_view from, std::string_view to);

// The name that `text` is probably a misspelling of.
std::optional<std::string> close_name(std::string_view text, std::span<const std::string> names);

// What to tell someone who wrote `text` where one of `names` belongs.
std::string suggest(std::string_view text, std::span<const std::string> names);

}  // namespace pgtether::config
