// metaplan's motion planner for OMPL: the planner, and training from OMPL's problems. Link metaplan::ompl.
#pragma once

#include "metaplan.hpp"
#include "metaplan_ompl_planner.hpp"
#include "metaplan_ompl_training.hpp"
