// loader serial|concurrent FUNCTION ARTIFACT PLUGIN...: opens each plugin, calls FUNCTION(ARTIFACT) on its own thread,
// and closes it. It does not link Python.
#include <dlfcn.h>

#include <atomic>
#include <string>
#include <thread>
#include <vector>

int main(int argument_count, char** arguments) {
  const bool is_concurrent = std::string(arguments[1]) == "concurrent";
  std::atomic<int> unopened_count{argument_count - 4};
  std::vector<std::thread> threads;
  for (int index = 4; index < argument_count; ++index) {
    threads.emplace_back([&, index] {
      void* const library = dlopen(arguments[index], RTLD_LAZY | RTLD_LOCAL);
      const auto function = reinterpret_cast<void (*)(const char*)>(dlsym(library, arguments[2]));
      for (--unopened_count; is_concurrent && unopened_count > 0;) std::this_thread::yield();
      std::thread(function, arguments[3]).join();  // a live thread_local would keep the plugin mapped
      dlclose(library);
    });
    if (!is_concurrent) threads.back().join();
  }
  if (is_concurrent)
    for (std::thread& thread : threads) thread.join();
}
