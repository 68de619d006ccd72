"""Readers of problem files, tables, arrays, graphs and logs."""
