find_package(PostgreSQL REQUIRED)
# Before version 0.8 its target had no namespace.
if(NOT TARGET yaml-cpp::yaml-cpp)
  add_library(yaml-cpp::yaml-cpp ALIAS yaml-cpp)
endif()

pgtether_library(config pgtether_rules absl::statusor absl::time yaml-cpp::yaml-cpp ${CMAKE_DL_LIBS})
# Only the headers: shared_library.h loads the library.
target_include_directories(pgtether_config SYSTEM PUBLIC ${PostgreSQL_INCLUDE_DIRS})
