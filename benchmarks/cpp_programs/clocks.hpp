// The clocks of the benchmarks.
#pragma once

#include <time.h>

#include <chrono>

// The calling thread's CPU time, which other processes do not disturb.
inline double read_thread_seconds() {
  timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec + 1e-9 * time.tv_nsec;
}

// Returns `check()`, after a busy wait that makes the call last at least `seconds`.
template <class Check>
bool pad_check(double seconds, const Check& check) {
  if (seconds <= 0) return check();
  const auto end_time = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  const bool is_valid = check();
  while (std::chrono::steady_clock::now() < end_time) {
  }
  return is_valid;
}
