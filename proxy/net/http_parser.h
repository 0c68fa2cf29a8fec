#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace pgtether::net {

struct HttpRequest {
  // Absent if it was not sent. `name` is in lower case, and repeats are joined by commas.
  [[nodiscard]] std::optional<std::string_view> header(std::string_view name) const;

  std::string method;
  std::string path;
  std::string query;
  std::map<std::string, std::string, std::less<>> headers;
  std::string body;
};

// Reads one HTTP/1 request. It is the only code that sees Beast, which is slow to compile.
class HttpParser {
 public:
  static constexpr std::uint32_t kMaxHeadSize = 16 * 1024;

  explicit HttpParser(HttpRequest& request);
  ~HttpParser();

  // Takes what it can from `input`, but stops once at the end of the head. OutOfRange means that
  // the head or the body is too large.
  absl::Status feed(std::string& input);
  // Until this is called, no body is allowed.
  absl::Status allow_body(std::uint64_t max_size);

  [[nodiscard]] bool has_head() const;
  [[nodiscard]] bool has_all() const;
  [[nodiscard]] bool allows_another_request() const;

 private:
  class Beast;
  std::unique_ptr<Beast> beast_;
};

}  // namespace pgtether::net
