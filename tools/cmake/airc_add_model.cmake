# airc_add_model(<name> MODEL <path> [TARGET c|cuda] [CPU <cpu>] [DIMS <NAME=N>...] [WEIGHTS <encoding>] [MAX_RAM <size>]
#                [EMBED_WEIGHTS] [NO_THREADS] [OPTIONS <option of airc compile>...])
#
# Makes the static library <name>, with the header <name>.h. doc/cmake.md has the rest.
include_guard(GLOBAL)
cmake_policy(VERSION 3.22)

# The kernels' flags, and the threads.
function(_airc_build_as_c name airc cpu has_threads)
  execute_process(COMMAND "${airc}" flags --cpu "${cpu}" RESULT_VARIABLE status OUTPUT_VARIABLE flags ERROR_VARIABLE error)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "airc_add_model(${name}): ${airc}: ${status}\n${error}")
  endif()
  if(CMAKE_C_COMPILER_ID MATCHES "GNU|Clang")
    string(STRIP "${flags}" flags)
    # The project may use fast-math, which the kernels refuse. clang warns that this also resets contraction.
    # SHELL: keeps CMake from dropping an option that the project has given earlier.
    target_compile_options(${name} PRIVATE "SHELL:-fno-fast-math ${flags}"
      "$<$<C_COMPILER_ID:Clang,AppleClang>:-Wno-unknown-warning-option;-Wno-overriding-t-option;-Wno-overriding-option>")
    if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_C_COMPILER_VERSION VERSION_GREATER_EQUAL 10)
      target_compile_options(${name} PRIVATE -fno-allow-store-data-races)  # The rest of -Ofast.
    endif()
    # Unoptimised kernels are useless even for debugging the program around them.
    target_compile_options(${name} PRIVATE $<$<NOT:$<CONFIG:Release,RelWithDebInfo,MinSizeRel>>:-O2>)
    target_link_libraries(${name} PRIVATE m)
  endif()
  target_compile_features(${name} PRIVATE c_std_99)
  if(has_threads)
    find_package(OpenMP QUIET COMPONENTS C)
    if(OpenMP_C_FOUND)
      target_link_libraries(${name} PRIVATE OpenMP::OpenMP_C)
    else()
      message(STATUS "airc_add_model(${name}): there is no OpenMP, so it runs on one thread")
    endif()
  endif()
endfunction()

function(airc_add_model name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "EMBED_WEIGHTS;NO_THREADS" "MODEL;TARGET;CPU;WEIGHTS;MAX_RAM" "DIMS;OPTIONS")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "airc_add_model(${name}): unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
  elseif(DEFINED arg_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR "airc_add_model(${name}): these need a value: ${arg_KEYWORDS_MISSING_VALUES}")
  elseif(NOT DEFINED arg_MODEL)
    message(FATAL_ERROR "airc_add_model(${name}): MODEL is missing")
  elseif(NOT name MATCHES "^[A-Za-z][A-Za-z0-9_]*$")
    message(FATAL_ERROR "airc_add_model(${name}): the name prefixes C symbols, so it must be letters, digits and underscores")
  elseif("${arg_OPTIONS}" MATCHES "(^|;)(--cpu|--target|--embed-weights|--name)(=|;|$)")
    message(FATAL_ERROR "airc_add_model(${name}): ${CMAKE_MATCH_2} changes the build, so it has an argument of its own")
  endif()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}.airc")
  if(arg_TARGET STREQUAL "cuda")
    set(language CUDA)
    set(source "${folder}/${name}.cu")
  else()
    set(language C)
    set(source "${folder}/${name}.c")
    if(NOT DEFINED arg_CPU AND CMAKE_CROSSCOMPILING)
      set(arg_CPU generic)
    elseif(NOT DEFINED arg_CPU)
      set(arg_CPU native)
    endif()
  endif()
  if(NOT CMAKE_${language}_COMPILER_LOADED)
    message(FATAL_ERROR "airc_add_model(${name}): add ${language} to the project's LANGUAGES")
  endif()

  set(options ${arg_OPTIONS})
  foreach(key IN ITEMS TARGET CPU WEIGHTS MAX_RAM)
    string(TOLOWER ${key} flag)
    string(REPLACE _ - flag ${flag})
    if(DEFINED arg_${key})
      list(APPEND options --${flag} "${arg_${key}}")
    endif()
  endforeach()
  foreach(dim IN LISTS arg_DIMS)
    list(APPEND options --dim "${dim}")
  endforeach()
  set(weights "${folder}/${name}.weights")
  if(arg_EMBED_WEIGHTS)
    list(APPEND options --embed-weights)
    set(weights "${folder}/${name}.c.weights")
  endif()

  get_target_property(airc air::airc IMPORTED_LOCATION)
  cmake_path(ABSOLUTE_PATH arg_MODEL NORMALIZE OUTPUT_VARIABLE model)
  add_custom_command(
    OUTPUT "${folder}/${name}.h" "${source}"
    COMMAND "${airc}" compile "${model}" -o "${folder}" --name ${name} --depfile "${folder}/${name}.d" ${options}
    DEPENDS "${airc}" "${model}"
    DEPFILE "${folder}/${name}.d"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Compiling the model ${name}"
    VERBATIM)
  add_library(${name} STATIC "${source}" "${folder}/${name}.h")
  target_include_directories(${name} PUBLIC "$<BUILD_INTERFACE:${folder}>")
  set_target_properties(${name} PROPERTIES AIRC_FOLDER "${folder}")

  string(TOUPPER ${name} prefix)
  if(arg_EMBED_WEIGHTS)
    target_compile_definitions(${name} PRIVATE "${prefix}_WEIGHTS_FILE=\"${weights}\"")
  else()
    target_compile_definitions(${name} INTERFACE "$<BUILD_INTERFACE:${prefix}_WEIGHTS_FILE=\"${weights}\">")
  endif()

  if(language STREQUAL "CUDA")
    target_compile_features(${name} PRIVATE cuda_std_17)
    # CMake's own default is the oldest GPU that nvcc knows, and the kernels need sm_80.
    get_target_property(architectures ${name} CUDA_ARCHITECTURES)
    if(architectures MATCHES "^[3-7][0-9]$")
      set_target_properties(${name} PROPERTIES CUDA_ARCHITECTURES 80)
    endif()
  elseif(arg_NO_THREADS OR CMAKE_SYSTEM_NAME STREQUAL "Generic")
    _airc_build_as_c(${name} "${airc}" "${arg_CPU}" FALSE)
  else()
    _airc_build_as_c(${name} "${airc}" "${arg_CPU}" TRUE)
  endif()
endfunction()
