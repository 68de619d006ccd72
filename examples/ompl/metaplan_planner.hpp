// An OMPL planner that searches a stored roadmap, and checks what a metaplan policy asks for.
//
// Vertex i of the roadmap is the policy's node "n<i>", as in the GraphML that PlannerData writes.
#pragma once

#include <ompl/base/Planner.h>
#include <ompl/base/PlannerDataStorage.h>
#include <ompl/geometric/PathGeometric.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <metaplan.hpp>
#include <metaplan_ompl_goals.hpp>
#include <set>
#include <thread>
#include <unordered_map>

class MetaplanPlanner : public ompl::base::Planner {
  using GoalSampler = metaplan::GoalSampler;
  using State = ompl::base::State;
  using Status = ompl::base::PlannerStatus;
  using Termination = ompl::base::PlannerTerminationCondition;

 public:
  // The roadmap is a file that PlannerDataStorage wrote.
  MetaplanPlanner(const ompl::base::SpaceInformationPtr& space, const std::string& roadmap, metaplan::Policy policy)
      : Planner(space, "metaplan"), roadmap_(space), policy_(std::move(policy)), is_directed_(policy_.is_directed()) {
    specs_.recognizedGoal = ompl::base::GOAL_SAMPLEABLE_REGION;
    specs_.directed = true;
    ompl::base::PlannerDataStorage().load(roadmap.c_str(), roadmap_);
    if (!roadmap_.numVertices()) throw ompl::Exception(getName(), "there is no roadmap for this space in " + roadmap);
    std::unordered_map<std::string, const State*> states;
    for (unsigned vertex = 0; vertex < roadmap_.numVertices(); ++vertex) {
      nodes_.push_back({"n" + std::to_string(vertex), roadmap_.getVertex(vertex).getState(), false});
      states[nodes_.back().name] = nodes_.back().state;
    }
    for (const auto& [name, ends] : policy_.arcs()) {
      if (!states.count(ends.first) || !states.count(ends.second))
        throw ompl::Exception(getName(), "the policy's arc " + name + " has a node that " + roadmap + " lacks");
      checks_[name] = {states[ends.first], states[ends.second]};
    }
    if (!is_directed_) require_symmetric_space();
    keywords_.start = "start";
    keywords_.goal = {"goal"};
    keywords_.estimates = compute_cost_overrides();
    for (const std::string& name : policy_.subproblems())
      if (!checks_.count(name) && states.count(name)) checks_[name] = {states[name], nullptr};
    for (Node& node : nodes_) node.is_checked = checks_.count(node.name);
    nodes_are_checked_ = std::all_of(nodes_.begin(), nodes_.end(), [](const Node& node) { return node.is_checked; });
  }

  // How many nodes each start and goal is joined to at first. That doubles in each round that finds no path.
  unsigned initial_neighbour_count = 8;
  // How many goal states each round adds.
  unsigned max_goals_per_round = 8;

  // Each call starts a new episode, so the scene may change between calls.
  Status solve(const Termination& stop) override {
    checkValidity();
    const auto* goal = dynamic_cast<ompl::base::GoalSampleableRegion*>(pdef_->getGoal().get());
    if (!goal) return Status::UNRECOGNIZED_GOAL_TYPE;
    std::deque<Terminal> starts;
    pis_.restart();
    while (const State* state = pis_.nextStart()) starts.push_back(create_terminal(state, true));
    if (starts.empty()) return Status::INVALID_START;

    GoalSampler sampler(*goal);
    metaplan::Episode episode = policy_.start(keywords_);
    MotionSet valid_motions;
    bool has_valid_goal = false;
    do {
      Query query{starts, {}, {}};
      add_goals(query, sampler);
      if (query.goals.empty()) {
        if (!sampler.has_sample() && !sampler.is_exhausted()) std::this_thread::sleep_for(goal_poll_interval);
        continue;
      }
      // This drops the offers of unreachable goals, and keeps the outcomes of the roadmap's checks.
      if (std::exchange(has_valid_goal, true)) episode.query("start", {"goal"});
      if (const auto path = search_roadmap(episode, query, sampler, valid_motions, stop)) {
        pdef_->addSolutionPath(path, false, 0.0, getName());
        return Status::EXACT_SOLUTION;
      }
      if (stop) return Status::TIMEOUT;
    } while (!sampler.is_exhausted() && !stop);
    if (!has_valid_goal) return Status::INVALID_GOAL;
    return sampler.is_exhausted() ? Status::ABORT : Status::TIMEOUT;
  }

 private:
  static constexpr std::chrono::milliseconds goal_poll_interval{1};
  static constexpr std::size_t max_offer_count = 500'000;  // half of an episode's limit on sub-problems
  static constexpr double cost_tolerance = 1e-5;           // relative; GraphML has six significant digits

  struct Node {
    std::string name;
    const State* state;
    bool is_checked;  // whether it is itself a sub-problem
  };

  struct Check {  // a motion or, with no head, a state
    const State* tail;
    const State* head;
  };

  struct Terminal {  // a start or a goal
    ompl::base::ScopedState<> state;
    std::vector<std::pair<double, const Node*>> nearest;
    std::size_t joined_count = 0;  // the length of the sorted prefix of `nearest` that has been offered
  };

  struct Query {
    std::deque<Terminal> starts, goals;  // a deque keeps the addresses of their states
    std::unordered_map<std::string, Check> offered;
  };

  using MotionSet = std::set<std::pair<std::string, const State*>>;  // a sub-problem, and the state that it leaves

  static bool is_close(double first, double second) {
    return std::abs(first - second) <= cost_tolerance * std::max(first, second) + 1e-9;
  }

  // An undirected policy has one cost and one outcome for both directions of an edge. A compound space reports
  // symmetry whatever its subspaces are, so the distances are compared too.
  void require_symmetric_space() const {
    const auto is_symmetric = [&](const auto& entry) {
      const auto [tail, head] = entry.second;
      return is_close(si_->distance(tail, head), si_->distance(head, tail));
    };
    const auto& space = si_->getStateSpace();
    if (space->hasSymmetricInterpolate() && std::all_of(checks_.begin(), checks_.end(), is_symmetric)) return;
    throw ompl::Exception(getName(), "the state space " + space->getName() + " is not symmetric, but the policy is " +
                                         "undirected; compile it with master = { kind = \"path\", directed = true }");
  }

  // OMPL's distance for each arc whose cost in the policy differs, as after an export without computeEdgeWeights.
  std::map<std::string, double> compute_cost_overrides() const {
    std::map<std::string, double> overrides;
    const std::vector<std::string> names = policy_.subproblems();
    const std::vector<double> costs = policy_.default_costs();
    for (std::size_t index = 0; index < names.size(); ++index) {
      const auto arc = checks_.find(names[index]);
      if (arc == checks_.end()) continue;
      const double distance = si_->distance(arc->second.tail, arc->second.head);
      if (!is_close(distance, costs[index])) overrides[names[index]] = distance;
    }
    return overrides;
  }

  Terminal create_terminal(const State* state, bool is_start) const {
    Terminal terminal{{si_->getStateSpace(), state}, {}};
    terminal.nearest.reserve(nodes_.size());
    for (const Node& node : nodes_)
      terminal.nearest.emplace_back(is_start ? si_->distance(state, node.state) : si_->distance(node.state, state), &node);
    return terminal;
  }

  void add_goals(Query& query, GoalSampler& sampler) const {
    for (const auto& state : sampler.sample_states(std::max(max_goals_per_round, 1u), [] { return false; }))
      query.goals.push_back(create_terminal(state.get(), false));
  }

  // Runs rounds until there is a path, `stop` is true, or each terminal has been joined to every node.
  ompl::base::PathPtr search_roadmap(metaplan::Episode& episode, Query& query, GoalSampler& sampler,
                                     MotionSet& valid_motions, const Termination& stop) const {
    for (std::size_t neighbour_count = std::max(initial_neighbour_count, 1u);; neighbour_count *= 2) {
      episode.offer(create_offers(query, std::min(neighbour_count, nodes_.size())));
      for (;;) {
        for (auto name = episode.ask(); name && !stop; name = episode.ask()) {
          const Check check = choose_direction(query, *name);
          const double cost = evaluate_check(check);
          if (cost != metaplan::infeasible) valid_motions.emplace(*name, check.tail);
          episode.tell(*name, cost);
        }
        const auto plan = episode.plan();
        if (!plan) break;
        if (const auto path = validate_plan(episode, query, *plan, valid_motions)) return path;
      }
      if (stop || neighbour_count >= nodes_.size()) return nullptr;
      const std::size_t terminal_count = query.starts.size() + query.goals.size() + max_goals_per_round;
      if (terminal_count * nodes_.size() <= max_offer_count) add_goals(query, sampler);
    }
  }

  // Joins each terminal to its neighbour_count nearest nodes, except those that it is already joined to.
  std::vector<metaplan::Offer> create_offers(Query& query, std::size_t neighbour_count) const {
    std::vector<metaplan::Offer> offers;
    const auto add_offer = [&](const std::string& tail, const std::string& head, Check motion, double length) {
      metaplan::Offer& offer = offers.emplace_back();
      offer.name = "join " + std::to_string(query.offered.size());
      offer.cost = length;
      offer.ends = {tail, head};
      query.offered[offer.name] = motion;
      return &offer;
    };
    const auto join_nodes = [&](Terminal& terminal, bool is_start) {
      const auto first = terminal.nearest.begin() + terminal.joined_count, last = terminal.nearest.begin() + neighbour_count;
      std::partial_sort(first, last, terminal.nearest.end());
      for (auto entry = first; entry != last; ++entry) {
        const auto [length, node] = *entry;
        metaplan::Offer* offer = is_start ? add_offer("start", node->name, {terminal.state.get(), node->state}, length)
                                          : add_offer(node->name, "goal", {node->state, terminal.state.get()}, length);
        if (node->is_checked) offer->needs = {node->name};
      }
      terminal.joined_count = neighbour_count;
    };
    for (Terminal& start : query.starts) {
      const double previous_radius = start.joined_count ? start.nearest[start.joined_count - 1].first : -1;
      join_nodes(start, true);
      // A goal that is as near as those nodes is joined directly.
      for (const Terminal& goal : query.goals) {
        const double length = si_->distance(start.state.get(), goal.state.get());
        const bool is_new = goal.joined_count == 0 || length > previous_radius;
        const bool is_near = length <= start.nearest[neighbour_count - 1].first || neighbour_count == nodes_.size();
        if (is_new && is_near) add_offer("start", "goal", {start.state.get(), goal.state.get()}, length);
      }
    }
    for (Terminal& goal : query.goals) join_nodes(goal, false);
    return offers;
  }

  const Check& find_check(const Query& query, const std::string& name) const {
    const auto entry = checks_.find(name);
    return entry == checks_.end() ? query.offered.at(name) : entry->second;
  }

  // Orients an undirected edge as a path is likely to traverse it, so that validate_plan seldom checks it again.
  Check choose_direction(const Query& query, const std::string& name) const {
    const Check check = find_check(query, name);
    if (is_directed_ || !check.head || !checks_.count(name)) return check;
    const auto compute_progress = [&](const State* state) {
      return compute_min_distance(query.starts, state) - compute_min_distance(query.goals, state);
    };
    return compute_progress(check.tail) <= compute_progress(check.head) ? check : Check{check.head, check.tail};
  }

  double compute_min_distance(const std::deque<Terminal>& terminals, const State* state) const {
    double distance = metaplan::infeasible;
    for (const Terminal& terminal : terminals) distance = std::min(distance, si_->distance(terminal.state.get(), state));
    return distance;
  }

  double evaluate_check(const Check& check) const {
    if (!check.head) return si_->isValid(check.tail) ? 0.0 : metaplan::infeasible;
    // checkMotion assumes that its first state is valid.
    const bool is_free = (nodes_are_checked_ || si_->isValid(check.tail)) && si_->checkMotion(check.tail, check.head);
    return is_free ? si_->distance(check.tail, check.head) : metaplan::infeasible;
  }

  // Returns the plan's path if each motion is valid in the direction travelled, and otherwise tells the episode that
  // one is infeasible. Even in a symmetric space, the motion validator or a tie in interpolation can be asymmetric.
  ompl::base::PathPtr validate_plan(metaplan::Episode& episode, const Query& query, const metaplan::Plan& plan,
                                    MotionSet& valid_motions) const {
    const State* tail = find_check(query, plan.subproblems.front()).tail;
    const auto path = std::make_shared<ompl::geometric::PathGeometric>(si_, tail);
    for (const std::string& name : plan.subproblems) {
      const Check& edge = find_check(query, name);
      const State* head = edge.tail == tail ? edge.head : edge.tail;
      if (!valid_motions.count({name, tail}) && !si_->checkMotion(tail, head)) {
        episode.forget(name);
        episode.tell(name, metaplan::infeasible);
        return nullptr;
      }
      valid_motions.emplace(name, tail);
      path->append(tail = head);
    }
    return path;
  }

  ompl::base::PlannerData roadmap_;
  metaplan::Policy policy_;
  bool is_directed_;
  metaplan::Start keywords_;
  std::vector<Node> nodes_;
  std::unordered_map<std::string, Check> checks_;
  bool nodes_are_checked_;
};
