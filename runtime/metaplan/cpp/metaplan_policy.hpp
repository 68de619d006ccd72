// Policy and Episode. A Policy can be shared, and an Episode belongs to one thread at a time.
#pragma once

#include <limits>
#include <map>
#include <type_traits>
#include <vector>

#include "metaplan_python.hpp"

namespace metaplan {

inline constexpr double infeasible = std::numeric_limits<double>::infinity();

struct Plan {
  std::vector<std::string> subproblems;
  double cost;
};

// The keyword arguments of Policy.start. Empty fields are omitted.
struct Start {
  std::optional<std::string> start;
  std::vector<std::string> goal;
  std::vector<double> context;
  std::map<std::string, double> estimates, chances;
  std::optional<std::chrono::steady_clock::time_point> deadline;
  std::optional<double> margin, seconds_per_effort, explore;
  std::optional<std::string> log;
  std::map<std::string, int> capacities;
  std::optional<std::vector<std::string>> required;  // an empty list requires no item
  std::map<std::string, double> penalties;
  std::optional<double> max_gap;
};

// The arguments of Episode.offer.
struct Offer {
  std::string name;
  double cost = 0;
  std::optional<std::pair<std::string, std::string>> ends;
  std::vector<std::string> needs;  // `requires`, which is a reserved word in C++20
  std::vector<std::string> uses;
  std::vector<std::vector<std::string>> plans;
  std::map<std::string, double> features;
  std::optional<double> chance, effort;
  bool probe = false;
  std::optional<double> lower_bound;
  bool resumable = false;
  std::map<std::string, int> amounts;  // the units of an item, which need not also be in `uses`
};

namespace detail METAPLAN_HIDDEN {

// Returns the units of each item of `offer`: its entry in `amounts`, or else its count in `uses`.
inline std::map<std::string, int> count_uses(const Offer& offer) {
  std::map<std::string, int> amounts = offer.amounts;
  for (const std::string& item : offer.uses)
    if (!offer.amounts.count(item)) ++amounts[item];
  return amounts;
}

}  // namespace detail

class Policy;

class Episode {
 public:
  Episode(Episode&&) = default;
  Episode& operator=(Episode&&) = default;

  // The sub-problem to solve next, or std::nullopt when the episode has ended.
  std::optional<std::string> ask() { return call_method<std::optional<std::string>>("ask"); }
  std::vector<std::string> ask_many(int k) { return call_method<std::vector<std::string>>("ask_many", k); }

  void tell(const std::string& name, double cost, std::optional<double> effort = {},
            std::optional<std::chrono::steady_clock::time_point> valid_until = {}) {
    if (!effort && !valid_until) return call_method<void>("tell", name, cost);
    detail::call_with_gil([&] {
      pybind11::dict keywords;
      detail::set_keyword(keywords, "effort", effort);
      if (valid_until) keywords["valid_until"] = detail::to_monotonic_time(*valid_until);
      get_handle().attr("tell")(name, cost, **keywords);
    });
  }

  // Rejects bool and integer costs: false or 0, meant as "infeasible", would convert to a feasible cost of 0.
  template <class Integer, class... Rest, class = std::enable_if_t<std::is_integral_v<Integer>>>
  void tell(const std::string&, Integer, Rest...) = delete;

  void fail(const std::string& name, std::optional<double> effort = {}) {
    detail::call_with_gil([&] { get_handle().attr("fail")(name, pybind11::arg("effort") = effort); });
  }

  void forget(const std::string& name) { call_method<void>("forget", name); }
  void pause(const std::string& name, double effort, std::optional<double> cost = {}) { call_method<void>("pause", name, effort, cost); }
  double budget() { return get_property<double>("budget"); }
  std::optional<std::string> advance() { return call_method<std::optional<std::string>>("advance"); }
  void query(const std::string& start, const std::vector<std::string>& goal) { call_method<void>("query", start, goal); }
  inline void switch_to(const Policy& policy);

  void offer(const Offer& offer) { this->offer(&offer, 1); }
  void offer(const std::vector<Offer>& offers) { offer(offers.data(), offers.size()); }

  std::optional<Plan> plan() {
    return detail::call_with_gil([&]() -> std::optional<Plan> {
      const pybind11::object plan = get_handle().attr("plan")();
      if (plan.is_none()) return {};
      return Plan{plan.attr("subproblems").cast<std::vector<std::string>>(), plan.attr("cost").cast<double>()};
    });
  }

  std::optional<std::string> reason() { return get_property<std::optional<std::string>>("reason"); }
  double effort() { return get_property<double>("effort"); }
  double lower_bound() { return get_property<double>("lower_bound"); }
  double gap() { return get_property<double>("gap"); }
  double time_left() { return get_property<double>("time_left"); }

  // Runs the episode to completion. `solve(name)` returns a cost or `infeasible`, and runs without the GIL.
  template <class Solver>
  std::optional<Plan> run(Solver&& solve) {
    detail::start_python();
    detail::GilRelease release;
    while (const auto name = ask()) tell(*name, solve(*name));
    return plan();
  }

 private:
  friend class Policy;
  explicit Episode(detail::Reference episode) : episode_(std::move(episode)) {}

  pybind11::handle get_handle() const { return detail::get_handle(episode_, "episode"); }

  template <class Result, class... Arguments>
  Result call_method(const char* method, const Arguments&... arguments) {
    return detail::call_with_gil([&] { return get_handle().attr(detail::intern_string(method))(arguments...).template cast<Result>(); });
  }

  template <class Result>
  Result get_property(const char* property) {
    return detail::call_with_gil([&] { return get_handle().attr(property).template cast<Result>(); });
  }

  void offer(const Offer* offers, std::size_t count) {
    detail::call_with_gil([&] {
      const pybind11::object method = get_handle().attr("offer");
      for (const Offer* entry = offers; entry != offers + count; ++entry) {
        pybind11::dict keywords;
        detail::set_keyword(keywords, "ends", entry->ends);
        detail::set_keyword(keywords, "requires", entry->needs);
        if (entry->amounts.empty()) detail::set_keyword(keywords, "uses", entry->uses);
        else detail::set_keyword(keywords, "uses", detail::count_uses(*entry));
        detail::set_keyword(keywords, "plans", entry->plans);
        detail::set_keyword(keywords, "features", entry->features);
        detail::set_keyword(keywords, "chance", entry->chance);
        detail::set_keyword(keywords, "effort", entry->effort);
        detail::set_keyword(keywords, "lower_bound", entry->lower_bound);
        if (entry->resumable) keywords["resumable"] = true;
        if (entry->probe) keywords["probe"] = true;
        method(entry->name, entry->cost, **keywords);
      }
    });
  }

  detail::Reference episode_;
};

class Policy {
 public:
  // Loads the policy file `path` or, if `path` is a directory, its best policy for `epsilon`.
  static Policy load(const std::string& path, std::optional<double> epsilon = {}) {
    return Policy(detail::load_artifact(path, epsilon, "Policy"));
  }

  Episode start(const Start& options = {}) const {
    return detail::call_with_gil([&] {
      pybind11::dict keywords;
      detail::set_keyword(keywords, "start", options.start);
      detail::set_keyword(keywords, "goal", options.goal);
      detail::set_keyword(keywords, "context", options.context);
      detail::set_keyword(keywords, "estimates", options.estimates);
      detail::set_keyword(keywords, "chances", options.chances);
      detail::set_keyword(keywords, "margin", options.margin);
      detail::set_keyword(keywords, "seconds_per_effort", options.seconds_per_effort);
      detail::set_keyword(keywords, "explore", options.explore);
      detail::set_keyword(keywords, "log", options.log);
      detail::set_keyword(keywords, "capacities", options.capacities);
      detail::set_keyword(keywords, "required", options.required);
      detail::set_keyword(keywords, "penalties", options.penalties);
      detail::set_keyword(keywords, "max_gap", options.max_gap);
      if (options.deadline) keywords["deadline"] = detail::to_monotonic_time(*options.deadline);
      return Episode(detail::make_reference(get_handle().attr("start")(**keywords)));
    });
  }

  double epsilon() const { return get_property<double>("epsilon"); }
  std::vector<std::string> subproblems() const { return get_property<std::vector<std::string>>("subproblems"); }

  // For a path, the two nodes of each sub-problem that is an arc.
  using Arcs = std::map<std::string, std::pair<std::string, std::string>>;
  Arcs arcs() const { return get_property<Arcs>("arcs"); }

  // For a path, whether an arc can be traversed only from its first node to its second.
  bool is_directed() const {
    return detail::call_with_gil([&] {
      return pybind11::getattr(get_handle().attr("structure").attr("master"), "directed", pybind11::bool_(false)).cast<bool>();
    });
  }

  // The cost assumed for each of subproblems() if it is feasible, unless Start::estimates overrides it.
  std::vector<double> default_costs() const {
    return detail::call_with_gil([&] { return pybind11::list(get_handle().attr("priors").attr("mean_cost")).cast<std::vector<double>>(); });
  }

 private:
  friend class Episode;
  explicit Policy(detail::Reference policy) : policy_(std::move(policy)) {}

  pybind11::handle get_handle() const { return detail::get_handle(policy_, "policy"); }

  template <class Result>
  Result get_property(const char* property) const {
    return detail::call_with_gil([&] { return get_handle().attr(property).template cast<Result>(); });
  }

  detail::Reference policy_;
};

inline void Episode::switch_to(const Policy& policy) { call_method<void>("switch", policy.get_handle()); }

}  // namespace metaplan
