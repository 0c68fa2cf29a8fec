// export_query: checks where the caller wants a result to go, and orders it.

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <functional>
#include <utility>
#include <variant>

#include "config/exports.h"
#include "config/wording.h"
#include "proxy/mcp/exports/job.h"
#include "proxy/mcp/purposes.h"
#include "proxy/mcp/tools.h"

namespace pgtether::mcp {
namespace {

using exports::Failure;
using exports::Format;
using exports::Target;
using Type = Parameter::Type;

constexpr Format kJsonLines{"json", ".jsonl", exports::json_lines_encoder};
constexpr Format kParquet{"parquet", ".parquet", exports::parquet_encoder};
// So that no `orders.csv` holds JSON unasked.
constexpr auto kOtherExtensions = std::to_array<std::string_view>(
    {".csv", ".tsv", ".xls", ".xlsx", ".xml", ".html", ".sql", ".avro", ".arrow", ".orc", ".gz",
     ".bz2", ".xz", ".zst", ".zip"});

constexpr std::size_t kLongestPath = 512;
constexpr std::size_t kLongestName = 200;
constexpr std::uint64_t kMostAtOnce = 16;

Error invalid(std::string message) {
  return Error::of(Fault::kInvalidArgument, std::move(message));
}

// With no dot in front, a name is neither "..", nor a hidden file, nor an unfinished export.
bool is_plain_name(absl::string_view name) {
  const auto is_plain = [](unsigned char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '_' || c == '-' || c == '=';
  };
  return !name.empty() && name.size() <= kLongestName && name.front() != '.' &&
         std::ranges::all_of(name, is_plain);
}

Failure check_path(const std::string& path) {
  const std::vector<absl::string_view> names = absl::StrSplit(path, '/');
  if (path.size() <= kLongestPath && std::ranges::all_of(names, is_plain_name)) return std::nullopt;
  return invalid(fmt::format(
      "path must be relative to the link, as in 2030/orders.jsonl, and of at most {} characters. "
      "Each name in it has up to {} of A-Z a-z 0-9 . _ - = and does not begin with a dot",
      kLongestPath, kLongestName));
}

std::variant<Format, Error> format_of(std::string_view asked, const std::string& path) {
  if (asked == kJsonLines.name) return kJsonLines;
  if (asked == kParquet.name) return kParquet;
  if (!asked.empty()) return invalid("format must be json or parquet, not " + config::quote(asked));

  const std::string extension =
      absl::AsciiStrToLower(std::filesystem::path(path).extension().string());
  if (extension == kParquet.extension) return kParquet;
  if (std::ranges::count(kOtherExtensions, extension) == 0) return kJsonLines;
  return invalid(fmt::format(
      "path ends in {}, but an export is JSON Lines or Parquet; end it in .jsonl or .parquet",
      extension));
}

std::variant<Target, Error> target_of(const Call& call) {
  const std::vector<std::string>& allowed = call.identity.policy().exports;
  const std::string_view link = call.text("link").empty() ? allowed.front() : call.text("link");
  // One that the caller may not use looks like one that does not exist.
  if (std::ranges::find(allowed, link) == allowed.end()) {
    return invalid(
        fmt::format("{} is not a link; {}", config::quote(link), config::suggest(link, allowed)));
  }

  const std::string path(call.text("path"));
  if (Failure failure = path.empty() ? std::nullopt : check_path(path)) return *failure;

  const auto format = format_of(call.text("format"), path);
  if (const auto* error = std::get_if<Error>(&format)) return *error;
  return Target{config::find_export_link(call.identity.config(), link), path,
                std::get<Format>(format)};
}

// Each has a thread and its buffers before its statement reaches the queue.
Failure check_capacity(const Call& call) {
  const std::uint64_t most =
      std::min(call.identity.policy().max_concurrent.value_or(kMostAtOnce), kMostAtOnce);
  if (call.service.export_threads.taken_by(call.identity.principal->name) < most) {
    return std::nullopt;
  }
  return Error::from_adapter_trip(
      {Code::kConcurrencyLimit,
       fmt::format("at most {} of this principal's exports may run at once; wait for "
                   "one to end, or cancel it",
                   most)});
}

Async<Envelope> export_query(Call& call) {
  auto target = target_of(call);
  if (auto* error = std::get_if<Error>(&target)) co_return Envelope::failure(std::move(*error));
  auto order = order_to_read(call, purpose::export_rows);
  if (auto* error = std::get_if<Error>(&order)) co_return Envelope::failure(std::move(*error));
  if (Failure failure = check_capacity(call)) co_return Envelope::failure(*std::move(failure));

  std::get<Order>(order).job = std::bind_front(exports::run, std::ref(call.service.export_threads),
                                               std::get<Target>(std::move(target)));
  co_return co_await call.perform(std::get<Order>(std::move(order)));
}

}  // namespace

Tool export_query_tool(const Policy& policy) {
  return {
      .name = "export_query",
      .description =
          "Write the whole result of one read-only SQL statement to a new file, for results too "
          "large to read. The reply has the destination, size and checksum, and no rows.",
      .parameters = {sql_parameter(),
                     params_parameter(),
                     {"link", Type::kText,
                      fmt::format("Where to: {}. Default: the first.",
                                  fmt::join(policy.exports, ", "))},
                     {"path", Type::kText,
                      "A new file, relative to the link. Default: a unique name."},
                     {"format", Type::kText, "json (JSON Lines; the default) or parquet."},
                     {"async", Type::kFlag, "Answer at once; follow the export with get_results."}},
      .run = export_query,
      .read_only = false,
      .takes_sql = true};
}

}  // namespace pgtether::mcp
