#include "config/exports.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <fmt/format.h>

#include <algorithm>
#include <initializer_list>
#include <iterator>
#include <optional>
#include <vector>

#include "config/keys.h"
#include "config/shared_library.h"
#include "config/url.h"
#include "config/wording.h"

namespace pgtether::config {
namespace {

constexpr std::string_view kFolderScheme = "file://";
constexpr std::string_view kBucketScheme = "s3://";

bool is_made_of(std::string_view text, std::string_view punctuation) {
  return !text.empty() && std::ranges::all_of(text, [&](char c) {
    return absl::ascii_isalnum(static_cast<unsigned char>(c)) ||
           punctuation.find(c) != std::string_view::npos;
  });
}

std::string with_slash(const std::string& text) { return text.ends_with('/') ? text : text + '/'; }

void read_folder(const Value& entry, ExportLink& link) {
  const std::optional<std::string> folder = percent_decode(link.url.substr(kFolderScheme.size()));
  if (!folder || !folder->starts_with('/')) {
    entry.fail("expected an absolute path after file://, as in file:///var/exports");
  }
  if (entry.children.size() > 1) entry.fail("a folder takes no key but url");
  link.base = *folder;
}

void fill_from_variables(ExportLink& link, const Environment& environment) {
  const auto fill = [&](std::string& field, std::initializer_list<std::string_view> variables) {
    for (const std::string_view variable : variables) {
      if (field.empty()) field = value_of(environment, variable);
    }
  };
  fill(link.endpoint, {"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"});
  fill(link.region, {"AWS_REGION", "AWS_DEFAULT_REGION"});
  if (link.region.empty()) link.region = "us-east-1";
  // The parts of one identity never come from two places.
  if (!link.access_key_id.empty() || !link.secret_access_key.empty()) return;
  fill(link.access_key_id, {"AWS_ACCESS_KEY_ID"});
  fill(link.secret_access_key, {"AWS_SECRET_ACCESS_KEY"});
  fill(link.session_token, {"AWS_SESSION_TOKEN"});
}

// These go into a request's headers, where a line break would begin another.
void check_access(const Value& entry, const ExportLink& link) {
  if (link.access_key_id.empty() || link.secret_access_key.empty()) {
    entry.fail(
        "a bucket needs access_key_id and secret_access_key, or else AWS_ACCESS_KEY_ID and "
        "AWS_SECRET_ACCESS_KEY");
  }
  if (std::ranges::any_of(link.access_key_id + link.session_token, absl::ascii_iscntrl)) {
    entry.fail("the access key's id or the session token holds a control character");
  }
  if (!is_made_of(link.region, "-_")) entry.fail("expected a region such as eu-west-1");
  const bool is_http =
      link.endpoint.starts_with("https://") || link.endpoint.starts_with("http://");
  if (!link.endpoint.empty() && (!is_http || !is_made_of(link.endpoint, "-_.:/[]"))) {
    entry.fail("expected an endpoint such as https://minio.example.com:9000, with no credentials");
  }
}

std::string url_of_bucket(const std::string& bucket, const ExportLink& link) {
  if (!link.endpoint.empty()) return with_slash(link.endpoint) + bucket;
  // Amazon's certificate does not cover a name with a further dot in it.
  return absl::StrContains(bucket, '.')
             ? fmt::format("https://s3.{}.amazonaws.com/{}", link.region, bucket)
             : fmt::format("https://{}.s3.{}.amazonaws.com", bucket, link.region);
}

void read_bucket(const Value& entry, ExportLink& link) {
  const std::string place = link.url.substr(kBucketScheme.size());
  const std::string bucket = place.substr(0, place.find('/'));
  const std::string prefix = place.substr(bucket.size());
  if (!is_made_of(bucket, "-_.") || absl::StrContains('/' + place, "/.") ||
      absl::StrContains(prefix, "//")) {
    entry.fail("expected s3://bucket or s3://bucket/prefix, with no credentials");
  }
  fill_from_variables(link, *entry.origin.environment);
  check_access(entry, link);
  if (!libcurl().fault().empty()) entry.fail("a bucket " + libcurl().fault());
  link.kind = ExportLink::Kind::kBucket;
  link.base = url_of_bucket(bucket, link) + s3_encode(prefix, "/");
}

}  // namespace

ExportLink read_export_link(const Value& entry) {
  ExportLink link{.name = entry.key};
  if (entry.kind == Value::Kind::kText) {
    link.url = entry.text();
  } else {
    read_keys(entry, export_link_keys(), link);
  }
  link.url = with_slash(link.url);
  if (link.url.starts_with(kFolderScheme)) {
    read_folder(entry, link);
  } else if (link.url.starts_with(kBucketScheme)) {
    read_bucket(entry, link);
  } else {
    entry.fail("a link needs a URL such as file:///var/exports or s3://bucket/prefix");
  }
  return link;
}

void check_export_links_exist(const Config& config, const Value& policy) {
  const Value* list = policy.find("exports");
  if (list == nullptr) return;
  std::vector<std::string> names;
  std::ranges::transform(config.exports, std::back_inserter(names), &ExportLink::name);
  for (const Value& item : list->items()) {
    if (find_export_link(config, item.text()) != nullptr) continue;
    item.reject("is not an export link; " +
                (names.empty() ? "define it under exports, at the top level of the file"
                               : suggest(item.text(), names)));
  }
}

const ExportLink* find_export_link(const Config& config, std::string_view name) {
  const auto found = std::ranges::find(config.exports, name, &ExportLink::name);
  return found == config.exports.end() ? nullptr : found->get();
}

std::string s3_encode(std::string_view text, std::string_view kept) {
  std::string encoded;
  for (const char& c : text) {
    const bool stays = is_made_of({&c, 1}, "-._~") || kept.find(c) != std::string_view::npos;
    encoded += stays ? std::string(1, c) : fmt::format("%{:02X}", static_cast<unsigned char>(c));
  }
  return encoded;
}

std::string describe_export_links(const Config& config) {
  std::string text = config.exports.empty() ? "" : "\nexports:\n";
  for (const auto& link : config.exports) {
    text += fmt::format("  {}:\n", link->name);
    for (const auto& key : export_link_keys()) {
      const std::string shown = key.show(*link);
      if (!shown.empty()) text += fmt::format("    {}: {}\n", key.name, shown);
    }
  }
  return text;
}

}  // namespace pgtether::config
