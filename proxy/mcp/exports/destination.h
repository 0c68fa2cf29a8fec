#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <string_view>

#include "config/export_link.h"
#include "proxy/mcp/exports/encoder.h"

namespace pgtether::mcp::exports {

// One new file at a link. Every call blocks. Nothing is under the file's name until publish(),
// which never replaces what is there.
class Destination {
 public:
  virtual ~Destination() = default;

  virtual Failure open() = 0;
  virtual Failure write(std::string_view bytes) = 0;
  virtual Failure publish() = 0;
  // Takes back all that the calls above have done, however far they came.
  virtual void discard() = 0;
};

// `path` has passed check_path().
std::unique_ptr<Destination> folder_destination(const ExportLink& link, const std::string& path);
// Once `abandoned` is set, a write gives up.
std::unique_ptr<Destination> bucket_destination(const ExportLink& link, const std::string& path,
                                                const std::atomic<bool>& abandoned);

inline Error already_exists(const std::string& url) {
  return Error::of(Fault::kDestinationExists, url + " exists already");
}

}  // namespace pgtether::mcp::exports
