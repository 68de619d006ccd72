// State spaces of three joints, and motion validators, for ompl.cpp.
#pragma once

#include <ompl/base/DiscreteMotionValidator.h>
#include <ompl/base/spaces/DiscreteStateSpace.h>
#include <ompl/base/spaces/DubinsStateSpace.h>
#include <ompl/base/spaces/RealVectorStateSpace.h>
#include <ompl/base/spaces/SO2StateSpace.h>
#include <ompl/base/spaces/SO3StateSpace.h>
#include <ompl/base/spaces/TimeStateSpace.h>
#include <ompl/base/spaces/constraint/ProjectedStateSpace.h>

namespace ompl_tests {

namespace ob = ompl::base;

inline double* get_values(const ob::State* state) { return state->as<ob::RealVectorStateSpace::StateType>()->values; }

// Like MoveIt's ModelBasedStateSpace: a weighted L1 distance, a continuous first joint, and validity cached in a state.
struct ModelBasedSpace : ob::RealVectorStateSpace {
  struct StateType : RealVectorStateSpace::StateType {
    mutable std::optional<bool> validity;
  };
  ModelBasedSpace() : RealVectorStateSpace(3) { setBounds(-1, 1), bounds_.setLow(0, -M_PI), bounds_.setHigh(0, M_PI); }
  static double wrap_angle(double angle) { return std::remainder(angle, 2 * M_PI); }
  ob::State* allocState() const override {
    auto* state = new StateType;
    return state->values = new double[3], state;
  }
  void freeState(ob::State* state) const override { delete[] get_values(state), delete state->as<StateType>(); }
  void copyState(ob::State* target, const ob::State* source) const override {
    RealVectorStateSpace::copyState(target, source);
    target->as<StateType>()->validity = source->as<StateType>()->validity;
  }
  void enforceBounds(ob::State* state) const override {
    get_values(state)[0] = wrap_angle(get_values(state)[0]);
    RealVectorStateSpace::enforceBounds(state);
  }
  double distance(const ob::State* tail, const ob::State* head) const override {
    const double *first = get_values(tail), *second = get_values(head);
    return std::abs(wrap_angle(second[0] - first[0])) + 2 * std::abs(second[1] - first[1]) + std::abs(second[2] - first[2]);
  }
  void interpolate(const ob::State* tail, const ob::State* head, double fraction, ob::State* state) const override {
    const double angle = get_values(tail)[0] + fraction * wrap_angle(get_values(head)[0] - get_values(tail)[0]);
    RealVectorStateSpace::interpolate(tail, head, fraction, state);
    get_values(state)[0] = wrap_angle(angle);
    state->as<StateType>()->validity.reset();
  }
};

// DiscreteMotionValidator's test, and then `accepts(tail, head)`.
struct CustomValidator : ob::DiscreteMotionValidator {
  using Predicate = bool (*)(const double*, const double*);
  CustomValidator(ob::SpaceInformation* space, Predicate predicate) : DiscreteMotionValidator(space), accepts(predicate) {}
  using DiscreteMotionValidator::checkMotion;
  bool checkMotion(const ob::State* tail, const ob::State* head) const override {
    return DiscreteMotionValidator::checkMotion(tail, head) && accepts(get_values(tail), get_values(head));
  }
  Predicate accepts;
};

// A wall of no thickness at 0.3 in the first joint, with a door.
inline bool avoids_thin_wall(const double* tail, const double* head) {
  const double fraction = (0.3 - tail[0]) / (head[0] - tail[0]);
  return !(fraction >= 0 && fraction <= 1) || tail[2] + fraction * (head[2] - tail[2]) > 0.6;
}

// The third joint may rise only where the second is positive.
inline bool obeys_one_way_rule(const double* tail, const double* head) { return head[2] <= tail[2] || std::min(tail[1], head[1]) > 0; }

struct PlaneConstraint : ob::Constraint {
  PlaneConstraint() : Constraint(3, 1) {}
  using Constraint::function;
  void function(const Eigen::Ref<const Eigen::VectorXd>& values, Eigen::Ref<Eigen::VectorXd> residual) const override { residual[0] = values[2]; }
};

inline std::shared_ptr<ob::RealVectorStateSpace> create_box(unsigned dimension, double limit = 1) {
  const auto box = std::make_shared<ob::RealVectorStateSpace>(dimension);
  return box->setBounds(-limit, limit), box;
}

inline ob::StateSpacePtr create_joint_space(const std::string& kind) {
  if (kind == "narrow" || kind == "wide") return create_box(3, kind == "wide" ? 2 : 0.7);
  if (kind == "model_based") return std::make_shared<ModelBasedSpace>();
  if (kind == "torus") return std::make_shared<ob::SO2StateSpace>() + create_box(1) + std::make_shared<ob::SO2StateSpace>();
  if (kind == "four_joints") return create_box(4);
  if (kind == "rotation") return std::make_shared<ob::SO3StateSpace>();
  if (kind == "discrete") return create_box(3) + std::make_shared<ob::DiscreteStateSpace>(0, 3);
  if (kind == "unbounded") return create_box(2) + std::make_shared<ob::TimeStateSpace>();
  if (kind == "constrained") return std::make_shared<ob::ProjectedStateSpace>(create_box(3), std::make_shared<PlaneConstraint>());
  if (kind == "dubins") {
    const auto space = std::make_shared<ob::DubinsStateSpace>(0.1);
    return space->setBounds(create_box(2)->getBounds()), space;
  }
  const auto box = create_box(3);
  if (kind == "named" || kind == "misnamed")
    box->setDimensionName(0, "j1"), box->setDimensionName(1, "j2"), box->setDimensionName(2, kind == "named" ? "j0" : "wrist");
  return box;
}

}  // namespace ompl_tests
