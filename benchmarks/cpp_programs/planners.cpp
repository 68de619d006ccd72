// planners compile URDF DIRECTORY: trains metaplan's planner on one family, and writes it to DIRECTORY.
// planners time DIRECTORY UNTRAINED_DIRECTORY CHECK_SECONDS TIMEOUT_SECONDS VALIDATION_COUNT THUNDER_RADIUS...: trains
// the peers, and times every planner. Each line of output is a planner's name and a Trial, or a comment.
//
// cpp_planners.py writes the standard input, and describes the method.
#include <ompl/geometric/PathSimplifier.h>

#include <iostream>
#include <metaplan_ompl.hpp>

#include "clocks.hpp"
#include "recall.hpp"
#include "spheres.hpp"

constexpr double resolution = 0.05, infinity = std::numeric_limits<double>::infinity();

struct Problem {
  ob::ScopedState<> start, goal;
  std::vector<Obstacle> obstacles;
};

struct Trial {
  PathPtr path;
  double first_seconds, seconds;  // until there is a path, and until it is simplified
  long check_count;
};

class Benchmark {
 public:
  Benchmark(double check_seconds, double timeout_seconds) : check_seconds_(check_seconds), timeout_seconds_(timeout_seconds), robot_(std::cin) {
    for (std::size_t joint = 0; joint < robot_.get_joint_count(); ++joint) {
      const auto limits = read_matrix<Eigen::Vector2d>(std::cin);
      joints_->addDimension(limits[0], limits[1]);
    }
    space = create_space([this](const ob::State* state) {
      ++check_count_;
      return pad_check(is_padded ? check_seconds_ : 0, [&] { return is_free(state, *problem); });
    });
  }

  std::vector<Problem> read_problems() const {
    std::vector<Problem> problems(read_count(std::cin), {ob::ScopedState<>(joints_), ob::ScopedState<>(joints_), {}});
    for (Problem& entry : problems) {
      for (ob::ScopedState<>* state : {&entry.start, &entry.goal})
        for (unsigned joint = 0; joint < joints_->getDimension(); ++joint) std::cin >> (*state)[joint];
      for (std::size_t count = read_count(std::cin); count; --count) entry.obstacles.emplace_back(std::cin);
    }
    return problems;
  }

  // Returns `entry` with a checker of its own.
  ob::ProblemDefinitionPtr create_training_definition(const Problem& entry) {
    return create_definition(create_space([&](const ob::State* state) { return is_free(state, entry); }), entry.start.get(), entry.goal.get());
  }

  // A solve that fails, or that ends after `max_seconds`, has no path and counts at that limit.
  Trial run_solver(const Solver& solve, double max_seconds = infinity) {
    max_seconds = std::min(max_seconds, timeout_seconds_);
    const double start_time = read_clock();
    const long start_count = check_count_;
    // Reading CPU time takes a system call, and it cannot exceed the elapsed time.
    const auto min_end_time = std::chrono::steady_clock::now() + std::chrono::duration<double>(is_padded ? max_seconds : 0);
    const Termination stop([&] { return std::chrono::steady_clock::now() > min_end_time && read_clock() - start_time > max_seconds; });
    const PathPtr path = solve(problem->start.get(), problem->goal.get(), stop);
    const double seconds = path ? std::min(read_clock() - start_time, max_seconds) : max_seconds;
    return {seconds < max_seconds ? path : nullptr, seconds, seconds, check_count_ - start_count};
  }

  // One pass of each of OMPL's two shortcutting steps, which is far cheaper than simplifySolution.
  Trial simplify_path(Trial trial) {
    if (!trial.path) return trial;
    const double start_time = read_clock();
    const long start_count = check_count_;
    og::PathSimplifier simplifier(space);
    simplifier.reduceVertices(*trial.path);
    simplifier.shortcutPath(*trial.path);
    trial.seconds += read_clock() - start_time;
    trial.check_count += check_count_ - start_count;
    return trial;
  }

  // Returns the result of `recall` and `scratch` on two cores, where the first path wins and is then simplified.
  Trial run_in_parallel(const Solver& recall, const Trial& scratch) {
    const Trial trial = run_solver(recall, scratch.first_seconds);
    return trial.path ? simplify_path(trial) : scratch;
  }

  ob::SpaceInformationPtr space;
  const Problem* problem = nullptr;  // whose scene `space` checks
  bool is_padded = false;            // if not, the clock charges each check instead

 private:
  double read_clock() const { return read_thread_seconds() + (is_padded ? 0 : check_seconds_ * check_count_); }

  bool is_free(const ob::State* state, const Problem& entry) {
    return robot_.is_free(state->as<ob::RealVectorStateSpace::StateType>()->values, entry.obstacles);
  }

  ob::SpaceInformationPtr create_space(const ob::StateValidityCheckerFn& is_valid) const {
    const auto result = std::make_shared<ob::SpaceInformation>(joints_);
    result->setStateValidityChecker(is_valid);
    result->setStateValidityCheckingResolution(resolution / joints_->getMaximumExtent());
    result->setup();
    return result;
  }

  double check_seconds_, timeout_seconds_;
  SphereRobot robot_;
  std::shared_ptr<ob::RealVectorStateSpace> joints_ = std::make_shared<ob::RealVectorStateSpace>();
  long check_count_ = 0;
};

// The peers, with the settings that are fastest on the first `validation_count` of `problems`.
class Peers {
 public:
  Peers(Benchmark& benchmark, const std::vector<Problem>& problems, std::size_t validation_count, const std::vector<double>& radii)
      : benchmark_(benchmark), problems_(problems), validation_count_(validation_count),
        database_(std::make_shared<ompl::tools::LightningDB>(benchmark.space->getStateSpace())), lightning_(benchmark.space, database_) {
    const double range = select_setting("RRTConnect's range", {0.25, 0.5, 1, 2}, [&](double value, std::size_t) {
      return benchmark.simplify_path(benchmark.run_solver(create_rrt_connect(benchmark.space, value)));
    });
    scratch_ = create_rrt_connect(benchmark.space, range);
    std::vector<Trial> trials;
    for (const Problem& problem : problems) benchmark.problem = &problem, trials.push_back(run_rrt_connect());
    const auto definition = create_definition(benchmark.space, problems[0].start.get(), problems[0].goal.get());
    for (const double radius : radii) thunders_.try_emplace(radius, definition, radius);

    add_paths(trials, validation_count, problems.size());
    candidate_count_ = select_setting("Lightning's candidates", {1, 3, 10}, [&](double value, std::size_t index) {
      return candidate_count_ = value, run_lightning(trials[index]);
    });
    radius_ = select_setting("Thunder's radius", radii, [&](double value, std::size_t index) { return radius_ = value, run_thunder(trials[index]); });
    for (const double radius : radii)
      if (radius != radius_) thunders_.erase(radius);
    add_paths(trials, 0, validation_count);
  }

  Trial run_rrt_connect() { return benchmark_.simplify_path(benchmark_.run_solver(scratch_)); }

  Trial run_lightning(const Trial& scratch) {
    const auto recall = [&](auto start, auto goal, const auto& stop) { return lightning_.recall_path(start, goal, stop, candidate_count_, scratch_); };
    return benchmark_.run_in_parallel(recall, scratch);
  }

  Trial run_thunder(const Trial& scratch) {
    ThunderRecall& thunder = thunders_.at(radius_);
    thunder.forget_checks();
    return benchmark_.run_in_parallel([&](auto start, auto goal, const auto& stop) { return thunder.recall_path(start, goal, stop); }, scratch);
  }

 private:
  double select_setting(const char* name, const std::vector<double>& values, const std::function<Trial(double, std::size_t)>& run_trial) {
    std::vector<double> totals(values.size());
    for (std::size_t index = 0; index < validation_count_; ++index) {
      benchmark_.problem = &problems_[index];
      for (std::size_t option = 0; option < values.size(); ++option) totals[option] += run_trial(values[option], index).seconds;
    }
    const double best = values[std::min_element(totals.begin(), totals.end()) - totals.begin()];
    std::cout << "# " << name << " " << best << " (ms:";
    for (std::size_t option = 0; option < values.size(); ++option) std::cout << " " << values[option] << "=" << std::lround(1e3 * totals[option] / validation_count_);
    std::cout << ")" << std::endl;
    return best;
  }

  // Each path is added in its own scene, as when the peer has just solved that problem.
  void add_paths(const std::vector<Trial>& trials, std::size_t first, std::size_t last) {
    for (std::size_t index = first; index < last; ++index) {
      if (!trials[index].path) continue;
      benchmark_.problem = &problems_[index];
      double seconds;
      database_->addPath(*trials[index].path, seconds);
      for (auto& [radius, thunder] : thunders_) thunder.add_path(*trials[index].path);
    }
  }

  Benchmark& benchmark_;
  const std::vector<Problem>& problems_;
  std::size_t validation_count_;
  Solver scratch_;
  std::shared_ptr<ompl::tools::LightningDB> database_;
  LightningRecall lightning_;
  std::map<double, ThunderRecall> thunders_;
  int candidate_count_ = 0;
  double radius_ = 0;
};

void train_planner(const std::string& urdf, const std::string& directory) {
  Benchmark benchmark(0, 0);
  const std::vector<Problem> problems = benchmark.read_problems();
  std::vector<ob::ProblemDefinitionPtr> definitions;
  for (const Problem& problem : problems) definitions.push_back(benchmark.create_training_definition(problem));
  metaplan::CompileOptions options;
  options.resolution = resolution;
  options.output = directory;
  options.quiet = true;
  metaplan::compile_ompl_planner(urdf, definitions, options);
}

void time_planners(int argument_count, char** arguments) {
  Benchmark benchmark(std::stod(arguments[4]), std::stod(arguments[5]));
  const std::vector<Problem> training = benchmark.read_problems(), test = benchmark.read_problems();
  const Solver trained = create_solver(std::make_shared<metaplan::OmplPlanner>(benchmark.space, arguments[2]));
  const Solver untrained = create_solver(std::make_shared<metaplan::OmplPlanner>(benchmark.space, arguments[3]));
  std::vector<double> radii;
  for (int index = 7; index < argument_count; ++index) radii.push_back(std::stod(arguments[index]));
  const double start_time = read_thread_seconds();
  Peers peers(benchmark, training, std::stoul(arguments[6]), radii);
  std::cout << "# the peers trained in " << std::lround(read_thread_seconds() - start_time) << " s" << std::endl;
  benchmark.run_solver(trained);  // on a training problem, since the first solve prepares the model

  const auto print_trial = [&](const char* name, const Trial& trial) {
    benchmark.is_padded = false;
    std::cout << name << " " << trial.first_seconds << " " << trial.seconds << " " << trial.check_count << " "
              << (trial.path ? trial.path->length() : infinity) << " " << (trial.path && !trial.path->check()) << "\n";
    benchmark.is_padded = true;
  };
  benchmark.is_padded = true;
  for (const Problem& problem : test) {
    benchmark.problem = &problem;
    const Trial scratch = peers.run_rrt_connect();
    print_trial("metaplan", benchmark.run_solver(trained));
    print_trial("untrained", benchmark.run_solver(untrained));
    print_trial("RRTConnect", scratch);
    print_trial("Lightning", peers.run_lightning(scratch));
    print_trial("Thunder", peers.run_thunder(scratch));
  }
}

int main(int argument_count, char** arguments) {
  ompl::msg::setLogLevel(ompl::msg::LOG_NONE);
  ompl::RNG::setSeed(1);
  if (arguments[1] == std::string("compile")) train_planner(arguments[2], arguments[3]);
  else time_planners(argument_count, arguments);
}
