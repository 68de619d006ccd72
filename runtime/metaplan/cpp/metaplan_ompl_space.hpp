// Maps an OMPL state space to a planner's joints. It uses only StateSpace's interface, so that MoveIt's space works too.
#pragma once

#include <ompl/base/ScopedState.h>
#include <ompl/base/SpaceInformation.h>
#include <ompl/base/spaces/RealVectorStateSpace.h>
#include <ompl/base/spaces/WrapperStateSpace.h>
#include <ompl/util/Exception.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "metaplan_motion.hpp"

namespace metaplan {

class OmplJointSpace {
 public:
  using State = ompl::base::ScopedState<>;
  static constexpr double full_turn = 6.283185307179586;

  // `joint_names` are the planner's, and `value_names` those of the space's values, or empty to read them from the space.
  // It throws ompl::Exception unless each value is a joint that is bounded or wraps, and is interpolated linearly.
  OmplJointSpace(const ompl::base::SpaceInformationPtr& space_information, const std::vector<std::string>& joint_names,
                 const std::vector<std::string>& value_names)
      : space_(space_information->getStateSpace()) {
    require(!dynamic_cast<const ompl::base::WrapperStateSpace*>(space_.get()), "is constrained, or wraps another");
    if (!space_information->isSetup()) space_information->setup();
    const std::size_t value_count = space_->getValueLocations().size();
    require(value_count == joint_names.size() && value_count == space_->getDimension(),
            "has " + std::to_string(space_->getDimension()) + " dimensions and " + std::to_string(value_count) +
                " values, and the planner has " + std::to_string(joint_names.size()) + " joints: " + join_names(joint_names));
    match_joints(joint_names, value_names);
    measure_bounds(joint_names);
    measure_motions();
  }

  const Bounds& get_bounds() const { return bounds_; }
  bool is_continuous(std::size_t joint) const { return std::isinf(bounds_[joint].first); }

  // The mean Euclidean distance between the states that OMPL checks on a long motion.
  double get_resolution() const { return resolution_; }

  Configuration read_state(const ompl::base::State* state) const {
    Configuration values, configuration(indices_.size());
    space_->copyToReals(values, state);
    for (std::size_t joint = 0; joint < indices_.size(); ++joint) configuration[joint] = values[indices_[joint]];
    return configuration;
  }

  // The state is a new one because MoveIt caches validity in a state, and copyFromReals does not clear that.
  State create_state(const Configuration& configuration) const {
    Configuration values(indices_.size());
    for (std::size_t joint = 0; joint < indices_.size(); ++joint) values[indices_[joint]] = configuration[joint];
    State state(space_);
    space_->copyFromReals(state.get(), values);
    return state;
  }

  // Returns `configuration` within the bounds: clamped or, for a continuous joint, wrapped.
  Configuration wrap_configuration(const Configuration& configuration) const {
    State state = create_state(configuration);
    state.enforceBounds();
    return read_state(state.get());
  }

  // Returns `configuration` with each continuous joint within half a turn of `reference`.
  Configuration unwrap_configuration(Configuration configuration, const Configuration& reference) const {
    for (std::size_t joint = 0; joint < configuration.size(); ++joint)
      if (is_continuous(joint)) configuration[joint] += full_turn * std::round((reference[joint] - configuration[joint]) / full_turn);
    return configuration;
  }

  // Returns `goal` for each way in which the continuous joints can turn to it from `start`, the shortest first.
  std::vector<Configuration> list_goal_turns(const Configuration& goal, const Configuration& start) const {
    std::vector<Configuration> goals{unwrap_configuration(goal, start)};
    for (std::size_t joint = 0; joint < goal.size(); ++joint) {
      if (!is_continuous(joint) || goals.size() >= max_goal_turns) continue;
      for (std::size_t index = 0, count = goals.size(); index < count; ++index) {
        Configuration other = goals[index];
        other[joint] -= std::copysign(full_turn, other[joint] - start[joint]);
        goals.push_back(std::move(other));
      }
    }
    return goals;
  }

  static Configuration interpolate(Configuration tail, const Configuration& head, double fraction) {
    for (std::size_t joint = 0; joint < tail.size(); ++joint) tail[joint] += fraction * (head[joint] - tail[joint]);
    return tail;
  }

  static double compute_distance(const Configuration& first, const Configuration& second) {
    double total = 0;
    for (std::size_t joint = 0; joint < first.size(); ++joint) total += (first[joint] - second[joint]) * (first[joint] - second[joint]);
    return std::sqrt(total);
  }

 private:
  static constexpr std::size_t max_goal_turns = 64;
  static constexpr int probe_count = 16;
  static constexpr double max_position = 1e6;  // the runtime's limit
  static constexpr double tolerance = 1e-6;

  void require(bool condition, const std::string& cause) const {
    if (!condition) throw ompl::Exception("metaplan", "cannot plan in the state space " + space_->getName() + ", which " + cause);
  }

  static std::string join_names(const std::vector<std::string>& names) {
    std::string text;
    for (const std::string& name : names) text += (text.empty() ? "" : ", ") + name;
    return text;
  }

  static void append_value_names(const ompl::base::StateSpace& space, std::vector<std::string>& names) {
    if (const auto* compound = dynamic_cast<const ompl::base::CompoundStateSpace*>(&space)) {
      for (const auto& subspace : compound->getSubspaces()) append_value_names(*subspace, names);
      return;
    }
    const auto* vector = dynamic_cast<const ompl::base::RealVectorStateSpace*>(&space);
    for (unsigned index = 0; index < space.getDimension(); ++index) {
      const std::string name = vector ? vector->getDimensionName(index) : "";
      names.push_back(name.empty() && space.getDimension() == 1 ? space.getName() : name);
    }
  }

  // The values are in the planner's order only if no `names` are given, and the space has none of `joint_names`.
  void match_joints(const std::vector<std::string>& joint_names, std::vector<std::string> names) {
    if (names.empty()) {
      append_value_names(*space_, names);
      if (std::find_first_of(names.begin(), names.end(), joint_names.begin(), joint_names.end()) == names.end()) names = joint_names;
    }
    require(std::is_permutation(names.begin(), names.end(), joint_names.begin(), joint_names.end()),
            "has the joints " + join_names(names) + ", and the planner has " + join_names(joint_names));
    for (const std::string& name : joint_names) indices_.push_back(std::find(names.begin(), names.end(), name) - names.begin());
  }

  void measure_bounds(const std::vector<std::string>& joint_names) {
    const auto wrap_value = [&](double value) { return wrap_configuration(Configuration(indices_.size(), value)); };
    const Configuration lower = wrap_value(-2 * max_position), upper = wrap_value(2 * max_position);
    const Configuration next = wrap_value(2 * max_position + 1), turned = wrap_value(2 * max_position + full_turn);
    constexpr double infinity = std::numeric_limits<double>::infinity();
    for (std::size_t joint = 0; joint < indices_.size(); ++joint) {
      const bool is_clamped = next[joint] == upper[joint] && std::max(-lower[joint], upper[joint]) <= max_position;
      const bool is_wrapped = next[joint] != upper[joint] && std::abs(turned[joint] - upper[joint]) < tolerance;
      require(is_clamped || is_wrapped, "neither bounds " + joint_names[joint] + " within 1e6 nor wraps it at 2 pi");
      bounds_.emplace_back(is_clamped ? lower[joint] : -infinity, is_clamped ? upper[joint] : infinity);
    }
  }

  // The probes are fixed, so that the same space always has the same resolution. The space's sampler may be constrained.
  void measure_motions() {
    std::minstd_rand random;
    const auto draw_configuration = [&] {
      Configuration configuration;
      for (const auto& [low, high] : bounds_) {
        const double fraction = static_cast<double>(random()) / random.max();
        configuration.push_back(std::isinf(low) ? full_turn * (fraction - 0.5) : low + fraction * (high - low));
      }
      return wrap_configuration(configuration);
    };
    double length = 0, step_count = 0;
    for (int probe = 0; probe < probe_count; ++probe) {
      const Configuration tail = draw_configuration(), head = draw_configuration(), unwrapped = unwrap_configuration(head, tail);
      const State tail_state = create_state(tail), head_state = create_state(head);
      State state(space_);
      const double fraction = (probe + 0.5) / probe_count;
      space_->interpolate(tail_state.get(), head_state.get(), fraction, state.get());
      const Configuration expected = interpolate(tail, unwrapped, fraction);
      require(compute_distance(unwrap_configuration(read_state(state.get()), expected), expected) < tolerance,
              "does not interpolate its values linearly");
      length += compute_distance(tail, unwrapped);
      step_count += std::max(1u, space_->validSegmentCount(tail_state.get(), head_state.get()));
    }
    resolution_ = length / step_count;
  }

  ompl::base::StateSpacePtr space_;
  std::vector<std::size_t> indices_;  // of each joint among the space's values
  Bounds bounds_;
  double resolution_ = 0;
};

}  // namespace metaplan
