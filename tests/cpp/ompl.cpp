// ompl SCENARIO PATH KIND: runs OmplPlanner, with the artifact at PATH, in a state space of ompl_spaces.hpp.
#include <ompl/base/goals/GoalSpace.h>
#include <ompl/geometric/SimpleSetup.h>

#include <metaplan_ompl.hpp>
#include <set>

#include "ompl_spaces.hpp"
#include "testing.hpp"

namespace ompl_tests {

using metaplan::Configuration;
using Status = ob::PlannerStatus;
constexpr double timeout_seconds = 60;

// A wall across the first joint, with a door unless that joint is continuous. It records its checks.
struct Scene {
  explicit Scene(const std::string& kind) : setup(create_joint_space(kind)), space(setup.getSpaceInformation()) {
    has_door = kind != "torus" && kind != "model_based";
    setup.setStateValidityChecker([this, kind](const ob::State* state) {
      if (kind != "model_based") return check_state(state);
      std::optional<bool>& validity = state->as<ModelBasedSpace::StateType>()->validity;
      return validity ? *validity : *(validity = check_state(state));
    });
    space->setStateValidityCheckingResolution(kind == "fine" ? 0.002 : kind.find("coarse") == 0 ? 0.05 : kind == "too_fine" ? 1e-5 : 0.01);
    if (kind == "factor") space->getStateSpace()->setValidSegmentCountFactor(3);
    const CustomValidator::Predicate accept_all = [](const double*, const double*) { return true; };
    const std::map<std::string, CustomValidator::Predicate> predicates{
        {"custom", accept_all}, {"coarse_custom", accept_all}, {"thin_wall", avoids_thin_wall}, {"one_way", obeys_one_way_rule}};
    if (predicates.count(kind)) space->setMotionValidator(std::make_shared<CustomValidator>(space.get(), predicates.at(kind)));
  }

  bool check_state(const ob::State* state) {
    assert_true(!Py_IsInitialized() || !PyGILState_Check(), "the validity checker runs without the GIL");
    Configuration values;
    space->getStateSpace()->copyToReals(values, state);
    checked.push_back(values);
    return std::abs(values[0]) >= wall_half_width || (has_door && std::abs(values[1] - door_center) < 0.15);
  }

  ob::ScopedState<> create_state(const Configuration& values) const { return ob::ScopedState<>(space) = values; }

  void set_problem(const Configuration& start, const Configuration& goal) {
    setup.clear();
    setup.setStartAndGoalStates(create_state(start), create_state(goal));
    checked.clear();
  }

  ompl::geometric::SimpleSetup setup;
  ob::SpaceInformationPtr space;
  double wall_half_width = 0.06, door_center = 0.5;
  bool has_door;
  std::vector<Configuration> checked;
};

// Solves problems across the wall, and returns the planner's checks over those of PathGeometric::check.
double solve_problems(Scene& scene) {
  ompl::RNG random(1);
  double planner_count = 0, path_count = 0;
  for (int index = 0; index < 6; ++index) {
    const auto draw_end = [&](double side) { return Configuration{side * 0.65, random.uniformReal(-0.7, 0.7), random.uniformReal(-0.7, 0.7)}; };
    const Configuration start = draw_end(index % 2 ? 1 : -1), goal = draw_end(index % 2 ? -1 : 1);
    scene.set_problem(start, goal);
    assert_true(scene.setup.solve(timeout_seconds) == Status::EXACT_SOLUTION, "a solution");
    const std::set<Configuration> tested(scene.checked.begin(), scene.checked.end());
    planner_count += std::exchange(scene.checked, {}).size();
    ompl::geometric::PathGeometric& path = scene.setup.getSolutionPath();
    assert_true(path.check(), "the path passes check()");
    path_count += scene.checked.size();
    for (const Configuration& values : scene.checked) assert_true(tested.count(values), "the planner tested exactly the states of check()");
    for (const ob::State* state : path.getStates()) assert_true(scene.space->satisfiesBounds(state), "the path is within the bounds");
    const auto get_reals = [&](const ob::State* state) { return ob::ScopedState<>(scene.space->getStateSpace(), state).reals(); };
    assert_true(get_reals(path.getStates().front()) == start && get_reals(path.getStates().back()) == goal, "the path has the exact ends");
  }
  return planner_count / path_count;
}

// With no wall, and ends on either side of a continuous joint's seam, prints the result of solve_problems.
void print_check_ratio(Scene& scene) {
  scene.wall_half_width = 0;
  double ratio = solve_problems(scene);
  if (!scene.has_door) {
    scene.set_problem({2.1, 0.1, 0.2}, {-1.9, 0.3, 0.4});
    scene.setup.solve(timeout_seconds);
    const double count = std::exchange(scene.checked, {}).size();
    assert_true(scene.setup.getSolutionPath().check() && scene.setup.getSolutionPath().length() < 3, "a path across the seam");
    ratio = std::max(ratio, count / scene.checked.size());
  }
  std::cout << ratio << "\n";
}

// The door is outside the planner's limits in a wide space, and outside the space's bounds in a narrow one.
void check_bounds(Scene& scene, bool is_wide) {
  scene.door_center = is_wide ? 1.6 : 0.9;
  scene.set_problem({-0.5, 0, 0}, {0.5, 0, 0});
  const Status status = scene.setup.solve(ob::PlannerTerminationCondition([&] { return scene.checked.size() >= (is_wide ? 100'000 : 3000); }));
  assert_true(status == (is_wide ? Status::EXACT_SOLUTION : Status::TIMEOUT), "the space's bounds apply");
  assert_true(is_wide || scene.checked.size() == 3000, "no check follows the termination condition");
}

// The planner's j0, j1 and j2 are at the indices 2, 0 and 1 of the space.
void check_joint_order(const ob::SpaceInformationPtr& space, const std::vector<std::string>& names) {
  const metaplan::OmplJointSpace joints(space, {"j0", "j1", "j2"}, names);
  const auto state = joints.create_state({0.1, 0.2, 0.3});
  assert_true(state.reals() == Configuration{0.2, 0.3, 0.1} && joints.read_state(state.get())[0] == 0.1, "the joint order");
}

struct PairedGoal : ob::GoalStates {  // which a start may reach only if their third joints are equal
  using GoalStates::GoalStates;
  bool isStartGoalPairValid(const ob::State* start, const ob::State* goal) const override { return get_values(start)[2] == get_values(goal)[2]; }
};

struct UnsampledGoal : ob::GoalRegion {
  using GoalRegion::GoalRegion;
  double distanceGoal(const ob::State*) const override { return 1; }
};

// The wall has no door, so a first joint of 0 is invalid, and a positive one is unreachable from a negative one.
void print_goal_cases(Scene& scene) {
  scene.has_door = false;
  const auto print_status = [&](const char* case_name, const ob::GoalPtr& goal, const std::vector<double>& starts = {-0.9}, double timeout = timeout_seconds) {
    scene.setup.clear();
    scene.setup.clearStartStates();
    for (const double position : starts) scene.setup.addStartState(scene.create_state({position, 0, 0}));
    scene.setup.setGoal(goal);
    const Status status = scene.setup.solve(timeout);
    std::cout << case_name << "=" << status.asString() << "\n";
    if (!status) return;
    const auto& states = scene.setup.getSolutionPath().getStates();
    assert_true(scene.setup.getSolutionPath().check() && goal->isSatisfied(states.back()), "a valid path to the goal");
    assert_true(goal->isStartGoalPairValid(states.front(), states.back()), "a valid pair");
  };
  const auto list_goals = [&](int count, double position, double last_position) {
    const auto goal = std::make_shared<ob::GoalStates>(scene.space);
    for (int index = 0; index <= count; ++index) goal->addState(scene.create_state({index < count ? position : last_position, 0.01 * index, 0}));
    return goal;
  };
  print_status("after_invalid", list_goals(90, 0, -0.5));
  print_status("after_unreachable", list_goals(40, 0.5, -0.5));
  print_status("all_invalid", list_goals(3, 0, 0));
  print_status("unreachable", list_goals(0, 0, 0.5), {-0.9}, 0.1);
  print_status("same_as_start", list_goals(0, 0, -0.9));
  print_status("farther_start", list_goals(0, 0, 0.1), {0, -0.1, 0.9});
  print_status("invalid_start", list_goals(0, 0, 0.5), {0, 2});
  print_status("unsampled", std::make_shared<UnsampledGoal>(scene.space));

  const auto paired = std::make_shared<PairedGoal>(scene.space);
  paired->addState(scene.create_state({-0.9, 0, 0.1}));
  print_status("no_valid_pair", paired);
  paired->addState(scene.create_state({-0.2, 0.8, 0}));
  print_status("valid_pair", paired);

  const auto region = std::make_shared<ob::GoalSpace>(scene.space);
  region->setSpace(create_box(3, 0.1));  // most of it is in the wall or behind it
  print_status("region", region);

  // The sampler's thread must not call the scene's checker, which is not thread-safe.
  const auto sampler_space = std::make_shared<ob::SpaceInformation>(scene.space->getStateSpace());
  sampler_space->setStateValidityChecker([](const ob::State*) { return true; });
  sampler_space->setup();
  print_status("lazy", std::make_shared<ob::GoalLazySamples>(sampler_space, [&](const ob::GoalLazySamples* goal, ob::State* state) {
                 if (goal->getStateCount() == 2) return false;
                 std::this_thread::sleep_for(std::chrono::milliseconds(50));
                 sampler_space->getStateSpace()->copyFromReals(state, {goal->getStateCount() ? -0.5 : 0.5, 0, 0});
                 return true;
               }));
}

void check_exceptions(Scene& scene) {
  for (const bool is_from_validator : {false, true}) {
    scene.set_problem({-0.5, 0, 0}, {0.5, 0, 0});
    scene.setup.setStateValidityChecker([=](const ob::State* state) {
      return is_from_validator || std::abs(get_values(state)[0]) == 0.5 ? true : throw std::domain_error("from the checker");
    });
    const auto throw_error = [](const double*, const double*) -> bool { throw std::domain_error("from the validator"); };
    scene.space->setMotionValidator(std::make_shared<CustomValidator>(scene.space.get(), throw_error));
    assert_true(throws_error<std::domain_error>([&] { scene.setup.solve(timeout_seconds); }), "the host's exception propagates");
  }
}

// Trains on OMPL's problems, writes the planner to `directory`, and plans with it.
void check_training(const std::string& directory) {
  const metaplan::Bounds bounds(3, {-1, 1});
  metaplan::CompileOptions options;
  options.output = directory;
  std::deque<Scene> scenes;
  std::vector<ob::ProblemDefinitionPtr> definitions;
  for (int index = 0; index < 3; ++index) {
    Scene& scene = scenes.emplace_back("box");
    scene.set_problem({-0.65, 0.2 * index, 0}, {0.65, -0.2 * index, 0.1});
    definitions.push_back(scene.setup.getProblemDefinition());
  }
  metaplan::compile_planner(bounds, {});  // so that Python has read the signal handlers
  const auto handle_alarm = +[](int) {};
  std::signal(SIGALRM, handle_alarm);
  metaplan::compile_ompl_planner(bounds, definitions, options);
  assert_true(std::signal(SIGALRM, SIG_DFL) == handle_alarm, "the host's handler of SIGALRM is kept");
  for (const Scene& scene : scenes) assert_true(scene.checked.size() > 100, "each problem's own checker is used");
  scenes[0].setup.setPlanner(std::make_shared<metaplan::OmplPlanner>(scenes[0].space, directory));
  solve_problems(scenes[0]);

  const auto compile_with = [&](const metaplan::ValidityChecker& is_valid) {
    metaplan::compile_planner(bounds, {{is_valid, {0, 0, 0}, {{0.5, 0.5, 0.5}}}});
  };
  const auto throw_error = [](const Configuration&) -> bool { throw std::domain_error("from the checker"); };
  assert_true(throws_error<std::domain_error>([&] { compile_with(throw_error); }), "the checker's exception ends the training");
  assert_true(throws_error<metaplan::UsageError>([&] { compile_with([](const Configuration&) { return false; }); }), "no solved problem");
}

void run_scenario(const std::string& scenario, const std::string& path, const std::string& kind) {
  ompl::msg::setLogLevel(ompl::msg::LOG_NONE);
  ompl::RNG::setSeed(1);
  if (scenario == "train") return check_training(path);
  Scene scene(kind);
  if (scenario == "order") return check_joint_order(scene.space, kind == "named" ? std::vector<std::string>() : std::vector<std::string>{"j1", "j2", "j0"});
  scene.setup.setPlanner(std::make_shared<metaplan::OmplPlanner>(scene.space, path));
  if (scenario == "paths") solve_problems(scene);
  else if (scenario == "ratio") print_check_ratio(scene);
  else if (scenario == "bounds") check_bounds(scene, kind == "wide");
  else if (scenario == "goals") print_goal_cases(scene);
  else if (scenario == "exceptions") check_exceptions(scene);
  else scene.setup.getPlanner()->setup();
}

}  // namespace ompl_tests

void run_ompl(char** arguments) {
  try {
    ompl_tests::run_scenario(arguments[1], arguments[2], arguments[3]);
  } catch (const ompl::Exception& error) {
    std::cout << error.what() << "\n";
  }
}

// A function for loader.cpp to call in a plugin.
extern "C" __attribute__((visibility("default"))) void run_ompl_planner(const char* path) {
  ompl_tests::run_scenario("paths", path, "model_based");
  ompl_tests::run_scenario("exceptions", path, "box");
  std::cout << "planned\n";
}
