# What is installed, and the packages. The component `program` stands alone; `library` is AIR for C++ projects.
include(CMakePackageConfigHelpers)

# Under share/, since a cross build looks in no lib/<the host's architecture>/.
set(package_dir ${CMAKE_INSTALL_DATADIR}/cmake/air)
set(library_dir ${CMAKE_INSTALL_LIBDIR}/air)
configure_package_config_file(${CMAKE_CURRENT_LIST_DIR}/airConfig.cmake.in airConfig.cmake
  INSTALL_DESTINATION ${package_dir} PATH_VARS CMAKE_INSTALL_BINDIR library_dir)
write_basic_package_version_file(airConfigVersion.cmake COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)

# A wheel has a folder for each of these, which pip unpacks to the environment's bin/ and to its root.
set(program_dir ${CMAKE_INSTALL_BINDIR})
set(data_root "")
if(SKBUILD)
  set(program_dir ${SKBUILD_SCRIPTS_DIR})
  set(data_root ${SKBUILD_DATA_DIR}/)
endif()
install(TARGETS airc RUNTIME DESTINATION ${program_dir} COMPONENT program)
install(DIRECTORY tools/machines DESTINATION ${data_root}${CMAKE_INSTALL_DATADIR}/airc COMPONENT program)
install(FILES ${PROJECT_BINARY_DIR}/airConfig.cmake ${PROJECT_BINARY_DIR}/airConfigVersion.cmake
  ${CMAKE_CURRENT_LIST_DIR}/airc_add_model.cmake DESTINATION ${data_root}${package_dir} COMPONENT program)

if(SKBUILD)
  # The wheel's program holds these libraries, so it carries their licences, where the system has them as Debian does.
  foreach(package libcli11-dev libflatbuffers-dev libfmt-dev libicu-dev libprotozero-dev libxxhash-dev nlohmann-json3-dev)
    install(FILES /usr/share/doc/${package}/copyright DESTINATION ${SKBUILD_METADATA_DIR}/licenses RENAME ${package}.txt
      COMPONENT program OPTIONAL)
  endforeach()
endif()

install(TARGETS air EXPORT air)
install(EXPORT air NAMESPACE air:: FILE airTargets.cmake DESTINATION ${library_dir} COMPONENT library)
install(DIRECTORY include/ TYPE INCLUDE COMPONENT library)
install(FILES LICENSE README.md TYPE DOC COMPONENT manual)
install(DIRECTORY doc TYPE DOC COMPONENT manual)

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_FILE_NAME airc-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The airc project" CACHE STRING "The maintainer that the .deb names")
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "It reads an ONNX model or a Hugging Face decoder, and writes source for your own build.")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "gcc | clang, libc6-dev, make")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "cmake, libfmt-dev, libxxhash-dev, libopenmpi-dev")
include(CPack)
