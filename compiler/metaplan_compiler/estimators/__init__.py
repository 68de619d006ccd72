"""Fitting of each belief to training worlds."""
