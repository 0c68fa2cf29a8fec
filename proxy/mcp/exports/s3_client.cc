#include "proxy/mcp/exports/s3_client.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <utility>
#include <vector>

#include "config/exports.h"
#include "config/shared_library.h"
#include "proxy/mcp/exports/sha256.h"
#include "rules/units.h"

namespace pgtether::mcp::exports {
namespace {

constexpr auto kConnectSeconds = 10L;
constexpr auto kRequestSeconds = 900L;
constexpr std::chrono::seconds kLongestSilence{60};
constexpr std::size_t kLargestResponse = kilobytes(64).value;

std::size_t collect(char* bytes, std::size_t /*one*/, std::size_t size, void* place) {
  std::string& body = *static_cast<std::string*>(place);
  body.append(bytes, size);
  return body.size() > kLargestResponse ? 0 : size;
}

// libcurl's own limit is on speed, and would end a completion that Amazon keeps open with a space
// now and then.
struct Watch {
  using Clock = std::chrono::steady_clock;

  [[nodiscard]] bool silent() const { return Clock::now() - moved_at > kLongestSilence; }

  const std::atomic<bool>* abandoned = nullptr;
  curl_off_t bytes = 0;
  Clock::time_point moved_at = Clock::now();
};

int should_stop(void* argument, curl_off_t, curl_off_t received, curl_off_t, curl_off_t sent) {
  Watch& watch = *static_cast<Watch*>(argument);
  if (std::exchange(watch.bytes, received + sent) != received + sent) {
    watch.moved_at = Watch::Clock::now();
  }
  return watch.silent() || (watch.abandoned != nullptr && *watch.abandoned) ? 1 : 0;
}

std::string header_of(CURL* handle, const char* name) {
  curl_header* header = nullptr;
  const bool found =
      LIBCURL(curl_easy_header)(handle, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK;
  return found ? header->value : "";
}

bool is_word(std::string_view text) {
  const auto is_plain = [](unsigned char c) { return absl::ascii_isalnum(c) || c == '-'; };
  return !text.empty() && text.size() <= 64 && std::ranges::all_of(text, is_plain);
}

std::vector<std::string> headers_for(const S3Request& request, const ExportLink& link) {
  Sha256 digest;
  digest.add(request.body);
  // The server checks the body against it.
  std::vector<std::string> headers = {"x-amz-content-sha256: " + digest.finish(),
                                      "Content-Type: application/octet-stream"};
  if (request.only_if_new) headers.emplace_back("If-None-Match: *");
  if (!link.session_token.empty()) headers.push_back("x-amz-security-token: " + link.session_token);
  return headers;
}

void set(CURL* handle, CURLoption option, auto value) {
  LIBCURL(curl_easy_setopt)(handle, option, value);
}

void set_method(CURL* handle, const S3Request& request) {
  if (request.method == "HEAD") {
    set(handle, CURLOPT_NOBODY, 1L);
    return;
  }
  set(handle, CURLOPT_CUSTOMREQUEST, request.method.c_str());
  if (request.method == "DELETE") return;
  set(handle, CURLOPT_POSTFIELDSIZE_LARGE, curl_off_t{std::ssize(request.body)});
  // A null pointer would have libcurl read standard input.
  set(handle, CURLOPT_POSTFIELDS, request.body.empty() ? "" : &request.body.front());
}

}  // namespace

std::string S3Response::element(std::string_view name) const {
  const std::string tag = fmt::format("<{}>", name);
  const std::size_t found = body.find(tag);
  if (found == std::string::npos) return {};
  const std::size_t start = found + tag.size();
  return body.substr(start, body.find('<', start) - start);
}

// Completing an upload can fail after its status line has said 200.
bool S3Response::ok() const {
  return transport == CURLE_OK && status / 100 == 2 && element("Code").empty();
}

bool S3Response::may_pass() const {
  constexpr auto kStatuses = std::to_array({408, 429, 500, 502, 503, 504});
  // These come under 200 and 400 too.
  constexpr auto kCodes = std::to_array<std::string_view>(
      {"InternalError", "ServiceUnavailable", "SlowDown", "RequestTimeout"});
  return transport != CURLE_OK || std::ranges::count(kStatuses, status) > 0 ||
         std::ranges::count(kCodes, element("Code")) > 0;
}

std::string S3Response::fault() const {
  if (transport != CURLE_OK) return LIBCURL(curl_easy_strerror)(transport);
  const std::string code = element("Code");
  return fmt::format("HTTP {}{}{}", status, is_word(code) ? ", " + code : "",
                     is_word(region) ? "; the bucket's region is " + region : "");
}

S3Client::S3Client(ExportLink link, const std::string& path)
    : link_(std::move(link)),
      object_url_(link_.base + config::s3_encode(path, "/")),
      handle_(nullptr, LIBCURL(curl_easy_cleanup)) {}

S3Response S3Client::send(const S3Request& request) {
  static const CURLcode kStarted = LIBCURL(curl_global_init)(CURL_GLOBAL_DEFAULT);
  if (kStarted == CURLE_OK && !handle_) handle_.reset(LIBCURL(curl_easy_init)());
  CURL* const handle = handle_.get();
  if (handle == nullptr) return {.transport = CURLE_FAILED_INIT};

  curl_slist* headers = nullptr;
  const absl::Cleanup forget = [&] {
    LIBCURL(curl_easy_reset)(handle);
    LIBCURL(curl_slist_free_all)(headers);
  };
  for (const std::string& header : headers_for(request, link_)) {
    headers = LIBCURL(curl_slist_append)(headers, header.c_str());
  }
  const std::string url = object_url_ + (request.query.empty() ? "" : "?") + request.query;
  const std::string scope = fmt::format("aws:amz:{}:s3", link_.region);
  S3Response response;
  Watch watch{.abandoned = request.abandoned};

  set_method(handle, request);
  set(handle, CURLOPT_URL, url.c_str());
  set(handle, CURLOPT_HTTPHEADER, headers);
  set(handle, CURLOPT_AWS_SIGV4, scope.c_str());
  set(handle, CURLOPT_USERNAME, link_.access_key_id.c_str());
  set(handle, CURLOPT_PASSWORD, link_.secret_access_key.c_str());
  set(handle, CURLOPT_NOSIGNAL, 1L);
  set(handle, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  set(handle, CURLOPT_TIMEOUT, kRequestSeconds);
  set(handle, CURLOPT_WRITEFUNCTION, collect);
  set(handle, CURLOPT_WRITEDATA, &response.body);
  set(handle, CURLOPT_NOPROGRESS, 0L);
  set(handle, CURLOPT_XFERINFOFUNCTION, should_stop);
  set(handle, CURLOPT_XFERINFODATA, &watch);

  response.transport = LIBCURL(curl_easy_perform)(handle);
  LIBCURL(curl_easy_getinfo)(handle, CURLINFO_RESPONSE_CODE, &response.status);
  response.etag = header_of(handle, "ETag");
  response.region = header_of(handle, "x-amz-bucket-region");
  if (response.region == link_.region) response.region.clear();
  if (response.transport == CURLE_ABORTED_BY_CALLBACK && watch.silent()) {
    response.transport = CURLE_OPERATION_TIMEDOUT;
  }
  // A body may end with its connection, so only its text shows that it is whole.
  if (response.ok() && !request.answer.empty() &&
      response.body.find(fmt::format("</{}>", request.answer)) == std::string::npos) {
    response.transport = CURLE_PARTIAL_FILE;
  }
  return response;
}

}  // namespace pgtether::mcp::exports
