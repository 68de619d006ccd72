// MotionPlanner and MotionQuery. A MotionPlanner can be shared, and a MotionQuery belongs to one thread at a time.
#pragma once

#include <cstdint>
#include <type_traits>
#include <vector>

#include "metaplan_python.hpp"

namespace metaplan {

using Configuration = std::vector<double>;
using Bounds = std::vector<std::pair<double, double>>;  // each joint's lower and upper limit, infinite if it is continuous

// A function from a configuration to whether it is valid. One that returns a distance or a count does not convert.
struct ValidityChecker : std::function<bool(const Configuration&)> {
  ValidityChecker() = default;
  template <class Function, class = std::enable_if_t<std::is_same_v<std::invoke_result_t<Function&, const Configuration&>, bool>>>
  ValidityChecker(Function is_valid) : function(std::move(is_valid)) {}
};

enum class MotionStatus { solved, invalid_start, invalid_goal, out_of_limits, timeout };

// Returns the name that Python gives to `status`.
inline const char* to_string(MotionStatus status) {
  constexpr const char* names[] = {"solved", "invalid_start", "invalid_goal", "out_of_limits", "timeout"};
  return names[static_cast<int>(status)];
}

// It is true if `status` is solved. Otherwise `waypoints` is empty, and `length` is infinite.
struct MotionResult {
  MotionStatus status;
  std::vector<Configuration> waypoints;
  double length;
  std::size_t check_count;

  explicit operator bool() const { return status == MotionStatus::solved; }
};

// The keyword arguments of MotionPlanner.start. Empty fields are omitted.
struct MotionOptions {
  std::optional<std::chrono::steady_clock::time_point> deadline;
  std::optional<std::uint64_t> seed, max_checks;
  std::vector<double> context;
};

class OmplPlanner;

class MotionQuery {
 public:
  MotionQuery(MotionQuery&&) = default;
  MotionQuery& operator=(MotionQuery&&) = default;

  // The configuration to check next, or std::nullopt once there is a result. It repeats until something is told.
  std::optional<Configuration> ask() {
    std::vector<Configuration> batch = ask_many(1);
    return batch.empty() ? std::nullopt : std::optional(std::move(batch.front()));
  }

  // Up to `count` configurations to check, likeliest collision first, or none once there is a result.
  std::vector<Configuration> ask_many(int count) {
    return detail::call_with_gil([&] { return get_handle().attr(detail::intern_string("ask_many"))(count).cast<std::vector<Configuration>>(); });
  }

  // Reports a check, in any order. It throws UsageError if `configuration` was not asked for, or was told otherwise.
  void tell(const Configuration& configuration, bool is_valid) {
    detail::call_with_gil([&] { get_handle().attr(detail::intern_string("tell"))(configuration, is_valid); });
  }

  // Rejects a distance or a count of contacts, which would convert to true.
  template <class Other>
  void tell(const Configuration&, Other) = delete;

  // std::nullopt until `ask` has returned std::nullopt.
  std::optional<MotionResult> result() const {
    return detail::call_with_gil([&]() -> std::optional<MotionResult> {
      const pybind11::object result = get_handle().attr("result");
      if (result.is_none()) return {};
      const std::string name = pybind11::str(result.attr("status"));
      MotionStatus status = MotionStatus::solved;
      while (status != MotionStatus::timeout && name != to_string(status)) status = MotionStatus(static_cast<int>(status) + 1);
      auto waypoints = result.attr("waypoints").cast<std::optional<std::vector<Configuration>>>().value_or(std::vector<Configuration>());
      return MotionResult{status, std::move(waypoints), result.attr("length").cast<double>(), result.attr("check_count").cast<std::size_t>()};
    });
  }

  // Answers each check with `is_valid`, which runs without the GIL, and returns the result. Its exceptions propagate.
  MotionResult run(const ValidityChecker& is_valid) {
    detail::start_python();
    const detail::GilRelease release;
    while (check_batch(is_valid, [&] { return deadline_ && std::chrono::steady_clock::now() >= *deadline_; })) {
    }
    return *result();
  }

 private:
  friend class MotionPlanner;
  friend class OmplPlanner;
  static constexpr int batch_size = 64;

  MotionQuery(detail::Reference query, std::optional<std::chrono::steady_clock::time_point> deadline)
      : query_(std::move(query)), deadline_(deadline) {}

  pybind11::handle get_handle() const { return detail::get_handle(query_, "query"); }

  // Checks a batch in order, until one is invalid or `should_stop()`. It returns false once there is a result.
  bool check_batch(const ValidityChecker& is_valid, const std::function<bool()>& should_stop) {
    detail::Reference keys;  // Python's tuples, which are told as they are
    const auto batch = detail::call_with_gil([&] {
      keys = detail::make_reference(get_handle().attr(detail::intern_string("ask_many"))(batch_size));
      return pybind11::handle(keys.get()).cast<std::vector<Configuration>>();
    });
    std::size_t count = 0;
    bool is_last_valid = true;
    while (count < batch.size() && is_last_valid && !should_stop()) is_last_valid = is_valid(batch[count++]);
    detail::call_with_gil([&] {
      const pybind11::object tell = get_handle().attr(detail::intern_string("tell"));
      const auto list = pybind11::reinterpret_borrow<pybind11::list>(keys.get());
      for (std::size_t index = 0; index < count; ++index) tell(list[index], is_last_valid || index + 1 < count);
      keys.reset();
    });
    return !batch.empty();
  }

  detail::Reference query_;
  std::optional<std::chrono::steady_clock::time_point> deadline_;
};

class MotionPlanner {
 public:
  // Loads the planner file `path` or, if `path` is a directory, its planner of the nearest `epsilon`.
  static MotionPlanner load(const std::string& path, std::optional<double> epsilon = {}) {
    return MotionPlanner(detail::load_artifact(path, epsilon, "MotionPlanner"));
  }

  // Wraps a Python MotionPlanner.
  explicit MotionPlanner(detail::Reference planner) : planner_(std::move(planner)) {}

  // Returns a path from `start` to one of `goals`, on which `is_valid` was true at every step.
  MotionResult plan(const ValidityChecker& is_valid, const Configuration& start, const std::vector<Configuration>& goals,
                    const MotionOptions& options = {}) const {
    return this->start(start, goals, options).run(is_valid);
  }

  MotionResult plan(const ValidityChecker& is_valid, const Configuration& start, const Configuration& goal,
                    const MotionOptions& options = {}) const {
    return this->start(start, goal, options).run(is_valid);
  }

  // Returns a query for a host that owns the loop. It throws UsageError if an argument is invalid.
  MotionQuery start(const Configuration& start, const std::vector<Configuration>& goals, const MotionOptions& options = {}) const {
    return detail::call_with_gil([&] {
      pybind11::dict keywords;
      detail::set_keyword(keywords, "seed", options.seed);
      detail::set_keyword(keywords, "max_checks", options.max_checks);
      detail::set_keyword(keywords, "context", options.context);
      if (options.deadline) keywords["deadline"] = detail::to_monotonic_time(*options.deadline);
      return MotionQuery(detail::make_reference(get_handle().attr("start")(start, goals, **keywords)), options.deadline);
    });
  }

  MotionQuery start(const Configuration& start, const Configuration& goal, const MotionOptions& options = {}) const {
    return this->start(start, std::vector<Configuration>(1, goal), options);
  }

  double epsilon() const { return get_property<double>("epsilon"); }
  double resolution() const { return get_property<double>("resolution"); }
  std::vector<std::string> joint_names() const { return get_property<std::vector<std::string>>("joint_names"); }

 private:
  friend class OmplPlanner;

  pybind11::handle get_handle() const { return detail::get_handle(planner_, "planner"); }

  template <class Result>
  Result get_property(const char* property) const {
    return detail::call_with_gil([&] { return get_handle().attr(property).template cast<Result>(); });
  }

  detail::Reference planner_;
};

}  // namespace metaplan
