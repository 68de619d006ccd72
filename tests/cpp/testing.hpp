// The assertions that the test programs share.
#pragma once

#include <cstdlib>
#include <iostream>

inline void assert_true(bool condition, const char* description) {
  if (!condition) std::cerr << "failed: " << description << "\n", std::exit(1);
}

template <class Expected, class Body>
bool throws_error(Body body) {
  try {
    body();
  } catch (const Expected& error) {
    return *error.what();
  }
  return false;
}
