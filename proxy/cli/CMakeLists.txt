find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(pgtether ${sources})
pgtether_unite_by_folder(pgtether ${sources})
target_link_libraries(pgtether PRIVATE pgtether_mcp CLI11::CLI11 nlohmann_json::nlohmann_json)
target_link_options(pgtether PRIVATE ${PGTETHER_RUNTIME_OPTIONS})
set_target_properties(pgtether PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
