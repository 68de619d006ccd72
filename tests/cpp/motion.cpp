// motion paths|errors PLANNER POLICY: runs a MotionPlanner of three joints, in a scene that test_motion.py also has.
#include <iomanip>
#include <metaplan.hpp>
#include <thread>

#include "testing.hpp"

namespace motion_tests {

using metaplan::Configuration, metaplan::MotionStatus;

static_assert(!std::is_convertible_v<double (*)(const Configuration&), metaplan::ValidityChecker>);

const Configuration start{-0.9, 0, 0}, goal{0.9, 0, 0.2}, in_wall{0, 0, 0};

bool is_free(const Configuration& configuration) {
  assert_true(!PyGILState_Check(), "the checker runs without the GIL");
  return std::abs(configuration[0]) > 0.06 || std::abs(configuration[1] - 0.5) < 0.15;
}

// Prints, for each of four seeds, the check count and the waypoints that `plan` gives on its own thread.
void print_paths(const metaplan::MotionPlanner& planner) {
  std::vector<std::optional<metaplan::MotionResult>> results(4);
  std::vector<std::thread> threads;
  for (unsigned seed = 0; seed < results.size(); ++seed)
    threads.emplace_back([&, seed] {
      metaplan::MotionOptions options;
      options.seed = seed;
      results[seed] = planner.plan(is_free, start, {in_wall, goal}, options);
    });
  for (std::thread& thread : threads) thread.join();

  metaplan::MotionQuery single = planner.start(start, {in_wall, goal}), batched = planner.start(start, goal);
  assert_true(!single.result(), "no result before the first check");
  while (const auto configuration = single.ask()) single.tell(*configuration, is_free(*configuration));
  assert_true(single.result()->waypoints == results[0]->waypoints, "ask and tell give the path of plan");
  for (auto batch = batched.ask_many(5); !batch.empty(); batch = batched.ask_many(5))
    for (const Configuration& configuration : batch) batched.tell(configuration, is_free(configuration));
  assert_true(*batched.result() && batched.result()->waypoints.back() == goal, "batches give a path");

  for (const auto& result : results) {
    std::cout << std::setprecision(17) << result->check_count << " " << result->length;
    for (const Configuration& waypoint : result->waypoints)
      for (const double value : waypoint) std::cout << " " << value;
    std::cout << "\n";
  }
}

void check_errors(const metaplan::MotionPlanner& planner, const char* planner_path, const char* policy_path) {
  using metaplan::UsageError;
  assert_true(planner.joint_names().at(2) == "j2" && planner.resolution() == 0.05 && planner.epsilon() == 0.001, "the properties");
  assert_true(throws_error<UsageError>([&] { metaplan::MotionPlanner::load(policy_path); }), "a policy is not a planner");
  assert_true(throws_error<UsageError>([&] { metaplan::Policy::load(planner_path); }), "a planner is not a policy");
  assert_true(throws_error<UsageError>([&] { planner.plan(is_free, {0.5, 0.5}, goal); }), "a wrong dimension");
  assert_true(throws_error<UsageError>([&] { planner.start(start, goal).tell(in_wall, true); }), "a check that was not asked for");
  const auto throw_error = [](const Configuration&) -> bool { throw std::domain_error("from the checker"); };
  assert_true(throws_error<std::domain_error>([&] { planner.plan(throw_error, start, goal); }), "the checker's exception");
  assert_true(planner.plan(is_free, in_wall, goal).status == MotionStatus::invalid_start, "an invalid start");
  assert_true(planner.plan(is_free, start, in_wall).status == MotionStatus::invalid_goal, "an invalid goal");
  assert_true(planner.plan(is_free, start, {2.0, 0.0, 0.0}).status == MotionStatus::out_of_limits, "a goal out of limits");

  metaplan::MotionOptions limited, timed;
  limited.max_checks = 40;
  const metaplan::MotionResult result = planner.plan(is_free, start, goal, limited);
  assert_true(!result && result.status == MotionStatus::timeout && result.check_count == 40 && result.waypoints.empty(), "max_checks");
  // The third check, which is the first of a batch, lasts until the deadline.
  timed.deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(300);
  int check_count = 0;
  const auto wait_for_deadline = [&](const Configuration&) {
    if (++check_count == 3) std::this_thread::sleep_until(*timed.deadline);
    return true;
  };
  assert_true(planner.plan(wait_for_deadline, start, goal, timed).status == MotionStatus::timeout && check_count <= 3, "a deadline");
}

}  // namespace motion_tests

void run_motion(char** arguments) {
  const auto planner = metaplan::MotionPlanner::load(arguments[2]);
  if (arguments[1] == std::string("paths")) return motion_tests::print_paths(planner);
  motion_tests::check_errors(planner, arguments[2], arguments[3]);
}
