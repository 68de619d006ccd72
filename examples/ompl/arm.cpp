// Benchmarks the planner against OMPL's LazyPRM on the arm, with MuJoCo as the checker. benchmarks/cpp.py writes its input.
#include <mujoco/mujoco.h>
#include <ompl/base/spaces/RealVectorStateSpace.h>
#include <ompl/geometric/planners/prm/LazyPRM.h>

#include <fstream>
#include <iostream>

#include "metaplan_planner.hpp"

namespace ob = ompl::base;
constexpr int joint_count = 7, repeat_count = 3;
constexpr double resolution = 0.05, timeout_seconds = 0.2;

int main(int, char** arguments) {
  const std::string directory = arguments[1];
  ompl::msg::setLogLevel(ompl::msg::LOG_ERROR);
  ompl::RNG::setSeed(1);
  const mjModel* model = mj_loadModel((directory + "/arm.mjb").c_str(), nullptr);
  mjData* data = mj_makeData(model);
  const auto angles = std::make_shared<ob::RealVectorStateSpace>();
  for (int joint = 0; joint < joint_count; ++joint) angles->addDimension(model->jnt_range[2 * joint] - 1e-6, model->jnt_range[2 * joint + 1] + 1e-6);
  const auto space = std::make_shared<ob::SpaceInformation>(angles);
  long check_count = 0;
  space->setStateValidityChecker([&](const ob::State* state) {
    std::copy_n(state->as<ob::RealVectorStateSpace::StateType>()->values, joint_count, data->qpos);
    mj_kinematics(model, data);
    mj_collision(model, data);
    return ++check_count, data->ncon == 0;
  });
  space->setStateValidityCheckingResolution(resolution / angles->getMaximumExtent());
  space->setup();

  std::ifstream input(directory + "/scenes.txt");
  const auto read_state = [&] {
    ob::ScopedState<> state(angles);
    for (int joint = 0; joint < joint_count; ++joint) input >> state[joint];
    return state;
  };
  int node_count, edge_count, scene_count;
  input >> node_count >> edge_count >> scene_count;
  std::vector<ob::ScopedState<>> states;
  states.reserve(node_count);
  ob::PlannerData roadmap(space);
  for (int node = 0; node < node_count; ++node) roadmap.addVertex(states.emplace_back(read_state()).get());
  for (int edge = 0, tail, head; edge < edge_count; ++edge) {
    input >> tail >> head;
    roadmap.addEdge(tail, head, {}, ob::Cost(states[tail].distance(states[head])));
  }
  ob::PlannerDataStorage().store(roadmap, (directory + "/roadmap.bin").c_str());
  const auto policy_planner = std::make_shared<MetaplanPlanner>(space, directory + "/roadmap.bin", metaplan::Policy::load(arguments[2]));

  // A line for each scene, repeat and planner: milliseconds, check count and length.
  for (int scene = 0; scene < scene_count; ++scene) {
    for (int index = 0; index < 3 * model->nmocap; ++index) input >> data->mocap_pos[index];
    const auto start = read_state(), goal = read_state();
    for (int repeat = 0; repeat < repeat_count; ++repeat) {
      // LazyPRM deletes invalid vertices and edges, so it gets a new copy, which is not timed.
      const auto lazy_prm = std::make_shared<ompl::geometric::LazyPRM>(roadmap);
      lazy_prm->setRange(angles->getMaximumExtent());
      lazy_prm->setMaxNearestNeighbors(policy_planner->initial_neighbour_count);
      for (const ob::PlannerPtr& planner : {ob::PlannerPtr(lazy_prm), ob::PlannerPtr(policy_planner)}) {
        const auto problem = std::make_shared<ob::ProblemDefinition>(space);
        problem->setStartAndGoalStates(start, goal);
        planner->setProblemDefinition(problem);
        if (!planner->isSetup()) planner->setup();
        check_count = 0;
        const auto start_time = std::chrono::steady_clock::now();
        const bool is_solved = planner->solve(timeout_seconds) == ob::PlannerStatus::EXACT_SOLUTION;
        const std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start_time;
        std::cout << elapsed.count() << " " << check_count << " " << (is_solved ? problem->getSolutionPath()->length() : metaplan::infeasible) << "\n";
      }
    }
  }
}
