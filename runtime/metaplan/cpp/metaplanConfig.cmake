# Defines the target metaplan::metaplan and, with the component ompl, metaplan::ompl.
# Python_EXECUTABLE is the interpreter that has metaplan and pybind11 installed.
include(CMakeFindDependencyMacro)
find_dependency(Python 3.10 COMPONENTS Interpreter Development.Embed)
find_dependency(Threads)

execute_process(
  COMMAND "${Python_EXECUTABLE}" -c "import metaplan, pybind11; print(pybind11.get_include(), end='')"
  OUTPUT_VARIABLE metaplan_PYBIND11
  RESULT_VARIABLE metaplan_IMPORT_FAILED
)
if(metaplan_IMPORT_FAILED)
  set(metaplan_FOUND FALSE)
  set(metaplan_NOT_FOUND_MESSAGE
    "${Python_EXECUTABLE} lacks metaplan or pybind11. Install the extra \"cpp\", and set Python_EXECUTABLE.")
elseif(NOT TARGET metaplan::metaplan)
  add_library(metaplan::metaplan INTERFACE IMPORTED)
  target_include_directories(metaplan::metaplan INTERFACE "${CMAKE_CURRENT_LIST_DIR}" "${metaplan_PYBIND11}")
  target_compile_features(metaplan::metaplan INTERFACE cxx_std_17)
  target_compile_definitions(metaplan::metaplan INTERFACE "METAPLAN_PYTHON=\"${Python_EXECUTABLE}\"")
  target_link_libraries(metaplan::metaplan INTERFACE Python::Python Threads::Threads ${CMAKE_DL_LIBS})
  # Python's extension modules find its symbols in the program, if it is linked statically.
  target_link_options(metaplan::metaplan INTERFACE "$<$<PLATFORM_ID:Linux>:LINKER:--export-dynamic>")
endif()

if(TARGET metaplan::metaplan AND "ompl" IN_LIST metaplan_FIND_COMPONENTS AND NOT TARGET metaplan::ompl)
  find_package(ompl QUIET)
  if(ompl_FOUND)
    add_library(metaplan::ompl INTERFACE IMPORTED)
    target_link_libraries(metaplan::ompl INTERFACE metaplan::metaplan)
    if(TARGET ompl::ompl)
      target_link_libraries(metaplan::ompl INTERFACE ompl::ompl)
    else()  # OMPL 1.5 exports only variables
      target_include_directories(metaplan::ompl INTERFACE ${OMPL_INCLUDE_DIRS})
      target_link_libraries(metaplan::ompl INTERFACE ${OMPL_LIBRARIES})
    endif()
  elseif(metaplan_FIND_REQUIRED_ompl)
    set(metaplan_FOUND FALSE)
    set(metaplan_NOT_FOUND_MESSAGE "The component ompl needs OMPL's CMake package. Install it, or set ompl_DIR.")
  endif()
endif()
