"""Counts the forwarded calls that finding and reading modules and libraries takes, at first and when repeated."""

import ctypes
import importlib
import importlib.util
import resource
import sys

MODULES = ["argparse", "csv", "decimal", "fractions", "json", "numpy", "random", "sqlite3"]


def forwarded_calls():
    return resource.getrusage(resource.RUSAGE_SELF).ru_msgsnd


def search():
    """Does what a new interpreter would, short of running the modules."""
    before = forwarded_calls()
    sys.path_importer_cache.clear()
    for name in MODULES:
        assert importlib.util.find_spec(name).loader.get_code(name)
    assert importlib.util.find_spec("absent") is None
    try:
        ctypes.CDLL("libabsent.so")
    except OSError:
        return forwarded_calls() - before
    raise AssertionError("there is no such library")


# A node forgets its answers every ten seconds, which may fall within one of the searches.
first, *later = (search() for _ in range(5))
print(f"first={first} again={min(later)}")
