// A function for loader.cpp to call in a plugin.
#include <iostream>
#include <metaplan.hpp>

extern "C" __attribute__((visibility("default"))) void run_policy(const char* path) {
  try {
    try {
      metaplan::Policy::load("no such file");  // an exception registers this library's code with pybind11
    } catch (const metaplan::ArtifactError&) {
    }
    const auto plan = metaplan::Policy::load(path).start().run([](const std::string&) { return 1.0; });
    pybind11::gil_scoped_acquire lock;
    pybind11::module_::import("gc").attr("collect")();
    std::cout << (plan ? "planned\n" : "no plan\n");
  } catch (const std::exception& error) {
    std::cout << error.what() << "\n";
  }
}
