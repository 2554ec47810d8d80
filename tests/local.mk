# Each tests/unit/test_NAME.c is a program of its own, listed by the folder that it tests.
UNIT_LIBS = tests/unit/libunit.a $(CHECK_LIBS)

check_LIBRARIES = tests/unit/libunit.a
tests_unit_libunit_a_SOURCES = tests/unit/unit.c tests/unit/unit.h
