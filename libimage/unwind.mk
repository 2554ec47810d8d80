UNWIND_TOOLS = tests/unit/unwinding.c tests/unit/unwinding.h $(BINARY_TOOLS)

check_PROGRAMS += tests/unit/test_unwind tests/unit/test_unwind_libdw \
	tests/unit/test_unwind_rows tests/unit/test_unwind_steps
tests_unit_test_unwind_SOURCES = tests/unit/test_unwind.c $(UNWIND_TOOLS)
tests_unit_test_unwind_LDADD = $(IMAGE_LIBS) $(LDADD)
tests_unit_test_unwind_libdw_SOURCES = tests/unit/test_unwind_libdw.c $(UNWIND_TOOLS)
tests_unit_test_unwind_libdw_LDADD = daemon/libdaemon.a $(IMAGE_LIBS) $(LDADD)
tests_unit_test_unwind_rows_SOURCES = tests/unit/test_unwind_rows.c $(UNWIND_TOOLS)
tests_unit_test_unwind_rows_LDADD = $(IMAGE_LIBS) $(LDADD)
tests_unit_test_unwind_steps_SOURCES = tests/unit/test_unwind_steps.c $(UNWIND_TOOLS)
tests_unit_test_unwind_steps_LDADD = $(IMAGE_LIBS) $(LDADD)

# Unit tests run in folders of their own.
AM_CPPFLAGS += -DOP_TESTS='"$(abs_srcdir)/tests"'
