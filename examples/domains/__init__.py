"""Example hosts with seeded instance generators. Not installed: importing them needs `examples/` on `sys.path`."""
