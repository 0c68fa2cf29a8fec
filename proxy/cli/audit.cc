#include "proxy/cli/audit.h"

#include <fmt/format.h>

#include <cerrno>
#include <cstdio>
#include <fstream>
#include <iostream>
#include <limits>
#include <system_error>
#include <vector>

#include "config/wording.h"
#include "proxy/cli/commands.h"
#include "proxy/observe/record.h"

namespace pgtether::cli {
namespace {

// No record is longer, even if every byte of its SQL and parameters had to be escaped.
constexpr std::size_t kLongestLine = megabytes(1).value;

// Returns how many lines were no records. It parses only those that have `needle` in them.
std::uint64_t read_records(std::istream& input, std::string_view needle,
                           const std::function<void(const AuditRecord&)>& visit) {
  std::uint64_t skipped = 0;
  std::vector<char> buffer(kLongestLine);
  while (input.peek() != EOF) {
    if (!input.getline(buffer.data(), std::ssize(buffer)) && !input.bad()) {
      input.clear();
      input.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
      ++skipped;
      continue;
    }
    const std::string_view line = buffer.data();
    if (line.find(needle) == std::string_view::npos) continue;
    const absl::StatusOr<mcp::Json> json = mcp::parse_json(line);
    if (json.ok() && AuditRecord(*json).count("v") == observe::kAuditVersion) {
      visit(AuditRecord(*json));
    } else {
      ++skipped;
    }
  }
  return skipped;
}

}  // namespace

void Cost::add(const AuditRecord& statement) {
  const bool succeeded = statement.text("outcome") == "ok";
  ++statements;
  failures += succeeded ? 0 : 1;
  rows_read += statement.count("rows_read");
  rows += statement.count("rows");
  bytes += statement.count("bytes");
  milliseconds += statement.milliseconds();
}

int audit(const Request& request) {
  // Not by /dev/stdin, which cannot be opened where it is a socket, as under Node.js.
  std::ifstream file;
  if (request.file != "-") file.open(request.file);
  std::istream& input = request.file == "-" ? std::cin : file;
  const bool opened = input.good();
  std::uint64_t skipped = 0;
  const AuditReader read = [&](const auto& visit) {
    skipped = read_records(input, request.operation, visit);
  };
  std::string report;
  if (opened) {
    report = request.operation.empty() ? summarise(read) : tell_operation(read, request.operation);
  }
  if (!opened || input.bad()) {
    say(fmt::format("cannot read {}: {}", request.file, std::generic_category().message(errno)));
    return kExitFailure;
  }
  if (skipped > 0) {
    say(fmt::format("warning: lines left out, for being no audit records of version {}: {}",
                    observe::kAuditVersion, skipped));
  }
  if (report.empty()) {
    say(fmt::format("no record has the operation id {}", config::quote(request.operation)));
    return kExitFailure;
  }
  std::fputs(report.c_str(), stdout);
  return 0;
}

}  // namespace pgtether::cli
