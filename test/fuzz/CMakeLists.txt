add_library(airc_parsers OBJECT EXCLUDE_FROM_ALL parsers.cpp)
target_include_directories(airc_parsers PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(airc_parsers PRIVATE AIRC_TEST_DIR="${PROJECT_SOURCE_DIR}/test")
target_link_libraries(airc_parsers PUBLIC air_onnx air_tflite air_checkpoint air_dag codegen_tokenizer)

# tools/fuzz builds these, with clang.
foreach(parser IN ITEMS onnx tflite air safetensors gguf npy dag sidecar tokenizer)
  add_executable(fuzz_${parser} EXCLUDE_FROM_ALL target.cpp)
  target_compile_definitions(fuzz_${parser} PRIVATE AIRC_PARSER="${parser}")
  target_link_libraries(fuzz_${parser} PRIVATE airc_parsers)
  target_link_options(fuzz_${parser} PRIVATE -fsanitize=fuzzer)
endforeach()
