cmake_minimum_required(VERSION 3.22)
project(airc VERSION 0.1.0 DESCRIPTION "Compiles neural networks to C and CUDA that need no runtime" LANGUAGES C CXX)

option(AIRC_BUILD_TESTS "Build the unit tests" ON)
option(AIRC_BUILD_BENCHMARKS "Build the benchmark of the IR, which needs Google Benchmark" OFF)
option(AIRC_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
option(AIRC_WERROR "Treat warnings as errors" OFF)
option(AIRC_SELF_CONTAINED "Link fmt, xxHash and ICU into the program, as the wheel needs" OFF)
option(AIRC_UNITY "Compile a layer as one file: much faster from scratch, slower after an edit" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Without this sloppiness ccache stores nothing that uses a precompiled header.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_SLOPPINESS=pch_defines,time_macros ${CCACHE})
endif()

add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-psabi $<$<BOOL:${AIRC_WERROR}>:-Werror>)
# Otherwise clang rejects a precompiled header from ccache once the files that it was made from have new times.
add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,Clang,AppleClang>:SHELL:-Xclang -fno-pch-timestamp>")
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12[.]")
  add_compile_options(-Wno-restrict)  # It misfires on assigning a literal to a std::string (GCC bug 105329).
endif()
if(AIRC_SANITIZE)
  add_compile_options(-g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
elseif(NOT CMAKE_BUILD_TYPE)
  add_compile_options(-O2 -fno-semantic-interposition)
endif()

include(GNUInstallDirs)

if(AIRC_SELF_CONTAINED)
  # Where a system has no static library, the shared one still serves for `pip install .`.
  list(PREPEND CMAKE_FIND_LIBRARY_SUFFIXES ${CMAKE_STATIC_LIBRARY_SUFFIX})
  # Debian has none of fmt, but its headers are enough.
  find_path(FMT_INCLUDE_DIR fmt/format-inl.h)
  if(FMT_INCLUDE_DIR)
    set(fmt_FOUND TRUE)
    add_library(fmt::fmt INTERFACE IMPORTED)
    target_include_directories(fmt::fmt INTERFACE ${FMT_INCLUDE_DIR})
    target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)
  endif()
  find_package(ICU 70 QUIET COMPONENTS uc data)
  list(APPEND ICU_UC_LIBRARIES ${ICU_DATA_LIBRARIES} ${CMAKE_DL_LIBS})
else()
  find_package(fmt QUIET)
  find_package(ICU 70 QUIET COMPONENTS uc)
endif()
find_package(Threads REQUIRED)
find_package(CLI11 QUIET)
find_package(nlohmann_json QUIET)
find_path(XXHASH_INCLUDE_DIR xxhash.h)
find_library(XXHASH_LIBRARY xxhash)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp)
find_path(FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h)
if(NOT (fmt_FOUND AND CLI11_FOUND AND nlohmann_json_FOUND AND XXHASH_INCLUDE_DIR AND XXHASH_LIBRARY AND PROTOZERO_INCLUDE_DIR
        AND FLATBUFFERS_INCLUDE_DIR AND ICU_FOUND))
  message(FATAL_ERROR "airc needs fmt, CLI11, nlohmann-json, xxHash, protozero, FlatBuffers and ICU 70 or later, and one is missing. On Debian or Ubuntu:\n"
    "  apt-get install libfmt-dev libcli11-dev nlohmann-json3-dev libxxhash-dev libprotozero-dev libflatbuffers-dev libicu-dev")
endif()

# Other people's headers that most files include, parsed once. The project's own stay out, so that editing one rebuilds
# only its users.
set(precompiled_headers <algorithm> <array> <cmath> <filesystem> <functional> <map> <memory> <memory_resource> <optional>
  <ranges> <set> <span> <string> <string_view> <unordered_map> <vector> <fmt/core.h>)
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
add_library(airc_pch OBJECT ${PROJECT_BINARY_DIR}/empty.cpp)
target_link_libraries(airc_pch PRIVATE fmt::fmt)
target_precompile_headers(airc_pch PRIVATE ${precompiled_headers})

# The target must be compiled with the options of airc_pch. A source that has its own needs SKIP_PRECOMPILE_HEADERS.
function(airc_use_pch name)
  target_link_libraries(${name} PRIVATE $<BUILD_INTERFACE:fmt::fmt>)
  target_precompile_headers(${name} REUSE_FROM airc_pch)
endfunction()

# One batch, since fixed batches would move with each new file, and with them the names that clash.
function(airc_use_unity target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${AIRC_UNITY} UNITY_BUILD_BATCH_SIZE 0
    UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(bugprone-suspicious-include)")
endfunction()

# One library for the sources of a folder. It may use only the layers that it names.
function(airc_layer name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cpp)
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}
    PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(${name} PUBLIC ${ARGN})
  airc_use_pch(${name})
  airc_use_unity(${name})
  install(TARGETS ${name} EXPORT air ARCHIVE DESTINATION ${CMAKE_INSTALL_LIBDIR}/air COMPONENT library)
endfunction()

add_subdirectory(air)
add_subdirectory(codegen)
add_subdirectory(tools/airc)
airc_use_pch(airc)
# A program would get -fPIE, and main.cpp has its own optimisation level.
target_compile_options(airc PRIVATE -fPIC)
airc_use_unity(airc)
target_include_directories(airc SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
target_link_libraries(airc PRIVATE Threads::Threads)
set_source_files_properties(tools/airc/main.cpp TARGET_DIRECTORY airc PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
if(AIRC_BUILD_BENCHMARKS)
  add_subdirectory(tools/benchmark)
endif()
if(AIRC_BUILD_TESTS)
  enable_testing()
  add_subdirectory(test)
  # A test builds this against the installed package. The target gives the linter its compile command.
  add_executable(example EXCLUDE_FROM_ALL doc/example/example.cpp)
  target_link_libraries(example PRIVATE air)
endif()

# air::air is the one target that users link. How it is split into layers may change.
add_library(air INTERFACE)
target_link_libraries(air INTERFACE codegen air_onnx air_tflite air_checkpoint)
target_compile_features(air INTERFACE cxx_std_20)

include(tools/cmake/install.cmake)
