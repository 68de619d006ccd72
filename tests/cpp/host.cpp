// host MODE POLICY WORLDS: runs a policy on four threads, and prints each episode's solves and plan.
// WORLDS has one line of costs per world. MODE selects what initializes Python: the "library" on the main thread, the
// library on another "thread", or the "host".
// MODE "packing" checks the keywords of a packing, and needs no WORLDS.
#include <pybind11/embed.h>

#include <fstream>
#include <iostream>
#include <metaplan.hpp>
#include <sstream>
#include <thread>
#include <unordered_map>

#include "testing.hpp"

using World = std::unordered_map<std::string, double>;

template <class Cost, class = void>
struct can_tell : std::false_type {};
template <class Cost>
struct can_tell<Cost, std::void_t<decltype(std::declval<metaplan::Episode>().tell("", Cost{}))>> : std::true_type {};
static_assert(can_tell<double>() && !can_tell<bool>() && !can_tell<int>());

std::vector<World> read_worlds(const char* path, const metaplan::Policy& policy) {
  std::vector<World> worlds;
  std::ifstream file(path);
  const auto names = policy.subproblems();
  for (std::string line, cell; std::getline(file, line);) {
    std::istringstream cells(line);
    World& world = worlds.emplace_back();
    for (const std::string& name : names) cells >> cell, world[name] = std::stod(cell);
  }
  return worlds;
}

std::string run_episode(const metaplan::Policy& policy, const World& world) {
  std::string line;
  const auto plan = policy.start().run([&](const std::string& name) {
    assert_true(!PyGILState_Check(), "the solver runs without the GIL");
    line += name + " ";
    return world.at(name);
  });
  line += "|";
  for (const std::string& name : plan ? plan->subproblems : std::vector<std::string>()) line += " " + name;
  return line;
}

void check_episode_methods(const metaplan::Policy& policy) {
  assert_true(throws_error<metaplan::ArtifactError>([] { metaplan::Policy::load("no such file"); }), "a missing file");
  metaplan::Start options;
  options.start = "dock";
  options.goal = {"bay"};
  options.deadline = std::chrono::steady_clock::now() + std::chrono::hours(1);
  metaplan::Episode episode = policy.start(options);
  assert_true(throws_error<metaplan::UsageError>([&] { episode.tell("no such name", 1.0); }), "an unknown name");
  assert_true(throws_error<metaplan::UsageError>([&] { episode.tell("\xff", 1.0); }), "a name that is not UTF-8");
  metaplan::Offer offer;
  offer.name = "lane";
  offer.ends = {"dock", "bay"};
  episode.offer(offer);
  assert_true(episode.ask() == "lane" && episode.budget() == metaplan::infeasible && !episode.reason(), "an offer");
  episode.fail("lane", 2.0);
  assert_true(episode.reason() == "unavailable" && !episode.plan(), "a failure");
  episode.forget("lane");
  episode.switch_to(policy);
  episode.tell("lane", 1.5, 3.0, options.deadline);
  assert_true(episode.plan()->cost == 1.5 && episode.effort() == 5 && std::abs(episode.time_left() - 3600) < 600, "a plan");
  assert_true(episode.advance() == "lane", "advancing");
}

// `policy` is for a packing, and has no sub-problems.
void check_packing(const metaplan::Policy& policy) {
  metaplan::Start options;
  options.capacities = {{"van", 3}};
  options.penalties = {{"anna", 9.0}, {"bo", 7.0}};
  options.required = std::vector<std::string>{"bo"};
  options.max_gap = 0.1;
  metaplan::Episode episode = policy.start(options);
  for (const char* customer : {"anna", "bo"}) {
    metaplan::Offer offer;
    offer.name = customer;
    offer.cost = 2;
    offer.uses = {customer, "van"};
    offer.amounts = {{"van", 2}};
    offer.lower_bound = 1;
    offer.resumable = true;
    episode.offer(offer);
  }
  assert_true(episode.lower_bound() == 10 && episode.ask() == "bo", "a lower bound with a penalty");
  assert_true(throws_error<metaplan::UsageError>([&] { episode.tell("bo", 0.5); }), "a cost below its bound");
  episode.pause("bo", 1.0, 1.5);
  assert_true(!episode.ask() && episode.gap() == 0.05 && episode.plan()->cost == 10.5, "a stop within max_gap");
}

void run_episodes(const metaplan::Policy& policy, const std::vector<World>& worlds) {
  std::vector<std::string> lines(worlds.size());
  std::vector<std::thread> threads;
  for (std::size_t first = 0; first < 4; ++first)
    threads.emplace_back([&, first] {
      for (std::size_t row = first; row < worlds.size(); row += 4) lines[row] = run_episode(policy, worlds[row]);
    });
  for (std::thread& thread : threads) thread.join();
  check_episode_methods(policy);
  for (const std::string& line : lines) std::cout << line << "\n";
}

void run_host(char** arguments) {
  const std::string mode = arguments[1];
  std::optional<metaplan::Policy> policy;  // it outlives the host's interpreter
  std::optional<pybind11::scoped_interpreter> python;
  if (mode == "host") {
    python.emplace();
    pybind11::module_::import("site").attr("addsitedir")(std::getenv("SITE_PACKAGES"));
  }
  const auto load = [&] { policy = metaplan::Policy::load(arguments[2]); };
  mode == "thread" ? std::thread(load).join() : load();
  if (mode == "packing") return check_packing(*policy);
  const std::vector<World> worlds = read_worlds(arguments[3], *policy);
  run_episode(*policy, worlds[0]);  // with the GIL held, in mode "host"
  std::optional<pybind11::gil_scoped_release> release;
  if (python) release.emplace();
  run_episodes(*policy, worlds);
}
