"""Where the tests find tests/unit/historian.c's program, and its units of time."""
import os
import pathlib
import unittest

HISTORIAN = pathlib.Path(os.environ.get("OPSCOPE_HISTORIAN", "/nonexistent"))
SECOND = 10**9
HOUR = 3600 * SECOND
DAY = 24 * HOUR

needs_historian = unittest.skipUnless(HISTORIAN.exists(), "needs 'make check' to build historian")
