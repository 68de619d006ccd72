"""The C++ header and its CMake package. `python -m metaplan.cpp` prints the directory for CMake's `metaplan_DIR`."""
