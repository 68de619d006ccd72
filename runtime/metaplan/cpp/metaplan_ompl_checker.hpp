// The checks of one solve. The planner's steps are the states that PathGeometric::check would test, so none is tested twice.
//
// The planner's configurations do not wrap, and OMPL's states do. Each one that may be on a path is tied to the exact
// values of its state, so that rounding cannot make the two differ.
#pragma once

#include <ompl/base/DiscreteMotionValidator.h>
#include <ompl/geometric/PathGeometric.h>

#include <map>
#include <typeinfo>

#include "metaplan_ompl_space.hpp"

namespace metaplan {

class OmplChecker {
 public:
  OmplChecker(ompl::base::SpaceInformationPtr space_information, OmplJointSpace joints)
      : space_information_(std::move(space_information)), joints_(std::move(joints)) {
    const ompl::base::MotionValidator& validator = *space_information_->getMotionValidator();
    is_discrete_ = typeid(validator) == typeid(ompl::base::DiscreteMotionValidator);
  }

  bool has_custom_validator() const { return !is_discrete_; }

  // Returns the configuration of a valid `start`.
  Configuration add_start(const ompl::base::State* start) {
    const Configuration values = joints_.read_state(start);
    points_.try_emplace(values, Point{values, true});
    return values;
  }

  // Returns the configurations of a valid `goal`, for each way to turn to it from `start`.
  std::vector<Configuration> add_goal(const ompl::base::State* goal, const Configuration& start) {
    const Configuration values = joints_.read_state(goal);
    const std::vector<Configuration> configurations = joints_.list_goal_turns(values, start);
    for (const Configuration& configuration : configurations) points_.try_emplace(configuration, Point{values, true});
    return configurations;
  }

  bool is_valid(const Configuration& configuration) {
    const auto entry = points_.find(configuration);
    return entry == points_.end() ? check_values(joints_.wrap_configuration(configuration)) : check_point(entry->second);
  }

  // Returns the configurations to check on a path, with its ends. A custom validator makes its own checks, so it gets
  // only a few, which find most collisions before it is called.
  std::vector<Configuration> list_steps(const std::vector<Configuration>& waypoints) {
    std::vector<Configuration> steps{waypoints.front()};
    std::size_t count = 0;
    const auto add_step = [&](const Configuration& step, const Configuration& values) {
      points_.try_emplace(step, Point{values, false});
      if (is_discrete_ || ++count % custom_validator_stride == 0) steps.push_back(step);
      return true;
    };
    for (std::size_t index = 1; index < waypoints.size(); ++index) visit_steps(waypoints[index - 1], waypoints[index], add_step);
    if (count % custom_validator_stride != 0) steps.push_back(waypoints.back());
    return steps;
  }

  // Returns the index of the first segment on which create_path(waypoints)->check() would fail.
  std::optional<std::size_t> find_invalid_segment(const std::vector<Configuration>& waypoints) {
    for (std::size_t index = 0; index + 1 < waypoints.size(); ++index) {
      const Configuration &tail = waypoints[index], &head = waypoints[index + 1];
      if (!(is_discrete_ ? check_steps(tail, head) : call_validator(tail, head))) return index;
    }
    return std::nullopt;
  }

  std::shared_ptr<ompl::geometric::PathGeometric> create_path(const std::vector<Configuration>& waypoints) {
    const auto path = std::make_shared<ompl::geometric::PathGeometric>(space_information_, create_state(waypoints[0]).get());
    for (std::size_t index = 1; index < waypoints.size(); ++index) {
      const std::vector<Configuration> parts = split_motion(waypoints[index - 1], waypoints[index]);
      for (std::size_t part = 1; part < parts.size(); ++part) path->append(create_state(parts[part]).get());
    }
    return path;
  }

 private:
  static constexpr unsigned custom_validator_stride = 8;
  static constexpr double max_turn = 3;  // of a continuous joint in one motion; OMPL would go the other way beyond pi

  struct Point {
    Configuration values;  // of the state, in the planner's order
    bool is_known_valid;
  };

  bool check_values(const Configuration& values) const { return space_information_->isValid(joints_.create_state(values).get()); }
  bool check_point(Point& point) const { return point.is_known_valid = point.is_known_valid || check_values(point.values); }

  // DiscreteMotionValidator's test, which skips the states that are known to be valid.
  bool check_steps(const Configuration& tail, const Configuration& head) {
    return visit_steps(tail, head, [&](const Configuration& step, const Configuration& values) {
      const auto entry = points_.find(step);
      return entry != points_.end() && entry->second.values == values ? check_point(entry->second) : check_values(values);
    });
  }

  bool call_validator(const Configuration& tail, const Configuration& head) {
    const auto [entry, is_new] = motions_.try_emplace({tail, head}, true);
    const std::vector<Configuration> parts = split_motion(tail, head);
    for (std::size_t index = 1; is_new && entry->second && index < parts.size(); ++index)
      entry->second = space_information_->checkMotion(create_state(parts[index - 1]).get(), create_state(parts[index]).get());
    return entry->second;
  }

  const Configuration& get_values(const Configuration& waypoint) {
    auto entry = points_.find(waypoint);
    if (entry == points_.end()) entry = points_.emplace(waypoint, Point{joints_.wrap_configuration(waypoint), false}).first;
    return entry->second.values;
  }

  OmplJointSpace::State create_state(const Configuration& waypoint) { return joints_.create_state(get_values(waypoint)); }

  // Returns `tail`, `head`, and enough waypoints between them that no continuous joint exceeds max_turn.
  std::vector<Configuration> split_motion(const Configuration& tail, const Configuration& head) const {
    double count = 1;
    for (std::size_t joint = 0; joint < tail.size(); ++joint)
      if (joints_.is_continuous(joint)) count = std::max(count, std::ceil(std::abs(head[joint] - tail[joint]) / max_turn));
    std::vector<Configuration> waypoints{tail};
    for (int index = 1; index < count; ++index) waypoints.push_back(OmplJointSpace::interpolate(tail, head, index / count));
    waypoints.push_back(head);
    return waypoints;
  }

  // Calls `visit(configuration, values)` for each state that DiscreteMotionValidator tests, in order and up to `head`.
  // It returns false as soon as that does.
  template <class Visitor>
  bool visit_steps(const Configuration& tail, const Configuration& head, const Visitor& visit) {
    const ompl::base::StateSpacePtr& space = space_information_->getStateSpace();
    const std::vector<Configuration> waypoints = split_motion(tail, head);
    OmplJointSpace::State state(space);
    for (std::size_t index = 1; index < waypoints.size(); ++index) {
      const OmplJointSpace::State first = create_state(waypoints[index - 1]), last = create_state(waypoints[index]);
      const Configuration middle = OmplJointSpace::interpolate(waypoints[index - 1], waypoints[index], 0.5);
      const unsigned count = space->validSegmentCount(first.get(), last.get());
      for (unsigned step = 1; step < count; ++step) {
        space->interpolate(first.get(), last.get(), static_cast<double>(step) / count, state.get());
        const Configuration values = joints_.read_state(state.get());
        if (!visit(joints_.unwrap_configuration(values, middle), values)) return false;
      }
      if (!visit(waypoints[index], get_values(waypoints[index]))) return false;
    }
    return true;
  }

  ompl::base::SpaceInformationPtr space_information_;
  OmplJointSpace joints_;
  bool is_discrete_;
  std::map<Configuration, Point> points_;
  std::map<std::pair<Configuration, Configuration>, bool> motions_;  // a custom validator's results
};

}  // namespace metaplan
