// A MotionPlanner as an ompl::base::Planner.
#pragma once

#include <ompl/base/Planner.h>
#include <ompl/util/RandomNumbers.h>

#include <thread>

#include "metaplan_ompl_checker.hpp"
#include "metaplan_ompl_goals.hpp"

namespace metaplan {

class OmplPlanner : public ompl::base::Planner {
  using Status = ompl::base::PlannerStatus;
  using Termination = ompl::base::PlannerTerminationCondition;

 public:
  // `joint_names` are those of the state space's values, in its order. They are needed only if that order differs from
  // the planner's, and the space does not name its dimensions.
  OmplPlanner(const ompl::base::SpaceInformationPtr& space_information, MotionPlanner planner, std::vector<std::string> joint_names = {})
      : Planner(space_information, "metaplan"), planner_(std::move(planner)), value_names_(std::move(joint_names)) {
    specs_.recognizedGoal = ompl::base::GOAL_SAMPLEABLE_REGION;
    specs_.directed = true;
  }

  // `path` is as for MotionPlanner::load.
  OmplPlanner(const ompl::base::SpaceInformationPtr& space_information, const std::string& path, std::vector<std::string> joint_names = {})
      : OmplPlanner(space_information, MotionPlanner::load(path), std::move(joint_names)) {}

  // Sets the context of the following solves, for a planner that was trained with one.
  void set_context(std::vector<double> context) { context_ = std::move(context); }

  // It throws ompl::Exception if the planner cannot serve the state space.
  void setup() override {
    adapt_planner(create_joint_space());
    Planner::setup();
  }

  // Each call is a new search, so the scene, the bounds and the resolution may change between calls.
  Status solve(const Termination& stop) override {
    checkValidity();
    const auto* goal = dynamic_cast<const ompl::base::GoalSampleableRegion*>(pdef_->getGoal().get());
    if (!goal) return Status::UNRECOGNIZED_GOAL_TYPE;
    const OmplJointSpace joints = create_joint_space();
    Problem problem{adapt_planner(joints), {si_, joints}, stop, {}, {}};
    const detail::GilRelease release;
    pis_.restart();
    while (const ompl::base::State* start = pis_.nextStart()) problem.starts.push_back(start);
    if (problem.starts.empty()) return Status::INVALID_START;

    // A round starts the searches again if there are new goals. The counts double, so little of the work is lost.
    GoalSampler sampler(*goal);
    std::vector<Search> searches;
    std::size_t goal_count = dynamic_cast<const ompl::base::GoalStates*>(goal) ? initial_listed_count : initial_sample_count;
    std::size_t check_count = initial_check_count;
    if (stop) return Status::TIMEOUT;
    do {
      const auto goals = sampler.sample_states(goal_count, [&] { return stop(); });
      problem.goals.insert(problem.goals.end(), goals.begin(), goals.end());
      if (!goals.empty()) searches = start_searches(problem);
      if (searches.empty()) {
        if (sampler.is_exhausted()) return Status::INVALID_GOAL;
        if (!sampler.has_sample()) std::this_thread::sleep_for(goal_poll_interval);
        continue;
      }
      for (Search& search : searches) {
        if (const auto waypoints = advance_search(problem, search, check_count)) {
          pdef_->addSolutionPath(problem.checker.create_path(*waypoints), false, 0.0, getName());
          return Status::EXACT_SOLUTION;
        }
      }
      // A search ends early only if satisfiesBounds accepted ends that enforceBounds would move.
      const auto has_ended = [](const Search& search) { return search.query.result().has_value(); };
      searches.erase(std::remove_if(searches.begin(), searches.end(), has_ended), searches.end());
      goal_count = std::min(2 * goal_count, max_goal_count);
      check_count = std::min(2 * check_count, max_check_count);
    } while (!stop);
    return problem.goals.empty() ? Status::INVALID_GOAL : Status::TIMEOUT;
  }

 private:
  // The goal states that a round adds. A sample of a region may cost a solve of inverse kinematics.
  static constexpr std::size_t initial_listed_count = 16, initial_sample_count = 4, max_goal_count = 256;
  static constexpr std::size_t initial_check_count = 1000, max_check_count = 1'000'000'000;  // of a search in a round
  static constexpr std::chrono::milliseconds goal_poll_interval{1};

  struct Problem {
    detail::Reference planner;  // with the host's bounds and resolution
    OmplChecker checker;
    const Termination& stop;
    std::vector<const ompl::base::State*> starts;
    std::vector<ompl::base::ScopedState<>> goals;
  };

  struct Search {  // from one start
    detail::Reference planner;  // a HostPlanner
    MotionQuery query;
    double distance;  // to the nearest goal
  };

  static pybind11::object import_name(const char* name) { return pybind11::module_::import("metaplan.motion.host_space").attr(name); }

  OmplJointSpace create_joint_space() const { return {si_, planner_.joint_names(), value_names_}; }

  detail::Reference adapt_planner(const OmplJointSpace& joints) const try {
    return detail::call_with_gil([&] {
      pybind11::list lower, upper;
      for (const auto& [low, high] : joints.get_bounds()) lower.append(low), upper.append(high);
      const pybind11::object adapt = import_name("adapt_planner");
      return detail::make_reference(adapt(planner_.get_handle(), pybind11::tuple(lower), pybind11::tuple(upper), joints.get_resolution()));
    });
  } catch (const UsageError& error) {
    throw ompl::Exception(getName(), error.what());
  }

  // Returns a search for each start that may be paired with a goal, nearest first.
  std::vector<Search> start_searches(Problem& problem) {
    std::vector<Search> searches;
    for (const ompl::base::State* start_state : problem.starts) {
      const Configuration start = problem.checker.add_start(start_state);
      std::vector<Configuration> goals;
      double distance = std::numeric_limits<double>::infinity();
      for (const auto& goal_state : problem.goals) {
        if (!pdef_->getGoal()->isStartGoalPairValid(start_state, goal_state.get())) continue;
        for (const Configuration& goal : problem.checker.add_goal(goal_state.get(), start)) goals.push_back(goal);
        distance = std::min(distance, si_->distance(start_state, goal_state.get()));
      }
      if (goals.empty()) continue;
      const MotionOptions options{{}, random_.uniformInt(0, 1 << 30), std::numeric_limits<std::int64_t>::max(), context_};
      const detail::Reference planner = create_host_planner(problem);
      searches.push_back({planner, MotionPlanner(planner).start(start, goals, options), distance});
    }
    std::stable_sort(searches.begin(), searches.end(), [](const Search& first, const Search& second) { return first.distance < second.distance; });
    return searches;
  }

  static detail::Reference create_host_planner(Problem& problem) {
    const std::function list_steps = [&](const std::vector<Configuration>& path) { return problem.checker.list_steps(path); };
    const std::function find_invalid_segment = [&](const std::vector<Configuration>& path) { return problem.checker.find_invalid_segment(path); };
    const std::function should_stop = [&] { return problem.stop(); };
    return detail::call_with_gil([&] {
      const pybind11::object host = import_name("Host")(detail::create_callback(list_steps), detail::create_callback(find_invalid_segment),
                                                        detail::create_callback(should_stop), problem.checker.has_custom_validator());
      return detail::make_reference(import_name("HostPlanner")(pybind11::handle(problem.planner.get()), host));
    });
  }

  // Runs `search` for about `max_count` checks, or until the termination condition is true. It returns any valid path.
  static std::optional<std::vector<Configuration>> advance_search(Problem& problem, Search& search, std::size_t max_count) {
    std::size_t count = 0;
    const ValidityChecker is_valid = [&](const Configuration& configuration) { return ++count, problem.checker.is_valid(configuration); };
    const std::function<bool()> should_stop = [&] { return problem.stop(); };
    while (count < max_count && !should_stop() && search.query.check_batch(is_valid, should_stop)) {
    }
    return detail::call_with_gil([&] {
      return pybind11::handle(search.planner.get()).attr("checks").attr("incumbent").cast<std::optional<std::vector<Configuration>>>();
    });
  }

  MotionPlanner planner_;
  std::vector<std::string> value_names_;
  std::vector<double> context_;
  ompl::RNG random_;
};

}  // namespace metaplan
