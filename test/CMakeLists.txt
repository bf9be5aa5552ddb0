find_package(GTest REQUIRED)
include(GoogleTest)

add_subdirectory(fuzz)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cpp support/*.cpp)
add_executable(airc_tests ${sources})
target_include_directories(airc_tests PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(airc_tests PRIVATE codegen_profile airc_parsers GTest::gmock GTest::gtest_main)
target_compile_definitions(airc_tests PRIVATE AIRC_TEST_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
# Tests spend their time in the libraries, and optimising them would double the build.
target_compile_options(airc_tests PRIVATE -O0)
target_precompile_headers(airc_tests PRIVATE ${precompiled_headers} <random> <gmock/gmock.h> <gtest/gtest.h>)

# For the end-to-end tests on real models.
add_executable(airc_warp_report EXCLUDE_FROM_ALL warp_report.cpp support/warp_accesses.cpp)
target_include_directories(airc_warp_report PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(airc_warp_report PRIVATE air_tensor)

# ThreadSanitizer cannot share a binary with AddressSanitizer, so the code that threads share is built again.
add_executable(airc_thread_tests EXCLUDE_FROM_ALL air/memory/version_tracker_test.cpp ../air/memory/version_tracker.cpp)
target_include_directories(airc_thread_tests PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(airc_thread_tests PRIVATE fmt::fmt GTest::gmock GTest::gtest_main)
target_compile_options(airc_thread_tests PRIVATE -g -fsanitize=thread)
target_link_options(airc_thread_tests PRIVATE -fsanitize=thread)

# Generated code is built as strictly as airc itself, and uses its threads however small it is.
set(generated_flags "-Wall -Wextra -Werror -DAIRC_MIN_TASKS=0")
if(AIRC_SANITIZE AND CMAKE_C_COMPILER_ID STREQUAL CMAKE_CXX_COMPILER_ID)
  string(APPEND generated_flags " -O0 -fsanitize=address,undefined -fno-sanitize-recover=all")
endif()
# LeakSanitizer misreads the thread-local blocks that glibc gives to OpenMP's library, which dlopen brings in, and crashes
# when it scans them. Leaks are still looked for.
set(asan_options intercept_tls_get_addr=0)
file(GENERATE OUTPUT environment.cmake CONTENT "
set_tests_properties(\${airc_tests_TESTS} PROPERTIES ENVIRONMENT
  \"AIRC_CACHE=${CMAKE_CURRENT_BINARY_DIR}/cache;CC=${CMAKE_C_COMPILER};CFLAGS=${generated_flags};CXX=${CMAKE_CXX_COMPILER};CUDA_STAND_IN_FLAGS=${generated_flags} -O0;ASAN_OPTIONS=${asan_options}\")
")
gtest_discover_tests(airc_tests DISCOVERY_TIMEOUT 60)
set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${CMAKE_CURRENT_BINARY_DIR}/environment.cmake)
