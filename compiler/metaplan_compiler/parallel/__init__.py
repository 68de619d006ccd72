"""Runs a function of an index in worker processes or on Dask, with timeouts and resumption. See `runner.run_tasks`."""
