// roadmap SPACE store|paths|goals DIRECTORY: stores a roadmap, or runs MetaplanPlanner on it and prints the results.
#include <ompl/base/spaces/DubinsStateSpace.h>
#include <ompl/base/spaces/RealVectorStateSpace.h>
#include <ompl/base/spaces/SO2StateSpace.h>

#include <fstream>
#include <iostream>

#include "metaplan_planner.hpp"

namespace ob = ompl::base;

// Rejects a third of all motions, independently in each direction.
struct OneWayValidator : ob::MotionValidator {
  using MotionValidator::MotionValidator;
  bool checkMotion(const ob::State* tail, const ob::State* head) const override {
    const auto get_x = [](const ob::State* state) { return state->as<ob::RealVectorStateSpace::StateType>()->values[0]; };
    return static_cast<long>(1e5 * get_x(tail) + 3e6 * get_x(head)) % 3 != 0;
  }
  bool checkMotion(const ob::State* tail, const ob::State* head, std::pair<ob::State*, double>&) const override {
    return checkMotion(tail, head);
  }
};

// An unbounded supply of goal states: the first unreachable_count are behind the wall.
struct UnboundedGoal : ob::GoalSampleableRegion {
  UnboundedGoal(const ob::SpaceInformationPtr& space, int count) : GoalSampleableRegion(space), unreachable_count(count) {}
  void sampleGoal(ob::State* state) const override {
    si_->getStateSpace()->copyFromReals(state, {unreachable_count-- > 0 ? 0.95 : 0.5, 0.5});
  }
  unsigned maxSampleCount() const override { return std::numeric_limits<unsigned>::max(); }
  double distanceGoal(const ob::State*) const override { return 0; }
  mutable int unreachable_count;
};

ob::StateSpacePtr create_state_space(const std::string& kind) {
  ob::RealVectorBounds bounds(2);
  bounds.setLow(0), bounds.setHigh(1);
  const auto plane = std::make_shared<ob::RealVectorStateSpace>(2);
  const auto dubins = std::make_shared<ob::DubinsStateSpace>(0.04);
  plane->setBounds(bounds), dubins->setBounds(bounds);
  if (kind == "dubins") return dubins;
  if (kind != "torus" && kind != "compound_dubins") return plane;
  const auto compound = std::make_shared<ob::CompoundStateSpace>();
  compound->addSubspace(kind == "torus" ? ob::StateSpacePtr(std::make_shared<ob::SO2StateSpace>()) : dubins, 1);
  compound->addSubspace(std::make_shared<ob::SO2StateSpace>(), kind == "torus" ? 1 : 0.01);
  return compound;
}

ob::SpaceInformationPtr create_space(const std::string& kind) {
  const auto space = std::make_shared<ob::SpaceInformation>(create_state_space(kind));
  space->setStateValidityChecker([kind, states = space->getStateSpace()](const ob::State* state) {
    std::vector<double> values;
    states->copyToReals(values, state);
    if (kind == "wall") return std::abs(values[0] - 0.8) > 0.04;
    if (kind == "torus") return std::hypot(values[0], values[1]) > 1;
    return kind == "one_way" || std::hypot(std::abs(values[0] - 0.5) - 0.2, std::abs(values[1] - 0.5) - 0.2) > 0.1;
  });
  if (kind == "one_way") space->setMotionValidator(std::make_shared<OneWayValidator>(space));
  space->setStateValidityCheckingResolution(0.003);
  space->setup();
  return space;
}

void store_roadmap(const ob::SpaceInformationPtr& space, const std::string& directory) {
  constexpr unsigned node_count = 80, degree = 6;
  std::deque<ob::ScopedState<>> states;
  ob::PlannerData roadmap(space);
  for (unsigned node = 0; node < node_count; ++node) states.emplace_back(space).random(), roadmap.addVertex(states.back().get());
  for (unsigned tail = 0; tail < node_count; ++tail) {
    std::vector<std::pair<double, unsigned>> nearest;
    for (unsigned head = 0; head < node_count; ++head) nearest.emplace_back(states[tail].distance(states[head]), head);
    std::sort(nearest.begin(), nearest.end());
    for (unsigned rank = 1; rank <= degree; ++rank) roadmap.addEdge(tail, nearest[rank].second), roadmap.addEdge(nearest[rank].second, tail);
  }
  ob::PlannerDataStorage().store(roadmap, (directory + "/roadmap.bin").c_str());
  std::ofstream unweighted(directory + "/unweighted.graphml"), weighted(directory + "/weighted.graphml");
  roadmap.printGraphML(unweighted);
  roadmap.computeEdgeWeights();
  roadmap.printGraphML(weighted);
}

// Prints the number of valid paths, the number of invalid paths, and their total length.
void solve_random_problems(const ob::SpaceInformationPtr& space, ob::Planner& planner) {
  ob::ScopedState<> start(space), goal(space);
  int valid_count = 0, invalid_count = 0;
  double total_length = 0;
  for (int index = 0; index < 40; ++index) {
    for (ob::ScopedState<>* state : {&start, &goal}) do state->random(); while (!space->isValid(state->get()));
    const auto problem = std::make_shared<ob::ProblemDefinition>(space);
    problem->setStartAndGoalStates(start, goal);
    planner.setProblemDefinition(problem);
    if (planner.solve(ob::plannerNonTerminatingCondition()) != ob::PlannerStatus::EXACT_SOLUTION) continue;
    ++(problem->getSolutionPath()->check() ? valid_count : invalid_count);
    total_length += problem->getSolutionPath()->length();
  }
  std::cout << valid_count << " " << invalid_count << " " << total_length << "\n";
}

// The wall makes x = 0.8 invalid and x = 0.95 unreachable.
void solve_goal_cases(const ob::SpaceInformationPtr& space, ob::Planner& planner) {
  const auto create_state = [&](double x) { return ob::ScopedState<>(space) = std::vector<double>{x, 0.5}; };
  const auto print_status = [&](const char* case_name, const ob::GoalPtr& goal, double timeout = 60) {
    const auto problem = std::make_shared<ob::ProblemDefinition>(space);
    problem->addStartState(create_state(0.1));
    problem->setGoal(goal);
    planner.setProblemDefinition(problem);
    const ob::PlannerStatus status = planner.solve(timeout);
    std::cout << case_name << "=" << (status == ob::PlannerStatus::ABORT ? "Abort" : status.asString()) << "\n";
  };
  const auto list_goals = [&](int count, double x, double last_x) {
    const auto goal = std::make_shared<ob::GoalStates>(space);
    for (int index = 0; index <= count; ++index) goal->addState(create_state(index < count ? x : last_x));
    return goal;
  };
  print_status("after_invalid", list_goals(100, 0.8, 0.5));
  print_status("after_unreachable", list_goals(100, 0.95, 0.5));
  print_status("all_invalid", list_goals(3, 0.8, 0.8));
  print_status("all_unreachable", list_goals(20, 0.95, 0.95));
  print_status("region", std::make_shared<UnboundedGoal>(space, 100));
  print_status("unreachable_region", std::make_shared<UnboundedGoal>(space, 1'000'000'000), 0.2);
  for (const double last_x : {0.5, 0.9}) {
    const auto sample_goal = [&, last_x](const ob::GoalLazySamples* goal, ob::State* state) {
      if (goal->getStateCount() == 2) return false;
      std::this_thread::sleep_for(std::chrono::milliseconds(300));
      space->copyState(state, create_state(goal->getStateCount() ? last_x : 0.95).get());
      return true;
    };
    print_status(last_x == 0.5 ? "lazy" : "unreachable_lazy", std::make_shared<ob::GoalLazySamples>(space, sample_goal));
  }
}

void run_roadmap(char** arguments) {
  ompl::msg::setLogLevel(ompl::msg::LOG_NONE);
  ompl::RNG::setSeed(1);
  const std::string mode = arguments[2], directory = arguments[3];
  const auto space = create_space(arguments[1]);
  if (mode == "store") return store_roadmap(space, directory);
  try {
    MetaplanPlanner planner(space, directory + "/roadmap.bin", metaplan::Policy::load(directory + "/policy.msgpack"));
    (mode == "goals" ? solve_goal_cases : solve_random_problems)(space, planner);
  } catch (const ompl::Exception& error) {
    std::cout << error.what() << "\n";
  }
}
