find_package(SQLite3 REQUIRED)
find_path(HIREDIS_INCLUDE_DIR hiredis/hiredis.h REQUIRED)
find_library(HIREDIS_LIBRARY hiredis REQUIRED)

pgtether_library(state pgtether_rules absl::status absl::statusor spdlog::spdlog_header_only SQLite::SQLite3
  ${HIREDIS_LIBRARY} Threads::Threads)
target_include_directories(pgtether_state SYSTEM PUBLIC ${HIREDIS_INCLUDE_DIR})
