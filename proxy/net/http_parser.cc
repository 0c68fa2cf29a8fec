#include "proxy/net/http_parser.h"

#include <absl/strings/ascii.h>

#include <boost/beast/http/basic_parser.hpp>
#include <limits>

namespace pgtether::net {

namespace http = boost::beast::http;
using boost::beast::error_code;
using boost::beast::string_view;

std::optional<std::string_view> HttpRequest::header(std::string_view name) const {
  const auto found = headers.find(name);
  if (found == headers.end()) return std::nullopt;
  return found->second;
}

class HttpParser::Beast final : public http::basic_parser<true> {
 public:
  explicit Beast(HttpRequest& target) : request(target) {
    header_limit(kMaxHeadSize);
    // The limit is known only once the head has been judged.
    body_limit(std::numeric_limits<std::uint64_t>::max());
  }

  HttpRequest& request;
  std::uint64_t max_body_size = 0;

 private:
  void on_request_impl(http::verb, string_view method, string_view target, int,
                       error_code&) override {
    const std::size_t mark = target.find('?');
    request.method = method;
    request.path = target.substr(0, mark);
    if (mark != string_view::npos) request.query = target.substr(mark + 1);
  }

  void on_field_impl(http::field, string_view name, string_view value, error_code&) override {
    if (is_header_done()) return;
    const auto [entry, is_new] =
        request.headers.try_emplace(absl::AsciiStrToLower(std::string(name)));
    entry->second.append(is_new ? "" : ", ").append(value);
  }

  // Where a body ends must not be open to two readings.
  void on_header_impl(error_code& error) override {
    const auto coding = request.header("transfer-encoding");
    if (coding &&
        (!boost::beast::iequals(*coding, "chunked") || request.header("content-length"))) {
      error = http::error::bad_transfer_encoding;
    }
  }

  std::size_t on_body_impl(string_view piece, error_code& error) override {
    if (piece.size() > max_body_size - request.body.size()) {
      error = http::error::body_limit;
      return 0;
    }
    request.body.append(piece);
    return piece.size();
  }

  std::size_t on_chunk_body_impl(std::uint64_t, string_view piece, error_code& error) override {
    return on_body_impl(piece, error);
  }

  void on_response_impl(int, string_view, int, error_code&) override {}
  void on_body_init_impl(const boost::optional<std::uint64_t>&, error_code&) override {}
  void on_chunk_header_impl(std::uint64_t, string_view, error_code&) override {}
  void on_finish_impl(error_code&) override {}
};

HttpParser::HttpParser(HttpRequest& request) : beast_(std::make_unique<Beast>(request)) {}

HttpParser::~HttpParser() = default;

absl::Status HttpParser::feed(std::string& input) {
  const bool had_head = has_head();
  std::string_view rest = input;
  error_code error;
  while (!rest.empty() && !error && !has_all() && has_head() == had_head) {
    rest.remove_prefix(beast_->put(boost::asio::const_buffer(rest.data(), rest.size()), error));
  }
  // Beast bounds the head, but not a chunk's extensions or a trailer.
  if (error == http::error::need_more && rest.size() > kMaxHeadSize)
    error = http::error::header_limit;
  input.erase(0, input.size() - rest.size());

  if (!error || error == http::error::need_more) return absl::OkStatus();
  const bool too_large = error == http::error::header_limit || error == http::error::body_limit;
  return too_large ? absl::OutOfRangeError(error.message())
                   : absl::InvalidArgumentError(error.message());
}

absl::Status HttpParser::allow_body(std::uint64_t max_size) {
  beast_->max_body_size = max_size;
  return beast_->content_length().value_or(0) > max_size ? absl::OutOfRangeError("body too large")
                                                         : absl::OkStatus();
}

bool HttpParser::has_head() const { return beast_->is_header_done(); }

bool HttpParser::has_all() const { return beast_->is_done(); }

bool HttpParser::allows_another_request() const {
  return has_all() && beast_->keep_alive() && !beast_->chunked();
}

}  // namespace pgtether::net
