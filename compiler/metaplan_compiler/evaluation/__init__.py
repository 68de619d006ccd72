"""Baselines, certificates, off-policy evaluation and reports."""
