// compile_planner for OMPL's problem definitions.
#pragma once

#include <ompl/base/ProblemDefinition.h>

#include <thread>

#include "metaplan_ompl_goals.hpp"
#include "metaplan_ompl_space.hpp"
#include "metaplan_training.hpp"

namespace metaplan {

// Returns a training problem for each start of `definition`, with up to eight of its goal's valid states.
// It waits for a lazy goal's first state for up to ten seconds, and returns no problem if there is none.
inline std::vector<MotionProblem> list_training_problems(const ompl::base::ProblemDefinition& definition, const OmplJointSpace& joints) {
  constexpr std::size_t max_goal_count = 8;
  constexpr double bound_tolerance = 1e-4;
  const auto* goal = dynamic_cast<const ompl::base::GoalSampleableRegion*>(definition.getGoal().get());
  if (!goal) throw UsageError("the goal of a training problem must be a GoalSampleableRegion");
  GoalSampler sampler(*goal);
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(10);
  const auto is_deadline_exceeded = [&] { return std::chrono::steady_clock::now() >= deadline; };
  std::vector<ompl::base::ScopedState<>> goal_states;
  while (goal_states.empty() && !sampler.is_exhausted() && !is_deadline_exceeded()) {
    if (!sampler.has_sample()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    goal_states = sampler.sample_states(max_goal_count, is_deadline_exceeded);
  }
  // Training samples within the robot's limits, which may be wider than the space's bounds.
  const ValidityChecker is_valid = [joints, space_information = definition.getSpaceInformation()](const Configuration& configuration) {
    const Configuration values = joints.wrap_configuration(configuration);
    const double excess = OmplJointSpace::compute_distance(joints.unwrap_configuration(values, configuration), configuration);
    return excess <= bound_tolerance && space_information->isValid(joints.create_state(values).get());
  };
  std::vector<MotionProblem> problems;
  for (unsigned index = 0; index < definition.getStartStateCount(); ++index) {
    MotionProblem problem{is_valid, joints.read_state(definition.getStartState(index)), {}};
    for (const auto& state : goal_states)
      if (goal->isStartGoalPairValid(definition.getStartState(index), state.get()))
        for (const Configuration& turn : joints.list_goal_turns(joints.read_state(state.get()), problem.start)) problem.goals.push_back(turn);
    if (!problem.goals.empty()) problems.push_back(std::move(problem));
  }
  return problems;
}

// As compile_planner. Each definition's SpaceInformation must keep its own scene, and one with no valid goal is skipped.
//
// `options.joints`, if given, are the names of the state space's values, in its order. The default resolution is the
// space's. It throws ompl::Exception if the planner cannot serve a state space.
inline MotionPlanner compile_ompl_planner(const RobotSource& robot, const std::vector<ompl::base::ProblemDefinitionPtr>& definitions,
                                          CompileOptions options = {}) {
  CompileOptions untrained_options = options;
  untrained_options.output.reset();
  untrained_options.resolution = 1e6;  // which is valid for any limits
  const std::vector<std::string> joint_names = compile_planner(robot, {}, untrained_options).joint_names();
  const detail::GilRelease release;
  std::vector<MotionProblem> problems;
  for (std::size_t index = 0; index < definitions.size(); ++index) {
    const OmplJointSpace joints(definitions[index]->getSpaceInformation(), joint_names, options.joints);
    if (!options.resolution) options.resolution = joints.get_resolution();
    const std::vector<MotionProblem> added = list_training_problems(*definitions[index], joints);
    if (added.empty()) OMPL_WARN("metaplan: skipped definitions[%zu], which has no start with a valid goal", index);
    problems.insert(problems.end(), added.begin(), added.end());
  }
  if (problems.empty() && !definitions.empty()) throw UsageError("none of the definitions has a start with a valid goal");
  return compile_planner(robot, problems, options);
}

}  // namespace metaplan
