#pragma once

#include <cstdint>
#include <string>

namespace pgtether {

// A place that exports may go to: a folder, or a prefix in an S3 bucket.
struct ExportLink {
  enum class Kind : std::uint8_t { kFolder, kBucket };

  std::string name;
  Kind kind = Kind::kFolder;
  // As replies show it. It ends in a slash.
  std::string url;
  // What a path is appended to: an absolute folder, or an HTTP URL. It ends in a slash.
  std::string base;

  // For a bucket.
  std::string endpoint;
  std::string region;
  std::string access_key_id;
  std::string secret_access_key;
  std::string session_token;
};

}  // namespace pgtether
