// metaplan for C++17 hosts. It embeds the Python runtime, which makes every decision; docs/cpp.md is the manual.
//
// Any thread may call it. Each call acquires and releases the GIL, so the host's code never runs while holding it.
#pragma once

#include "metaplan_motion.hpp"
#include "metaplan_policy.hpp"
#include "metaplan_training.hpp"
