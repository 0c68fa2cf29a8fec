#pragma once

#include <curl/curl.h>

#include <atomic>
#include <memory>
#include <string>
#include <string_view>

#include "config/export_link.h"

namespace pgtether::mcp::exports {

struct S3Request {
  std::string method;
  // Encoded, and sorted by name, since libcurl signs it as it stands.
  std::string query;
  std::string_view body;
  // It fails if the object exists.
  bool only_if_new = false;
  // If given, a success without this element has been cut short.
  std::string_view answer;
  // If given, it gives up once this is set.
  const std::atomic<bool>* abandoned = nullptr;
};

struct S3Response {
  // The text of the body's first element of that name.
  [[nodiscard]] std::string element(std::string_view name) const;
  [[nodiscard]] bool ok() const;
  // The same request could succeed. It may also have taken effect already.
  [[nodiscard]] bool may_pass() const;
  // The cause in a few words. The server's own message may repeat the credentials.
  [[nodiscard]] std::string fault() const;

  CURLcode transport = CURLE_OK;
  long status = 0;  // NOLINT(google-runtime-int): libcurl's type
  std::string etag;
  // The bucket's, where the server names one other than the link's.
  std::string region;
  std::string body;
};

// Signed requests about one object, over one connection. Each call blocks.
class S3Client {
 public:
  S3Client(ExportLink link, const std::string& path);

  S3Response send(const S3Request& request);

 private:
  ExportLink link_;
  std::string object_url_;
  std::unique_ptr<CURL, void (*)(CURL*)> handle_;
};

}  // namespace pgtether::mcp::exports
