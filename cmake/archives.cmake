# The C++ libraries go into the program, where the system has archives of them, as Debian does.
# Loading them would be half of the time that `pgtether mcp` takes to start, and their names change
# from one release of a distribution to the next. OpenSSL and the other C libraries stay shared.

get_directory_property(libraries IMPORTED_TARGETS)
list(FILTER libraries INCLUDE REGEX "^(absl::|yaml-cpp|Snappy::snappy$)")
set(has_every_archive ON)
foreach(library IN LISTS libraries)
  get_target_property(type ${library} TYPE)
  if(NOT type STREQUAL "SHARED_LIBRARY")
    continue()
  endif()
  get_target_property(configuration ${library} IMPORTED_CONFIGURATIONS)
  get_target_property(shared ${library} IMPORTED_LOCATION_${configuration})
  string(REGEX REPLACE "\\.so[.0-9]*$" ".a" archive ${shared})
  if(EXISTS ${archive})
    set_target_properties(${library} PROPERTIES IMPORTED_LOCATION_${configuration} ${archive})
  else()
    set(has_every_archive OFF)
  endif()
endforeach()

# A shared C++ library would bring a second copy of the runtime.
if(has_every_archive)
  set(PGTETHER_RUNTIME_OPTIONS -static-libstdc++ -static-libgcc)
endif()
