// The planner in a unit square with a wall.
// "square store DIRECTORY" writes a roadmap, and "square plan DIRECTORY" plans on it with a policy.
#include <ompl/base/goals/GoalStates.h>
#include <ompl/base/spaces/RealVectorStateSpace.h>
#include <ompl/geometric/planners/prm/PRM.h>

#include <fstream>
#include <iostream>

#include "metaplan_planner.hpp"

namespace ob = ompl::base;

int main(int argument_count, char** arguments) {
  if (argument_count != 3) return std::cerr << "usage: square store|plan DIRECTORY\n", 2;
  const std::string mode = arguments[1], directory = arguments[2];
  ompl::msg::setLogLevel(ompl::msg::LOG_ERROR);
  ompl::RNG::setSeed(1);
  const auto plane = std::make_shared<ob::RealVectorStateSpace>(2);
  plane->setBounds(0, 1);
  const auto space = std::make_shared<ob::SpaceInformation>(plane);
  double door_centre = 0, door_width = 2;  // the roadmap is built with no wall
  long check_count = 0;
  space->setStateValidityChecker([&](const ob::State* state) {
    const double* position = state->as<ob::RealVectorStateSpace::StateType>()->values;
    return ++check_count, std::abs(position[0] - 0.5) > 0.05 || std::abs(position[1] - door_centre) < door_width / 2;
  });
  space->setup();
  const auto create_state = [&](double x, double y) { return ob::ScopedState<>(plane) = std::vector<double>{x, y}; };
  const auto problem = std::make_shared<ob::ProblemDefinition>(space);
  const auto goals = std::make_shared<ob::GoalStates>(space);
  goals->addState(create_state(0.95, 0.1));
  goals->addState(create_state(0.95, 0.9));
  problem->addStartState(create_state(0.05, 0.5));
  problem->setGoal(goals);

  if (mode == "store") {
    ompl::geometric::PRM builder(space);
    builder.setProblemDefinition(problem);
    builder.setup();
    builder.growRoadmap(ob::PlannerTerminationCondition([&] { return builder.milestoneCount() >= 150; }));
    ob::PlannerData roadmap(space);
    builder.getPlannerData(roadmap);
    ob::PlannerDataStorage().store(roadmap, (directory + "/roadmap.bin").c_str());
    std::ofstream graph(directory + "/roadmap.graphml");
    roadmap.printGraphML(graph);
    return 0;
  }

  MetaplanPlanner planner(space, directory + "/roadmap.bin", metaplan::Policy::load(directory + "/policies"));
  planner.setProblemDefinition(problem);
  const auto solve_and_print = [&](const char* case_name, const ob::PlannerTerminationCondition& stop) {
    problem->clearSolutionPaths();
    check_count = 0;
    std::cout << case_name << ": " << planner.solve(stop) << ", " << check_count << " checks";
    if (const auto path = problem->getSolutionPath()) std::cout << ", " << (path->check() ? "valid" : "invalid") << " " << path->length();
    std::cout << "\n";
  };
  door_width = 0.25;
  for (const double centre : {0.2, 0.5, 0.8}) door_centre = centre, solve_and_print("open", ob::plannerNonTerminatingCondition());
  door_width = 0;
  solve_and_print("closed", ob::plannerNonTerminatingCondition());
  solve_and_print("stopped", ob::PlannerTerminationCondition([&] { return check_count > 50; }));
}
