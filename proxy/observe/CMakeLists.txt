pgtether_library(observe pgtether_session absl::status absl::statusor absl::time
  nlohmann_json::nlohmann_json spdlog::spdlog_header_only Threads::Threads)

# The page becomes a string literal, so the binary needs no file beside it.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS status_page.html)
file(READ status_page.html page)
file(CONFIGURE OUTPUT status_page.inc CONTENT "R\"page(@page@)page\"\n" @ONLY)
target_include_directories(pgtether_observe PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
