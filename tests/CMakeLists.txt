find_package(GTest REQUIRED)

add_custom_target(unit_tests)

# Makes <folder>_test from one folder of tests; the other arguments are what it links.
function(pgtether_tests folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cc)
  add_executable(${folder}_test ${sources})
  target_link_libraries(${folder}_test PRIVATE pgtether_${folder} GTest::gmock_main ${ARGN})
  # Optimising test bodies triples their build time and checks nothing more.
  target_compile_options(${folder}_test PRIVATE -O0)
  set_target_properties(${folder}_test PROPERTIES UNITY_BUILD OFF)
  add_dependencies(unit_tests ${folder}_test)
  add_test(NAME ${folder} COMMAND ${folder}_test WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()

pgtether_tests(protocol)
pgtether_tests(rules pg_query)
find_package(PostgreSQL REQUIRED)
pgtether_tests(config PostgreSQL::PostgreSQL)
pgtether_tests(session)
pgtether_tests(state)
pgtether_tests(net)
pgtether_tests(mcp)

# Makes fuzz_<name>, which only Clang can link; the other arguments are what it needs.
function(pgtether_fuzzer name)
  add_executable(fuzz_${name} fuzz/${name}.cc)
  target_link_libraries(fuzz_${name} PRIVATE ${ARGN})
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
endfunction()

pgtether_fuzzer(login pgtether_session absl::statusor PostgreSQL::PostgreSQL)
target_sources(fuzz_login PRIVATE ../config/address.cc ../config/connection_string.cc
  ../config/shared_library.cc ../config/url.cc)
pgtether_fuzzer(session pgtether_session)
pgtether_fuzzer(sql pgtether_rules pg_query)
pgtether_fuzzer(mcp pgtether_protocol pgtether_rules absl::statusor)
target_sources(fuzz_mcp PRIVATE ../proxy/mcp/json.cc ../proxy/mcp/values.cc ../proxy/net/http_parser.cc)
