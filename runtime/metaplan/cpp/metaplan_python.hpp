// Starts Python, and carries calls and errors between it and C++.
#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

#include "metaplan_loader.hpp"

namespace metaplan {

struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// An artifact is missing, corrupt, or from a newer release.
struct ArtifactError : Error {
  using Error::Error;
};

// An argument or a call is invalid. The object that threw it is unchanged.
struct UsageError : Error {
  using Error::Error;
};

namespace detail METAPLAN_HIDDEN {

namespace py = pybind11;

inline constexpr char restart_message[] =
    "Python was finalized after metaplan was loaded, and metaplan's extension modules cannot be initialized again in a "
    "restarted interpreter; call Py_Finalize, or destroy the scoped_interpreter, only after the last use of metaplan";

// Set when the interpreter that this library first used is finalized. Py_IsInitialized cannot detect a restart.
inline std::atomic<bool> is_finalized{false};

inline bool is_python_running() { return !is_finalized && Py_IsInitialized(); }

// The first import of _signal replaces a default SIGINT handler, even with install_signal_handlers = 0. This triggers
// that import and reverts its effect, so later imports, such as onnx's, change nothing. It requires the GIL.
inline void restore_default_sigint() {
  const py::module_ module = py::module_::import("_signal");
  if (!module.attr("getsignal")(SIGINT).is(module.attr("default_int_handler"))) return;
  try {
    module.attr("signal")(SIGINT, module.attr("SIG_DFL"));
  } catch (const py::error_already_set&) {  // only Python's main thread may call signal.signal
    std::signal(SIGINT, SIG_DFL);
  }
}

inline void initialize_python() {
  PyConfig config;
  PyConfig_InitPythonConfig(&config);
  config.install_signal_handlers = config.faulthandler = config.configure_c_stdio = config.parse_argv = 0;
  PyPreConfig preconfig;
  PyPreConfig_InitPythonConfig(&preconfig);
  preconfig.configure_locale = 0;  // leaves the host's locale unchanged
  preconfig.utf8_mode = 1;
  PyStatus status = Py_PreInitialize(&preconfig);
  const char* program = std::getenv("METAPLAN_PYTHON");
#ifdef METAPLAN_PYTHON
  if (!program) program = METAPLAN_PYTHON;
#endif
  if (program && !PyStatus_Exception(status)) status = PyConfig_SetBytesString(&config, &config.program_name, program);
  if (!PyStatus_Exception(status)) status = Py_InitializeFromConfig(&config);
  PyConfig_Clear(&config);
  if (PyStatus_Exception(status)) throw Error(std::string("Python initialization failed: ") + (status.err_msg ? status.err_msg : ""));
  restore_default_sigint();
  PyEval_SaveThread();
}

// Python is started only if the host has not done so, and is then left running, as extension modules cannot be unloaded.
inline void start_python() {
  static std::once_flag once;
  std::call_once(once, [] {
    pin_library(Py_GetCopyright(), true);  // a string in libpython, whose symbols extension modules look up globally
    pin_library(&is_finalized, false);     // the interpreter keeps pointers to this library's code, and to pybind11's
    [[maybe_unused]] const ProcessLock lock;
    if (!Py_IsInitialized()) initialize_python();
    if (Py_AtExit([] { is_finalized = true; }) != 0) throw Error("Py_AtExit failed: its table of callbacks is full");
  });
  if (!is_python_running()) throw Error(restart_message);
}

// Whether an earlier interpreter imported the runtime, as through another plugin or the host's own Python code.
inline bool has_stale_extension_modules(const py::object& modules) {
  if (modules.contains("metaplan")) return false;
  const py::object spec = py::module_::import("importlib.util").attr("find_spec")("metaplan");
  if (spec.is_none() || spec.attr("origin").is_none()) return false;
  const py::module_ os = py::module_::import("os");
  const py::object root = os.attr("path").attr("dirname")(os.attr("fsencode")(spec.attr("origin")));
  for (const py::handle entry : os.attr("walk")(root)) {
    const std::string directory = entry[py::int_(0)].cast<std::string>();
    for (const py::handle name : entry[py::int_(2)])
      if (name.attr("endswith")(py::bytes(".so")).cast<bool>() && is_library_loaded(directory + "/" + name.cast<std::string>()))
        return !modules.contains("metaplan");  // another thread may have imported it during the walk
  }
  return false;
}

inline py::module_ import_runtime() {
  const py::object modules = py::module_::import("sys").attr("modules");
  if (!modules.contains("_signal")) restore_default_sigint();  // the host started Python without signal handlers
  if (has_stale_extension_modules(modules)) throw Error(restart_message);
  return py::module_::import("metaplan");
}

// Keeps a PyThreadState for the lifetime of a host thread, as creating one for each call would be slow.
struct ThreadState {
  PyThreadState* state = nullptr;

  ThreadState() {
    if (PyGILState_GetThisThreadState()) return;
    PyGILState_Ensure();
    state = PyEval_SaveThread();
  }

  ~ThreadState() {
    if (!state || !is_python_running() || PyGILState_GetThisThreadState() != state) return;
    PyEval_RestoreThread(state);
    PyGILState_Release(PyGILState_UNLOCKED);
  }
};

class GilGuard {
 public:
  GilGuard() {
    static thread_local ThreadState thread_state;
    state_ = PyGILState_Ensure();
  }
  ~GilGuard() { PyGILState_Release(state_); }
  GilGuard(const GilGuard&) = delete;
  GilGuard& operator=(const GilGuard&) = delete;

 private:
  PyGILState_STATE state_;
};

// Releases the GIL within a scope, if the calling thread holds it.
class GilRelease {
 public:
  GilRelease() : state_(PyGILState_Check() ? PyEval_SaveThread() : nullptr) {}
  ~GilRelease() {
    if (state_) PyEval_RestoreThread(state_);
  }
  GilRelease(const GilRelease&) = delete;
  GilRelease& operator=(const GilRelease&) = delete;

 private:
  PyThreadState* state_;
};

inline constexpr char exception_capsule_name[] = "metaplan.exception_ptr";

[[noreturn]] inline void rethrow_python_error(const py::error_already_set& error) {
  for (const py::handle argument : py::tuple(error.value().attr("args")))
    if (PyCapsule_IsValid(argument.ptr(), exception_capsule_name))
      std::rethrow_exception(*static_cast<std::exception_ptr*>(PyCapsule_GetPointer(argument.ptr(), exception_capsule_name)));
  const std::string type_name = py::str(error.type().attr("__name__"));
  const std::string message = py::bytes(py::str(error.value()).attr("encode")("utf-8", "backslashreplace"));
  if (type_name == "ArtifactError") throw ArtifactError(message);
  if (type_name == "UsageError" || type_name == "ProblemError" || type_name == "UnicodeDecodeError") throw UsageError(message);
  throw Error(type_name + ": " + message);
}

template <class Body>
auto call_with_gil(Body&& body) {
  start_python();
  GilGuard guard;
  try {
    return body();
  } catch (const py::error_already_set& error) {
    rethrow_python_error(error);
  }
}

// A reference that can be copied and destroyed without holding the GIL, even after Python is finalized.
using Reference = std::shared_ptr<PyObject>;

inline Reference make_reference(py::object object) {
  return Reference(object.release().ptr(), [](PyObject* pointer) {
    if (!is_python_running()) return;
    const PyGILState_STATE state = PyGILState_Ensure();
    Py_DECREF(pointer);
    PyGILState_Release(state);
  });
}

// Python compares interned method and keyword names by address, which is faster.
inline py::object intern_string(const char* name) {
  PyObject* const text = PyUnicode_InternFromString(name);
  if (!text) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(text);
}

template <class Value>
void set_keyword(py::dict& keywords, const char* key, const std::optional<Value>& value) {
  if (value) keywords[intern_string(key)] = *value;
}

template <class Values>
void set_keyword(py::dict& keywords, const char* key, const Values& values) {
  if (!values.empty()) keywords[intern_string(key)] = values;
}

// Returns the time.monotonic() timestamp that corresponds to `time`.
inline py::object to_monotonic_time(std::chrono::steady_clock::time_point time) {
  const std::chrono::duration<double> remaining = time - std::chrono::steady_clock::now();
  return py::module_::import("time").attr("monotonic")() + py::float_(remaining.count());
}

// Returns the artifact that metaplan.load selects. It throws UsageError unless that is of the Python class `type_name`.
inline Reference load_artifact(const std::string& path, std::optional<double> epsilon, const char* type_name) {
  return call_with_gil([&] {
    const py::module_ runtime = import_runtime();
    py::object loaded = runtime.attr("load")(path, epsilon);
    if (!py::isinstance(loaded, runtime.attr(type_name)))
      throw UsageError(path + " has a " + Py_TYPE(loaded.ptr())->tp_name + ", not a " + type_name);
    return make_reference(std::move(loaded));
  });
}

// Returns the object of `reference`. It throws UsageError, naming `owner`, if that has been moved from.
inline py::handle get_handle(const Reference& reference, const char* owner) {
  if (!reference) throw UsageError(std::string("this ") + owner + " has been moved from");
  return py::handle(reference.get());
}

// Returns a Python function that calls `function` without the GIL. What that throws crosses Python as a BaseException,
// which no `except Exception` stops, and call_with_gil throws it again.
template <class Result, class... Arguments>
py::object create_callback(std::function<Result(Arguments...)> function) {
  return py::cpp_function([function = std::move(function)](Arguments... arguments) {
    try {
      const GilRelease release;
      return function(arguments...);
    } catch (...) {
      const auto destroy = [](void* pointer) { delete static_cast<std::exception_ptr*>(pointer); };
      const py::capsule capsule(new std::exception_ptr(std::current_exception()), exception_capsule_name, +destroy);
      PyErr_SetObject(PyExc_BaseException, capsule.ptr());
      throw py::error_already_set();
    }
  });
}

}  // namespace detail
}  // namespace metaplan
