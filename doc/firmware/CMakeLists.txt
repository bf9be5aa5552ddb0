cmake_minimum_required(VERSION 3.22)
project(firmware LANGUAGES C)

set(MODEL ../../tools/digits/digits.onnx CACHE STRING "The classifier, in float32 or in int8")
set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)
add_compile_options(-pedantic -Wall -Wextra -Werror -ffunction-sections -fdata-sections)
add_link_options(-T "${PROJECT_SOURCE_DIR}/board.ld" -nostartfiles --specs=nano.specs -Wl,--gc-sections)

find_package(air 0.1 REQUIRED)
airc_add_model(digits MODEL "${MODEL}" CPU cortex-m4 DIMS batch=1 EMBED_WEIGHTS MAX_RAM 32K)
add_executable(firmware main.c board.c)
target_link_libraries(firmware PRIVATE digits)

airc_add_model(tuned MODEL ../../tools/digits/digits.onnx CPU cortex-m4 DIMS batch=1 EMBED_WEIGHTS MAX_RAM 32K
  OPTIONS --train classifier.scores --loss cross-entropy)
add_executable(trainer train.c board.c)
target_link_libraries(trainer PRIVATE tuned)
