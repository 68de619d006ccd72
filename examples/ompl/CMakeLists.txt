cmake_minimum_required(VERSION 3.18)
project(metaplan_ompl CXX)

find_package(metaplan REQUIRED COMPONENTS ompl)

add_executable(square square.cpp)
target_link_libraries(square metaplan::ompl)

# MUJOCO is the directory of MuJoCo's Python package, which has its library and headers.
if(MUJOCO)
  file(GLOB MUJOCO_LIBRARY "${MUJOCO}/libmujoco.so.*")
  add_executable(arm arm.cpp)
  target_include_directories(arm SYSTEM PRIVATE "${MUJOCO}/include")
  target_link_libraries(arm metaplan::ompl ${MUJOCO_LIBRARY})
endif()
