"""Helpers that depend on no other compiler package."""
