// The POSIX calls that keep the host's process intact, as inside a plugin. They do nothing on platforms without dlopen.
#pragma once

#include <string>

#if __has_include(<dlfcn.h>)
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>

// Each shared library gets its own copy of the static variables in metaplan::detail, with any compiler flags.
#define METAPLAN_HIDDEN __attribute__((visibility("hidden")))

namespace metaplan {
namespace detail METAPLAN_HIDDEN {

// Keeps the shared library that contains `address` mapped after dlclose. `is_global` also adds RTLD_GLOBAL to it.
inline void pin_library(const void* address, bool is_global) {
  Dl_info info;
  const int flags = RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE | (is_global ? RTLD_GLOBAL : RTLD_LOCAL);
  if (dladdr(address, &info) && !dlopen(info.dli_fname, flags)) dlerror();  // the main program needs no pinning
}

inline bool is_library_loaded(const std::string& path) {
  void* const handle = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (handle) dlclose(handle);
  return handle != nullptr;
}

// Mutual exclusion between plugins, which share no symbol that could hold a mutex. It needs Linux's /proc.
class ProcessLock {
 public:
  ProcessLock() : descriptor_(open("/proc/self", O_RDONLY | O_CLOEXEC)) {
    while (descriptor_ >= 0 && flock(descriptor_, LOCK_EX) != 0 && errno == EINTR) {
    }
  }
  ~ProcessLock() {
    if (descriptor_ < 0) return;
    flock(descriptor_, LOCK_UN);  // a forked child may hold a duplicate of descriptor_
    close(descriptor_);
  }
  ProcessLock(const ProcessLock&) = delete;
  ProcessLock& operator=(const ProcessLock&) = delete;

 private:
  int descriptor_;
};

// Restores the handler of SIGALRM, which training uses for timeouts. Python cannot see one that the host installed.
class AlarmGuard {
 public:
  AlarmGuard() { sigaction(SIGALRM, nullptr, &action_); }
  ~AlarmGuard() { sigaction(SIGALRM, &action_, nullptr); }
  AlarmGuard(const AlarmGuard&) = delete;
  AlarmGuard& operator=(const AlarmGuard&) = delete;

 private:
  struct sigaction action_;
};

}  // namespace detail
}  // namespace metaplan

#else
#define METAPLAN_HIDDEN

namespace metaplan::detail {
inline void pin_library(const void*, bool) {}
inline bool is_library_loaded(const std::string&) { return false; }
struct ProcessLock {};
struct AlarmGuard {};
}  // namespace metaplan::detail
#endif
