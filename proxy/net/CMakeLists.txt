find_path(ASIO_INCLUDE_DIR asio.hpp REQUIRED)
find_path(BEAST_INCLUDE_DIR boost/beast/http/basic_parser.hpp REQUIRED)

pgtether_library(net pgtether_config pgtether_observe pgtether_session pgtether_state spdlog::spdlog_header_only
  OpenSSL::SSL Threads::Threads)
target_include_directories(pgtether_net SYSTEM PRIVATE ${ASIO_INCLUDE_DIR} ${BEAST_INCLUDE_DIR})
# Asio's own sources compile once, in asio.cc, in place of once per file. It cannot tell by itself
# that Clang has coroutines.
target_compile_definitions(pgtether_net PRIVATE ASIO_SEPARATE_COMPILATION ASIO_NO_DEPRECATED
  ASIO_HAS_CO_AWAIT=1 ASIO_HAS_STD_COROUTINE=1)
# Beast brings Boost's own Asio.
set_source_files_properties(asio.cc http_parser.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
