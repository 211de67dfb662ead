cmake_minimum_required(VERSION 4.4)
project(kiln_examples LANGUAGES CXX)

if(NOT TARGET kiln::kiln)
  find_package(kiln REQUIRED)
endif()

add_executable(first_calls first_calls.cpp)
target_link_libraries(first_calls PRIVATE kiln::kiln)
