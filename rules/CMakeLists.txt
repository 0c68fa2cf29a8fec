pgtether_library(rules OpenSSL::Crypto fmt::fmt-header-only nlohmann_json::nlohmann_json absl::strings absl::flat_hash_map)
