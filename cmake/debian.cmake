# One package, with the program, the libraries and the headers: cpack --preset release
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Cofferdam project" CACHE STRING "The package's maintainer")
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "docker.io | docker-ce | podman, crun | runc, mmdebstrap, skopeo, uidmap")

# Only programs that link the library need these.
set(boost "${Boost_VERSION_MAJOR}.${Boost_VERSION_MINOR}")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libboost${boost}-dev, libarchive-dev, libspdlog-dev, libsqlite3-dev, libssl-dev")
foreach(component IN LISTS boost_components)
    string(APPEND CPACK_DEBIAN_PACKAGE_RECOMMENDS ", libboost-${component}${boost}-dev")
endforeach()
include(CPack)
