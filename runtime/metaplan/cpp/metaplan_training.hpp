// compile_planner, with the host's own checkers. The interpreter must also have the extra "compiler".
#pragma once

#include <variant>

#include "metaplan_motion.hpp"

namespace metaplan {

using RobotSource = std::variant<std::string, Bounds>;  // the path of a URDF file, or only the joints' limits

// `is_valid` must keep its own scene, since problems are revisited in any order.
struct MotionProblem {
  ValidityChecker is_valid;
  Configuration start;
  std::vector<Configuration> goals;
  std::vector<double> context = {};
};

// The keyword arguments of Python's compile_planner. Empty fields are omitted.
struct CompileOptions {
  std::optional<double> epsilon, resolution, timeout;
  std::optional<std::string> output, tip;
  std::vector<std::string> joints;
  std::optional<std::uint32_t> seed;
  bool reuse = false, quiet = false;
};

// Returns a planner that is trained on `problems`, and writes its files to the directory `options.output`, if given.
//
// The checkers run on the calling thread, without the GIL, and an exception from one ends the training and propagates.
// It throws UsageError if an argument is invalid, or if no problem can be solved.
inline MotionPlanner compile_planner(const RobotSource& robot, const std::vector<MotionProblem>& problems,
                                     const CompileOptions& options = {}) {
  return detail::call_with_gil([&] {
    [[maybe_unused]] const detail::AlarmGuard guard;
    detail::import_runtime();
    pybind11::list items;
    for (const MotionProblem& problem : problems) {
      if (!problem.is_valid) throw UsageError("problems[" + std::to_string(items.size()) + "] has no is_valid");
      pybind11::dict item;
      item["is_valid"] = detail::create_callback(problem.is_valid);
      item["start"] = problem.start;
      item["goal"] = problem.goals;
      detail::set_keyword(item, "context", problem.context);
      items.append(item);
    }
    pybind11::dict keywords;
    detail::set_keyword(keywords, "epsilon", options.epsilon);
    detail::set_keyword(keywords, "resolution", options.resolution);
    detail::set_keyword(keywords, "timeout", options.timeout);
    detail::set_keyword(keywords, "output", options.output);
    detail::set_keyword(keywords, "tip", options.tip);
    detail::set_keyword(keywords, "joints", options.joints);
    detail::set_keyword(keywords, "seed", options.seed);
    keywords["reuse"] = options.reuse;
    keywords["quiet"] = options.quiet;
    keywords["workers"] = 1;  // a fork of the host would lack its other threads
    const pybind11::object compile = pybind11::module_::import("metaplan_compiler.motion").attr("compile_planner");
    MotionPlanner planner(detail::make_reference(compile(robot, items, **keywords)));
    // Python is never finalized, so nothing else would flush the report to a file or a pipe.
    if (!options.quiet) pybind11::print(pybind11::arg("end") = "", pybind11::arg("flush") = true);
    return planner;
  });
}

}  // namespace metaplan
