"""Solvers for worker processes, which cannot import a test module."""


def raise_error(error_type, name):
    raise error_type


def yield_effort(name):
    yield 1
    return 1.0
