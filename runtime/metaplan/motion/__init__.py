"""A motion planner that learns from experience which collision checks to make."""
