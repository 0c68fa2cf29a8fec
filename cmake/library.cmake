add_library(pgtether_options INTERFACE)
target_include_directories(pgtether_options INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_definitions(pgtether_options INTERFACE PGTETHER_VERSION="${PROJECT_VERSION}")
# Designated initializers leave fields at their defaults on purpose.
target_compile_options(pgtether_options INTERFACE
  -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-missing-field-initializers
  # In a unity build, GCC takes each source for a header.
  $<$<AND:$<BOOL:${CMAKE_UNITY_BUILD}>,$<CXX_COMPILER_ID:GNU>>:-Wno-subobject-linkage>
  $<$<BOOL:${PGTETHER_WERROR}>:-Werror>)

# A unity build compiles each folder as one unit. That takes a fraction of the time, and lets the
# compiler inline across files. So names in anonymous namespaces must be unique within a folder.
function(pgtether_unite_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  foreach(source IN LISTS ARGN)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# Makes the library pgtether_<name> from the calling folder; the other arguments are what it links.
function(pgtether_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  add_library(pgtether_${name} STATIC ${sources})
  target_link_libraries(pgtether_${name} PUBLIC pgtether_options ${ARGN})
  pgtether_unite_by_folder(pgtether_${name} ${sources})
endfunction()
