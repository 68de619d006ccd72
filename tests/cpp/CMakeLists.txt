cmake_minimum_required(VERSION 3.18)
project(metaplan_tests CXX)

find_package(metaplan REQUIRED COMPONENTS ompl)

# Most of a translation unit's time is spent in pybind11's and OMPL's headers, so all these sources are one unit.
add_library(objects OBJECT host.cpp lifecycle.cpp plugin.cpp roadmap.cpp motion.cpp ompl.cpp main.cpp)
set_target_properties(objects PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 POSITION_INDEPENDENT_CODE ON)
target_include_directories(objects PRIVATE ../../examples/ompl)
target_compile_options(objects PRIVATE -O0 -Wall -Wextra -Werror)
# Without GNU unique symbols, as under Clang, dlclose can unload a plugin, and plugins share no static variables.
target_compile_options(objects PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>)
target_link_libraries(objects metaplan::ompl)

add_executable(programs)
target_link_libraries(programs objects)

add_executable(loader loader.cpp)
target_link_libraries(loader Threads::Threads ${CMAKE_DL_LIBS})
foreach(plugin first second)  # so that one process can open two
  add_library(${plugin} MODULE)
  target_link_libraries(${plugin} objects)
  add_dependencies(loader ${plugin})
endforeach()
