#pragma once

#include <string>
#include <string_view>

#include "config/config.h"
#include "config/export_link.h"
#include "config/value.h"

namespace pgtether::config {

// An entry of `exports`: a URL, or a map with one. Throws Error.
ExportLink read_export_link(const Value& entry);

// Throws Error if `policy`, as written, names a link that `config` lacks.
void check_export_links_exist(const Config& config, const Value& policy);

// Null if there is none of that name.
const ExportLink* find_export_link(const Config& config, std::string_view name);

// Percent-encoded as S3 signs it: all but letters, digits, -._~ and the bytes in `kept`.
std::string s3_encode(std::string_view text, std::string_view kept = "");

// The section of `pgtether check`, which is empty without links.
std::string describe_export_links(const Config& config);

}  // namespace pgtether::config
