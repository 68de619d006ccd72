// lifecycle SCENARIO POLICY: prints what happens to signal handlers, or after a restart of the host's interpreter.
#include <pybind11/embed.h>

#include <iostream>
#include <metaplan.hpp>
#include <thread>

namespace py = pybind11;

void add_site_packages() { py::module_::import("site").attr("addsitedir")(std::getenv("SITE_PACKAGES")); }

std::vector<void (*)(int)> get_signal_handlers() {
  std::vector<void (*)(int)> handlers;
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action {};
    sigaction(number, nullptr, &action);
    handlers.push_back(action.sa_handler);
  }
  return handlers;
}

void check_signal_handlers(const std::string& scenario, const char* path) {
  std::signal(SIGINT, scenario == "custom_handler" ? +[](int) {} : SIG_DFL);
  std::optional<py::scoped_interpreter> python;
  if (scenario.rfind("host_", 0) == 0) python.emplace(scenario == "host_with_handlers"), add_site_packages();
  std::optional<py::gil_scoped_release> release;
  if (python) release.emplace();
  const auto expected = get_signal_handlers();
  const auto load_policy = [&] { metaplan::Policy::load(path); };
  scenario == "host_worker_thread" ? std::thread(load_policy).join() : load_policy();
  std::cout << (get_signal_handlers() == expected ? "unchanged\n" : "changed\n");
}

template <class Body>
void print_error(Body body) {
  try {
    body();
    std::cout << "no error\n";
  } catch (const metaplan::Error& error) {
    std::cout << error.what() << "\n";
  }
}

void check_restart(const std::string& scenario, const char* path) {
  std::optional<metaplan::Policy> policy;
  std::optional<metaplan::Episode> episode;
  {
    py::scoped_interpreter python;
    add_site_packages();
    if (scenario == "restart_after_import") py::module_::import("metaplan");
    if (scenario == "restart_after_load") policy = metaplan::Policy::load(path), episode = policy->start();
  }
  // CPython keeps a part of the first interpreter's path configuration, and then may not find lib-dynload.
  py::scoped_interpreter python;
  add_site_packages();
  py::module_::import("sys").attr("path").attr("append")(std::getenv("LIB_DYNLOAD"));
  print_error([&] { metaplan::Policy::load(path); });
  if (!policy) return;
  print_error([&] { policy->start(); });
  print_error([&] { episode->ask(); });
  policy.reset(), episode.reset();
}

void run_lifecycle(char** arguments) {
  const std::string scenario = arguments[1];
  (scenario.rfind("restart_", 0) == 0 ? check_restart : check_signal_handlers)(scenario, arguments[2]);
}
