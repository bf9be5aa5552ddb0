file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(airc ${sources})
target_include_directories(airc PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(airc PRIVATE codegen_profile codegen_plan codegen_tokenizer air_onnx air_tflite air_checkpoint CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_definitions(airc PRIVATE AIRC_VERSION="${PROJECT_VERSION}")
# Parsing the command line takes no time, but optimising CLI11 does.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)
