"""Predictors of each sub-problem's success probability, cost and effort."""
