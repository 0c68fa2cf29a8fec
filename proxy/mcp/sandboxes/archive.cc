#include "proxy/mcp/sandboxes/archive.h"

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "config/connection_string.h"
#include "proxy/mcp/sandboxes/column_options.h"
#include "proxy/mcp/sandboxes/link.h"

namespace pgtether::mcp::sandboxes {
namespace {

constexpr Bytes kLargestListing = megabytes(64);

// The target's own version is the one that is sure to restore there.
std::string folder_of_programs(const Sandboxes& settings, int target_version) {
  if (!settings.programs.empty()) return settings.programs + '/';
  for (const std::string& folder : {fmt::format("/usr/lib/postgresql/{}/bin/", target_version),
                                    fmt::format("/usr/pgsql-{}/bin/", target_version)}) {
    if (access((folder + "pg_dump").c_str(), X_OK) == 0) return folder;
  }
  return "";
}

Program client_of(std::string path, const Profile& profile, const Settings& pinned) {
  std::string options = profile.options;
  for (const auto& [name, value] : pinned) {
    options += " -c " + config::escape_keyword_value(fmt::format("{}={}", name, value));
  }
  return {.arguments = {std::move(path), "--no-password", "--dbname=" + public_conninfo(profile)},
          .variables = {"PGPASSWORD=" + profile.password, "PGOPTIONS=" + options}};
}

// These programs give no SQLSTATE, so only their words can tell. The first that fits counts.
constexpr auto kFaultsByWords = std::to_array<std::pair<const char*, Fault>>({
    {"authentication failed", Fault::kPostgresAuthFailed},
    {"no password supplied", Fault::kPostgresAuthFailed},
    {"pg_hba.conf", Fault::kPostgresAuthFailed},
    {"connection to server", Fault::kPostgresConnectionFailed},
    {"server closed the connection", Fault::kPostgresConnectionFailed},
    {"server version", Fault::kVersionMismatch},
});

Error error_from(const std::string& said, Fault otherwise) {
  // From the line of the error, past any warnings.
  const std::size_t mark = said.find(": error: ");
  const std::string text = said.substr(mark == std::string::npos ? 0 : said.rfind('\n', mark) + 1);
  const std::string first_line = text.substr(0, text.find('\n'));
  const auto* const known = std::ranges::find_if(kFaultsByWords, [&](const auto& entry) {
    return absl::StrContains(first_line, entry.first);
  });
  return Error::of(known != kFaultsByWords.end() ? known->second : otherwise, brief(text));
}

Error dump_error(const std::string& said) {
  if (absl::StrContains(said, "LOCK TABLE") && absl::StrContains(said, "canceling statement")) {
    return timed_out(
        Error::of(Code::kLockTimeout, "pg_dump waited too long for a lock on a table"));
  }
  const bool denied = absl::StrContains(said, "permission denied");
  Error error = error_from(said, denied ? Fault::kPermissionDenied : Fault::kCommandFailed);
  if (denied) error.hint = "Name what the role may not read in exclude_tables, or ask the user.";
  return error;
}

// Entries of the table of contents, by how they begin after their numbers. Before version 15 only a
// superuser may comment on `public`.
constexpr auto kLeftOut =
    std::to_array<std::string_view>({"EXTENSION ", "POLICY ", "ROW SECURITY ", "EVENT TRIGGER ",
                                     "USER MAPPING ", "COMMENT - SCHEMA public "});

// `listing` has lines such as "215; 1259 16386 TABLE public t app", each of which may be followed
// by one such as ";\tdepends on: 5 214". The result has the numbers of the entries to restore.
std::string choose_entries(const std::string& listing,
                           const std::vector<std::string>& existing_schemas) {
  const std::vector<std::string> lines = absl::StrSplit(listing, '\n');
  std::set<std::string> left_out;
  std::string chosen;
  for (std::size_t index = 0; index + 1 < lines.size(); ++index) {
    const std::vector<std::string> parts = absl::StrSplit(lines[index], absl::MaxSplits(' ', 3));
    if (parts.size() < 4 || parts[0].starts_with(';')) continue;
    const std::string number = parts[0].substr(0, parts[0].find(';'));
    const std::string& entry = parts[3];
    const std::string& next = lines[index + 1];

    const auto begins_it = [&](std::string_view start) { return entry.starts_with(start); };
    const auto is_it = [&](const std::string& name) { return begins_it("SCHEMA - " + name + ' '); };
    const bool is_stray_comment = begins_it("COMMENT ") && next.starts_with(";\tdepends on:") &&
                                  left_out.contains(next.substr(next.rfind(' ') + 1));
    if (std::ranges::any_of(kLeftOut, begins_it)) {
      left_out.insert(number);
    } else if (!is_stray_comment && std::ranges::none_of(existing_schemas, is_it)) {
      chosen += number + ";\n";
    }
  }
  return chosen;
}

}  // namespace

Archive::Archive(const Sandboxes& settings, int target_version, const Source& source,
                 const Patience& patience)
    : patience_(patience), folder_(folder_of_programs(settings, target_version)) {
  Program program = client_of(folder_ + "pg_dump", source.profile, source.pinned);
  std::vector<std::string>& arguments = program.arguments;
  arguments.insert(arguments.end(),
                   {"--format=custom", "--compress=0", "--no-privileges", "--no-publications",
                    "--no-subscriptions", "--no-security-labels",
                    source.with_data ? "--enable-row-security" : "--schema-only"});
  for (const auto& [name, value] : source.pinned) {
    // A pooler may drop the options, but not the SET ROLE that this sends.
    if (name == "role") arguments.push_back("--role=" + value);
  }
  if (source.lock_timeout) {
    arguments.push_back(fmt::format("--lock-wait-timeout={}", source.lock_timeout->count()));
  }
  for (const std::string& pattern : source.excluded_tables) {
    arguments.push_back("--exclude-table=" + pattern);
  }
  program.output = &file_;
  // The margin shows that it went over, and leaves room for an error's text.
  program.max_output = settings.max_size + kilobytes(64);

  const std::optional<std::string> complaint = program.run(Side::kSource, patience);
  if (size() > settings.max_size) {
    Error error = Error::of(Fault::kSandboxTooLarge, fmt::format("its dump exceeds max_size ({})",
                                                                 to_string(settings.max_size)));
    error.details["limit"] = settings.max_size.value;
    throw Failure(Side::kSource, std::move(error));
  }
  if (complaint) throw Failure(Side::kSource, dump_error(*complaint));
}

void Archive::restore(const Profile& into, const std::vector<std::string>& existing_schemas) const {
  const auto run = [&](const Program& program) {
    if (const auto complaint = program.run(Side::kTarget, patience_)) {
      throw Failure(Side::kTarget, error_from(*complaint, Fault::kRestoreIncompatible));
    }
  };
  // The definitions precede the rows in an archive, so their count keeps the edit out of the rows.
  const ScratchFile definitions;
  run({.arguments = {folder_ + "pg_restore", "--schema-only", "--file=-"},
       .input = &file_,
       .output = &definitions});
  std::size_t option_count = 0;
  definitions.edit_in_place(
      [&](std::span<char> sql) { option_count = remove_internal_column_options(sql); });
  file_.edit_in_place(
      [&](std::span<char> archive) { remove_internal_column_options(archive, option_count); });

  const ScratchFile listing;
  run({.arguments = {folder_ + "pg_restore", "--list", "--verbose"},
       .input = &file_,
       .output = &listing});
  if (listing.size() > kLargestListing) {
    throw Failure(Side::kSource, Fault::kSandboxTooLarge,
                  "the list of its objects exceeds " + to_string(kLargestListing));
  }
  const ScratchFile chosen(choose_entries(listing.read(kLargestListing), existing_schemas));

  Program program = client_of(folder_ + "pg_restore", into, {});
  program.arguments.insert(program.arguments.end(),
                           {"--exit-on-error", "--no-owner", "--no-privileges", "--no-tablespaces",
                            fmt::format("--use-list={}", Program::kAttachmentPath)});
  program.input = &file_;
  program.attachment = &chosen;
  run(program);
}

}  // namespace pgtether::mcp::sandboxes
