#pragma once

#include <string>
#include <string_view>

#include "config/export_link.h"
#include "proxy/mcp/exports/file_sink.h"
#include "proxy/mcp/exports/threads.h"
#include "proxy/mcp/operation.h"

namespace pgtether::mcp::exports {

struct Format {
  std::string_view name;
  std::string_view extension;
  MakeEncoder make_encoder;
};

// Where a result is to go.
struct Target {
  // It belongs to the configuration that the order's grant holds.
  const ExportLink* link;
  // Empty, the operation's id names the file.
  std::string path;
  Format format;
};

// The Order::job of an export.
Async<Envelope> run(Threads& threads, Target target, Connections& connections,
                    Operation& operation);

}  // namespace pgtether::mcp::exports
