cmake_minimum_required(VERSION 3.16)
project(read_digit CXX)

find_package(graphc 0.1 REQUIRED)

add_executable(read_digit read_digit.cpp)
target_compile_features(read_digit PRIVATE cxx_std_17)
target_link_libraries(read_digit PRIVATE graphc::runtime)
