# `cmake --install` and the tarball hold the component `program`. The .deb adds `service`.

include(GNUInstallDirs)

install(TARGETS pgtether COMPONENT program)
install(FILES LICENSE TYPE DOC COMPONENT program)
install(FILES README.md CHANGELOG.md TYPE DOC COMPONENT program OPTIONAL)
install(DIRECTORY docs TYPE DOC COMPONENT program)
install(DIRECTORY config/examples DESTINATION ${CMAKE_INSTALL_DOCDIR}/config COMPONENT program)

install(FILES packaging/pgtether.service DESTINATION /lib/systemd/system
  COMPONENT service EXCLUDE_FROM_ALL)
install(FILES packaging/pgtether.yaml DESTINATION /etc/pgtether COMPONENT service EXCLUDE_FROM_ALL)
install(FILES LICENSE TYPE DOC RENAME copyright COMPONENT service EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_FILE_NAME pgtether-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The pgtether authors")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "PostgreSQL proxy that holds AI agents to budgets")
set(CPACK_STRIP_FILES ON)

set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION database)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
  "It speaks the wire protocol on both sides, and limits the rows, bytes and time\nof any client.")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# The two libraries are loaded on demand, so the binary does not name them.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "passwd, libcurl4, libpq5")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA packaging/debian/*)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
