// OMPL's RRTConnect on a Python checker. It calls the checker as MotionPlanner does, with a tuple and no binding layer.

#include <Python.h>
#include <ompl/base/spaces/RealVectorStateSpace.h>
#include <ompl/geometric/SimpleSetup.h>
#include <ompl/geometric/planners/rrt/RRTConnect.h>

#include <ctime>

namespace ob = ompl::base;
namespace og = ompl::geometric;

struct CheckerError {};

extern "C" void set_seed(unsigned seed) {
  ompl::msg::setLogLevel(ompl::msg::LOG_ERROR);
  ompl::RNG::setSeed(seed);
}

// `rows` has the lower limits, the upper limits, the start and the goal. `results` receives two rows of CPU seconds,
// check count and length: for the search with `reduceVertices`, and for the same search with one round of `simplify`.
// It is unchanged after a timeout. Setup is not timed.
extern "C" void plan_path(PyObject* is_valid, int dimension, const double* rows, double resolution, double range,
                          double timeout, double* results) try {
  auto space = std::make_shared<ob::RealVectorStateSpace>();
  for (int joint = 0; joint < dimension; ++joint) space->addDimension(rows[joint], rows[dimension + joint]);
  ob::ScopedState<> start(space), goal(space);
  for (int joint = 0; joint < dimension; ++joint) {
    start[joint] = rows[2 * dimension + joint];
    goal[joint] = rows[3 * dimension + joint];
  }
  long check_count = 0;
  og::SimpleSetup setup(space);
  setup.setStateValidityChecker([&](const ob::State* state) {
    const double* values = state->as<ob::RealVectorStateSpace::StateType>()->values;
    PyObject* configuration = PyTuple_New(dimension);
    for (int joint = 0; joint < dimension; ++joint)
      PyTuple_SET_ITEM(configuration, joint, PyFloat_FromDouble(values[joint]));
    PyObject* value = PyObject_CallOneArg(is_valid, configuration);
    Py_DECREF(configuration);
    if (!value) throw CheckerError{};
    const bool is_free = value == Py_True;
    Py_DECREF(value);
    ++check_count;
    return is_free;
  });
  setup.getSpaceInformation()->setStateValidityCheckingResolution(resolution / space->getMaximumExtent());
  setup.setStartAndGoalStates(start, goal);
  auto planner = std::make_shared<og::RRTConnect>(setup.getSpaceInformation());
  planner->setRange(range);
  setup.setPlanner(planner);
  setup.setup();

  const auto start_time = std::clock();
  if (planner->solve(ob::timedPlannerTerminationCondition(timeout)) != ob::PlannerStatus::EXACT_SOLUTION) return;
  const auto search_time = std::clock() - start_time;
  const long search_check_count = check_count;
  for (const bool is_full_round : {false, true}) {
    og::PathGeometric path = setup.getSolutionPath();
    check_count = search_check_count;
    const auto simplifier_start_time = std::clock();
    // SimpleSetup's default would repeat the round for as long as the path gets shorter.
    if (is_full_round) setup.getPathSimplifier()->simplify(path, ob::plannerAlwaysTerminatingCondition(), true);
    else setup.getPathSimplifier()->reduceVertices(path);
    *results++ = double(search_time + std::clock() - simplifier_start_time) / CLOCKS_PER_SEC;
    *results++ = check_count;
    *results++ = path.length();
  }
} catch (const CheckerError&) {  // ctypes raises the pending Python exception
}
