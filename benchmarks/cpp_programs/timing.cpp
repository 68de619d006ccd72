// Times the header's calls. cpp.py and cpp_timing.py write the standard input.
// "timing episode POLICY" prints the microseconds of an ask and a tell.
// "timing plan PLANNER CHECK_SECONDS REPEAT_COUNT" prints each query's least CPU seconds, its checks and its length.
#include <iostream>
#include <metaplan.hpp>
#include <thread>
#include <unordered_map>

#include "clocks.hpp"

using metaplan::Configuration;

// The input has a cost for each sub-problem.
void time_episodes(const metaplan::Policy& policy) {
  std::unordered_map<std::string, double> costs;
  for (const std::string& name : policy.subproblems()) std::cin >> costs[name];
  std::chrono::duration<double, std::micro> elapsed{};
  long solve_count = 0;
  for (int round = 0; round < 20000; ++round) {
    metaplan::Episode episode = policy.start();
    const auto start_time = std::chrono::steady_clock::now();
    for (; const auto name = episode.ask(); ++solve_count) episode.tell(*name, costs.at(*name));
    elapsed += std::chrono::steady_clock::now() - start_time;
  }
  std::cout << elapsed.count() / solve_count << "\n";
}

// For each query, the input has a count, the start, the goal, and that many configurations with their validity.
void time_plans(const metaplan::MotionPlanner& planner, double check_seconds, int repeat_count) {
  const auto read_configuration = [joint_count = planner.joint_names().size()] {
    Configuration configuration(joint_count);
    for (double& value : configuration) std::cin >> value;
    return configuration;
  };
  for (double check_count; std::cin >> check_count;) {
    const Configuration start = read_configuration(), goal = read_configuration();
    std::map<Configuration, bool> recorded;
    for (double validity; check_count > 0; --check_count) {
      const Configuration configuration = read_configuration();
      std::cin >> validity;
      recorded[configuration] = validity != 0;
    }
    const auto is_valid = [&](const Configuration& configuration) { return pad_check(check_seconds, [&] { return recorded.at(configuration); }); };
    double min_seconds = std::numeric_limits<double>::infinity();
    metaplan::MotionResult result{};
    for (int repeat = 0; repeat < repeat_count; ++repeat) {
      const double start_time = read_thread_seconds();
      result = planner.plan(is_valid, start, goal);
      min_seconds = std::min(min_seconds, read_thread_seconds() - start_time);
    }
    std::cout << min_seconds << " " << result.check_count << " " << result.length << "\n";
  }
}

int main(int, char** arguments) {
  if (arguments[1] == std::string("episode")) std::thread(time_episodes, metaplan::Policy::load(arguments[2])).join();
  else time_plans(metaplan::MotionPlanner::load(arguments[2]), std::stod(arguments[3]), std::stoi(arguments[4]));
}
