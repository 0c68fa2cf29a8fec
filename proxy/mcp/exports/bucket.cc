// An object in an S3 bucket. It goes up as a multipart upload, which no reader sees until it is
// completed.

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <chrono>
#include <thread>

#include "config/exports.h"
#include "protocol/wire.h"
#include "proxy/mcp/exports/destination.h"
#include "proxy/mcp/exports/s3_client.h"

namespace pgtether::mcp::exports {
namespace {

// Some servers want all parts but the last to be of one size.
constexpr std::size_t kPartBytes = megabytes(8).value;
constexpr unsigned kMostParts = 10'000;
constexpr int kNotFound = 404;
constexpr int kConflict = 409;
constexpr int kPreconditionFailed = 412;

class BucketObject final : public Destination {
 public:
  BucketObject(const ExportLink& link, const std::string& path, const std::atomic<bool>& abandoned)
      : client_(link, path), url_(link.url + path), abandoned_(abandoned) {}

  Failure open() override {
    // This only saves work. Credentials that may not read get no answer here.
    const S3Response found = client_.send({.method = "HEAD", .abandoned = &abandoned_});
    if (found.ok()) return already_exists(url_);
    if (abandoned_) return failure("begin the upload", found);
    const S3Response begun =
        send_patiently({.method = "POST", .query = "uploads=", .answer = "UploadId"});
    const std::string id = begun.element("UploadId");
    if (!begun.ok() || id.empty()) return failure("begin the upload", begun);
    upload_ = "uploadId=" + config::s3_encode(id);
    return std::nullopt;
  }

  Failure write(std::string_view bytes) override {
    while (!bytes.empty()) {
      if (part_.size() == kPartBytes) {
        if (Failure refusal = upload_part()) return refusal;
      }
      part_ += protocol::take(bytes, kPartBytes - part_.size());
    }
    return std::nullopt;
  }

  // The completion is not given up, since only its answer tells whose the object is.
  Failure publish() override {
    if (Failure refusal = upload_part()) return refusal;
    const std::string list =
        fmt::format("<CompleteMultipartUpload>{}</CompleteMultipartUpload>", uploaded_);
    const S3Response done = send_patiently({.method = "POST",
                                            .query = upload_,
                                            .body = list,
                                            .only_if_new = true,
                                            .answer = "CompleteMultipartUploadResult"});
    published_ = done.ok();
    if (published_) return std::nullopt;
    // An earlier try may have made the very object that a later one finds.
    const bool in_doubt = was_repeated_ || done.may_pass();
    if (!in_doubt && done.status == kPreconditionFailed) return already_exists(url_);
    Error error = failure("complete the upload", done);
    error.retryable = in_doubt || done.status == kConflict;
    if (in_doubt) error.hint = "The object is either whole or absent. Export to a new path.";
    return error;
  }

  void discard() override {
    if (upload_.empty()) return;
    const S3Response gone =
        send_patiently({.method = "DELETE", .query = published_ ? "" : upload_});
    if (gone.ok() || gone.status == kNotFound) return;
    spdlog::warn("{}: cannot remove an abandoned export: {}", url_, gone.fault());
  }

 private:
  Failure upload_part() {
    if (++parts_ > kMostParts) {
      return Error::of(Fault::kExportFailed,
                       fmt::format("{}: an object has at most {} parts of {}", url_, kMostParts,
                                   to_string(Bytes{kPartBytes})));
    }
    const S3Response stored =
        send_patiently({.method = "PUT",
                        .query = fmt::format("partNumber={}&{}", parts_, upload_),
                        .body = part_,
                        .abandoned = &abandoned_});
    if (!stored.ok()) return failure("upload", stored);
    uploaded_ +=
        fmt::format("<Part><PartNumber>{}</PartNumber><ETag>{}</ETag></Part>", parts_, stored.etag);
    part_.clear();
    return std::nullopt;
  }

  S3Response send_patiently(const S3Request& request) {
    S3Response response = client_.send(request);
    was_repeated_ = false;
    for (const int pause_ms : {200, 1000}) {
      // A stop waits for this thread, and a server that is silent would hold it for minutes.
      if (!response.may_pass() || (abandoned_ && response.transport != CURLE_OK)) break;
      was_repeated_ = true;
      std::this_thread::sleep_for(std::chrono::milliseconds(pause_ms));
      response = client_.send(request);
    }
    return response;
  }

  [[nodiscard]] Error failure(std::string_view step, const S3Response& response) const {
    Error error = Error::of(Fault::kExportFailed,
                            fmt::format("{}: cannot {}: {}", url_, step, response.fault()));
    error.retryable = response.may_pass();
    return error;
  }

  S3Client client_;
  std::string url_;
  const std::atomic<bool>& abandoned_;
  // The query that names the upload, once there is one.
  std::string upload_;
  std::string part_;
  unsigned parts_ = 0;
  // The parts so far, as the completion lists them.
  std::string uploaded_;
  // Whether the latest request was sent more than once.
  bool was_repeated_ = false;
  bool published_ = false;
};

}  // namespace

std::unique_ptr<Destination> bucket_destination(const ExportLink& link, const std::string& path,
                                                const std::atomic<bool>& abandoned) {
  return std::make_unique<BucketObject>(link, path, abandoned);
}

}  // namespace pgtether::mcp::exports
