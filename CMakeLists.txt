cmake_minimum_required(VERSION 3.25)
project(pgtether VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

option(PGTETHER_TESTS "Define the unit_tests target, where GoogleTest is installed" ON)
option(PGTETHER_WERROR "Treat compiler warnings as errors" OFF)

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

find_package(absl REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(Snappy REQUIRED)
find_package(spdlog REQUIRED)
find_package(Threads REQUIRED)
find_package(yaml-cpp REQUIRED)

include(cmake/archives.cmake)
include(cmake/library.cmake)

add_subdirectory(protocol)
add_subdirectory(rules)
add_subdirectory(config)
add_subdirectory(proxy/session)
add_subdirectory(proxy/state)
add_subdirectory(proxy/observe)
add_subdirectory(proxy/net)
add_subdirectory(proxy/mcp)
add_subdirectory(proxy/cli)

include(cmake/package.cmake)

# The binary builds without the tests' libraries.
find_package(GTest CONFIG QUIET)
if(PGTETHER_TESTS AND TARGET GTest::gmock_main)
  enable_testing()
  add_subdirectory(tests EXCLUDE_FROM_ALL)
endif()
