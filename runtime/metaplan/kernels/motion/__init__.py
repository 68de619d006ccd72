"""Hot loops of the motion planner: kinematics, the collision model, path optimization and geometry."""
