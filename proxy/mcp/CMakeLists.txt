find_package(CURL 7.88 REQUIRED)

pgtether_library(mcp pgtether_net nlohmann_json::nlohmann_json absl::time absl::int128
  Snappy::snappy)
# Only the headers: config/shared_library.h loads the library.
target_include_directories(pgtether_mcp SYSTEM PUBLIC ${CURL_INCLUDE_DIRS})
