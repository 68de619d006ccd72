cmake_minimum_required(VERSION 3.18)
project(metaplan_benchmarks CXX)

find_package(metaplan REQUIRED OPTIONAL_COMPONENTS ompl)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

add_executable(timing timing.cpp)
target_link_libraries(timing metaplan::metaplan)

if(TARGET metaplan::ompl)
  add_executable(planners planners.cpp)
  target_link_libraries(planners metaplan::ompl)
endif()
