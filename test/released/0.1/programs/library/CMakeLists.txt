cmake_minimum_required(VERSION 3.22)
project(user LANGUAGES CXX)

find_package(air 0.1 REQUIRED COMPONENTS library)
add_executable(user user.cpp declarations.cpp)
target_link_libraries(user PRIVATE air::air)
