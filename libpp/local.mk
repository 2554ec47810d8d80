noinst_LIBRARIES += libpp/libpp.a
libpp_libpp_a_SOURCES = \
	libpp/buckets.c libpp/buckets.h \
	libpp/callgraph.c libpp/callgraph.h \
	libpp/compare.c libpp/compare.h \
	libpp/compare_codes.c \
	libpp/compare_order.c \
	libpp/compare_side.c \
	libpp/cuts.c libpp/cuts.h \
	libpp/demangle.c libpp/demangle.h \
	libpp/details.c libpp/details.h \
	libpp/event_names.c libpp/event_names.h \
	libpp/explain.c \
	libpp/export.c libpp/export.h \
	libpp/filter.c libpp/filter.h \
	libpp/fleet.c libpp/fleet.h \
	libpp/fold.c libpp/fold.h \
	libpp/formats.c libpp/formats.h \
	libpp/groups.c libpp/groups.h \
	libpp/levels.c libpp/levels.h \
	libpp/lanes.c libpp/lanes.h libpp/lanes_names.c libpp/lanes_parts.h libpp/lanes_sweep.c \
	libpp/lanes_summary.c libpp/lanes_summary.h \
	libpp/list.c libpp/list.h \
	libpp/losses.c libpp/losses.h \
	libpp/noise.c libpp/noise.h \
	libpp/oprofile.c libpp/oprofile.h \
	libpp/oprofile_images.c libpp/oprofile_images.h \
	libpp/oprofile_symbols.c libpp/oprofile_symbols.h \
	libpp/options.c libpp/options.h \
	libpp/order.c \
	libpp/output.c libpp/output.h \
	libpp/pairing.c libpp/pairing.h \
	libpp/paths.c libpp/paths.h \
	libpp/preamble.c libpp/preamble.h \
	libpp/profile.c libpp/profile.h \
	libpp/ratios.c libpp/ratios.h \
	libpp/report.c libpp/report.h \
	libpp/selection.c libpp/selection.h \
	libpp/sessions.c libpp/sessions.h \
	libpp/shape.c libpp/shape.h \
	libpp/sides.c libpp/sides.h \
	libpp/sites.c libpp/sites.h \
	libpp/spec.c libpp/spec.h \
	libpp/spool.c libpp/spool.h \
	libpp/stacks.c libpp/stacks.h \
	libpp/symbols.c libpp/symbols.h \
	libpp/tables.c libpp/tables.h \
	libpp/terminal.c libpp/terminal.h \
	libpp/timeline.c libpp/timeline.h \
	libpp/tree.c libpp/tree.h \
	libpp/view.c libpp/view.h \
	libpp/view_list.c \
	libpp/view_rows.c \
	libpp/window.c libpp/window.h \
	libpp/write_callgrind.c \
	libpp/write_columns.c \
	libpp/write_compare.h libpp/write_compare_data.c libpp/write_compare_text.c \
	libpp/write_csv.c \
	libpp/write_figures.c \
	libpp/write_folded.c \
	libpp/write_json.c \
	libpp/write_pprof.c \
	libpp/write_speedscope.c \
	libpp/write_summary.c \
	libpp/write_text.c \
	libpp/write_trace.c \
	libpp/write_tree.c \
	libpp/write_xml.c \
	libpp/writers.h

PP_LIBS = libpp/libpp.a $(IBERTY_LIBS) $(IMAGE_LIBS) $(ZLIB_LIBS)

PP_TEST_FIXTURE = tests/unit/pp_session.c tests/unit/pp_session.h
PP_TEST_LIBS = $(UNIT_LIBS) $(PP_LIBS) $(DB_LIBS) $(OP_LIBS)

check_PROGRAMS += tests/unit/test_pp_formats tests/unit/test_pp_layout tests/unit/test_pp_names \
	tests/unit/test_pp_select tests/unit/test_pp_stacks tests/unit/test_pp_lookups \
	tests/unit/test_pp_events tests/unit/test_pp_views
tests_unit_test_pp_views_SOURCES = tests/unit/test_pp_views.c $(PP_TEST_FIXTURE) libpp/annotate_margin.c
tests_unit_test_pp_views_LDADD = $(PP_TEST_LIBS)
tests_unit_test_pp_events_SOURCES = tests/unit/test_pp_events.c $(PP_TEST_FIXTURE)
tests_unit_test_pp_events_LDADD = $(PP_TEST_LIBS)
tests_unit_test_pp_formats_SOURCES = tests/unit/test_pp_formats.c $(PP_TEST_FIXTURE)
tests_unit_test_pp_formats_LDADD = $(PP_TEST_LIBS)
tests_unit_test_pp_layout_SOURCES = tests/unit/test_pp_layout.c $(PP_TEST_FIXTURE)
tests_unit_test_pp_layout_LDADD = $(PP_TEST_LIBS)
tests_unit_test_pp_names_LDADD = $(PP_TEST_LIBS)
tests_unit_test_pp_select_SOURCES = tests/unit/test_pp_select.c $(PP_TEST_FIXTURE)
tests_unit_test_pp_select_LDADD = $(PP_TEST_LIBS)
tests_unit_test_pp_stacks_SOURCES = tests/unit/test_pp_stacks.c $(PP_TEST_FIXTURE)
tests_unit_test_pp_stacks_LDADD = $(PP_TEST_LIBS)
tests_unit_test_pp_lookups_SOURCES = tests/unit/test_pp_lookups.c $(PP_TEST_FIXTURE) $(BINARY_TOOLS)
tests_unit_test_pp_lookups_LDADD = $(PP_TEST_LIBS)
tests_unit_test_pp_lookups_LDFLAGS = $(AM_LDFLAGS) \
	-Wl,--wrap=opimg_line_at,--wrap=opimg_line_opening,--wrap=opimg_inlines_at

check_PROGRAMS += tests/unit/test_pp_compare
tests_unit_test_pp_compare_SOURCES = tests/unit/test_pp_compare.c $(PP_TEST_FIXTURE)
tests_unit_test_pp_compare_LDADD = $(PP_TEST_LIBS)

.PHONY: bench-compare
bench-compare: check-stage
	@$(PYTHON) -B $(srcdir)/tests/bench/false_alarms.py "$(STAGE)$(prefix)"

check_PROGRAMS += tests/unit/test_moment tests/unit/test_pp_window
tests_unit_test_moment_LDADD = $(UNIT_LIBS) $(OP_LIBS)
tests_unit_test_pp_window_SOURCES = tests/unit/test_pp_window.c $(PP_TEST_FIXTURE)
tests_unit_test_pp_window_LDADD = $(PP_TEST_LIBS)
