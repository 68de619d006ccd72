// Draws each valid state of an OMPL goal once, without blocking.
//
// PlannerInputStates::nextGoal cannot do that: it returns nullptr for an invalid sample or, given a termination
// condition, waits even if the goal has no more samples.
#pragma once

#include <ompl/base/ScopedState.h>
#include <ompl/base/goals/GoalLazySamples.h>

#include <functional>
#include <vector>

namespace metaplan {

class GoalSampler {
 public:
  explicit GoalSampler(const ompl::base::GoalSampleableRegion& goal) : goal_(goal) {}

  // Returns at most max_count valid states. The attempts are bounded, as a region may have no valid state.
  std::vector<ompl::base::ScopedState<>> sample_states(std::size_t max_count, const std::function<bool()>& should_stop) {
    const auto& space = goal_.getSpaceInformation();
    const auto* listed = dynamic_cast<const ompl::base::GoalStates*>(&goal_);
    std::vector<ompl::base::ScopedState<>> states;
    const std::size_t end_index = sample_index_ + attempts_per_state * max_count;
    for (; states.size() < max_count && sample_index_ < end_index && has_sample() && !should_stop(); ++sample_index_) {
      ompl::base::ScopedState<> state(space);
      // GoalStates::sampleGoal cycles from its previous index, so it can skip states of a list that grows.
      if (listed) state = listed->getState(sample_index_);
      else goal_.sampleGoal(state.get());
      if (space->satisfiesBounds(state.get()) && space->isValid(state.get())) states.push_back(state);
    }
    return states;
  }

  bool has_sample() const { return sample_index_ < goal_.maxSampleCount() && goal_.canSample(); }

  // Whether no more samples can arrive. The producer is read first, as it may add a last sample and then stop.
  bool is_exhausted() const {
    const auto* lazy = dynamic_cast<const ompl::base::GoalLazySamples*>(&goal_);
    const bool is_producing = lazy ? lazy->isSampling() : !goal_.canSample() && goal_.couldSample();
    return !is_producing && !has_sample();
  }

 private:
  static constexpr std::size_t attempts_per_state = 8;
  const ompl::base::GoalSampleableRegion& goal_;
  std::size_t sample_index_ = 0;
};

}  // namespace metaplan
