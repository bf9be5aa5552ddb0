find_package(benchmark REQUIRED)
add_executable(ir_benchmark ir_benchmark.cpp)
target_link_libraries(ir_benchmark PRIVATE air_dag benchmark::benchmark_main)
