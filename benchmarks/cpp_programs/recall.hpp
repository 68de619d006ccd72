// The halves of Lightning and Thunder that plan from experience, as functions that return a path or nullptr.
#pragma once

#include <ompl/geometric/planners/experience/LightningRetrieveRepair.h>
#include <ompl/geometric/planners/rrt/RRTConnect.h>
#include <ompl/tools/lightning/LightningDB.h>
#include <ompl/tools/thunder/SPARSdb.h>

namespace ob = ompl::base;
namespace og = ompl::geometric;

using PathPtr = std::shared_ptr<og::PathGeometric>;
using Termination = ob::PlannerTerminationCondition;
using Solver = std::function<PathPtr(const ob::State* start, const ob::State* goal, const Termination& stop)>;

inline ob::ProblemDefinitionPtr create_definition(const ob::SpaceInformationPtr& space, const ob::State* start, const ob::State* goal) {
  const auto definition = std::make_shared<ob::ProblemDefinition>(space);
  definition->setStartAndGoalStates(start, goal);
  return definition;
}

inline Solver create_solver(const ob::PlannerPtr& planner) {
  return [planner](const ob::State* start, const ob::State* goal, const Termination& stop) {
    const auto definition = create_definition(planner->getSpaceInformation(), start, goal);
    planner->clear();
    planner->setProblemDefinition(definition);
    if (!planner->isSetup()) planner->setup();
    const bool is_solved = planner->solve(stop) == ob::PlannerStatus::EXACT_SOLUTION;
    return is_solved ? std::static_pointer_cast<og::PathGeometric>(definition->getSolutionPath()) : nullptr;
  };
}

inline Solver create_rrt_connect(const ob::SpaceInformationPtr& space, double range) {
  const auto planner = std::make_shared<og::RRTConnect>(space);
  planner->setRange(range);
  return create_solver(planner);
}

// OMPL's database and choice of a path. OMPL's repair also smooths each new part, and then the whole, at a cost of
// thousands of checks. This one is the same without that.
class LightningRecall : public og::LightningRetrieveRepair {
 public:
  using LightningRetrieveRepair::LightningRetrieveRepair;

  PathPtr recall_path(const ob::State* start, const ob::State* goal, const Termination& stop, int candidate_count, const Solver& repair) {
    nearestPaths_ = experienceDB_->findNearestStartGoal(candidate_count, start, goal);
    ob::PlannerDataPtr stored = nearestPaths_.front();
    if (candidate_count > 1 && !findBestPath(start, goal, stored)) return nullptr;
    const auto path = std::make_shared<og::PathGeometric>(si_, start);
    const unsigned count = stored->numVertices();
    const auto get_state = [&](unsigned index) { return index < count ? stored->getVertex(index).getState() : goal; };
    for (unsigned index = 0; index <= count; ++index) {
      if (stop) return nullptr;
      const ob::State* tail = path->getStates().back();
      if (si_->checkMotion(tail, get_state(index))) {
        path->append(get_state(index));
        continue;
      }
      while (index < count && !si_->isValid(get_state(index))) ++index;
      const PathPtr detour = repair(tail, get_state(index), stop);
      if (!detour) return nullptr;
      for (std::size_t step = 1; step < detour->getStateCount(); ++step) path->append(detour->getState(step));
    }
    return path;
  }
};

// Thunder's sparse roadmap, with its stretch factor. `radius_fraction` is a node's range, over the space's extent.
class ThunderRecall {
 public:
  ThunderRecall(const ob::ProblemDefinitionPtr& definition, double radius_fraction) : roadmap_(definition->getSpaceInformation()) {
    roadmap_.setProblemDefinition(definition);
    roadmap_.setStretchFactor(1.2);
    roadmap_.setSparseDeltaFraction(radius_fraction);
    roadmap_.setup();
  }

  void add_path(og::PathGeometric path) { roadmap_.addPathToRoadmap(ob::plannerNonTerminatingCondition(), path); }
  void forget_checks() { roadmap_.clearEdgeCollisionStates(); }

  PathPtr recall_path(const ob::State* start, const ob::State* goal, const Termination& stop) {
    og::SPARSdb::CandidateSolution solution;
    const bool is_found = roadmap_.getSimilarPaths(1, start, goal, solution, stop);
    return is_found ? std::static_pointer_cast<og::PathGeometric>(solution.path_) : nullptr;
  }

 private:
  og::SPARSdb roadmap_;
};
