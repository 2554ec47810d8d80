/* Choosing by time, and the timeline. The wall clock is 1000 seconds ahead of the other. */
#include "libpp/levels.h"
#include "tests/unit/pp_session.h"

static void commit_at(uint64_t start, uint64_t end)
{
	setenv("TZ", "UTC0", 1);
	batch.window = (struct opdb_window){ start * OP_SEC, end * OP_SEC, (1000 + end) * OP_SEC };
	commit();
}

static void three_windows(void)
{
	record((struct samples){ 1, "/a", .weight = 10 * OP_SEC });
	commit_at(0, 10);
	record((struct samples){ 20, "/b", .weight = 5 * OP_SEC });
	record((struct samples){ 7, OPDB_IDLE, .weight = 5 * OP_SEC });
	commit_at(10, 20);
	record((struct samples){ 301, "/c", .weight = 40 * OP_SEC });
	commit_at(30, 50);
}

START_TEST(a_straddling_window_counts_whole)
{
	three_windows();
	assert_ok(report("since:@1010 until:@1031"));
	assert_has(output, "Window: 1970-01-01 00:16:50 +0000 to 1970-01-01 00:17:30 +0000 "
			   "(40s, with data for 30s)\n");
	assert_has(output, " 301 ");
	ck_assert_ptr_null(strstr(output, " a\n"));
	assert_fails(report("since:@1021 until:@1029"), "covers 1970-01-01 00:16:40 +0000 to");
	assert_fails(report("since:@1020 until:@1010"), "is not before");
}

START_TEST(the_timeline_shares_windows_and_shows_gaps)
{
	three_windows();
	options.view = "timeline:10s";
	assert_ok(report(""));
	assert_has(output, "00:16:40 +0000        1  1.00  ##########            a 100%\n");
	assert_has(output, "00:16:50 +0000       20  0.50  #####                 b 100%\n");
	assert_has(output, "00:17:00 +0000        -     -  (not recorded)\n");
	assert_has(output, "00:17:10 +0000      150  2.00  ####################  c 100%\n");
	assert_has(output, "00:17:20 +0000      151  2.00  ####################  c 100%\n");
	options.format = "json";
	options.view = "timeline:10s";
	assert_ok(report(""));
	assert_has(output, "\"length_ns\": 10000000000, \"recorded_ns\": 0, \"event\": \"clock\", "
			   "\"samples\": null, \"weight\": null, \"rate\": null, \"cpus\": null");
}

/* Busy until 1010, idle until 1040, and busy until 1050. */
static void idle_between(void)
{
	record((struct samples){ 1, "/a", .weight = 10 * OP_SEC });
	commit_at(0, 10);
	for (uint64_t start = 10; start < 40; start += 10)
		commit_at(start, start + 10);
	record((struct samples){ 2, "/b", .weight = 10 * OP_SEC });
	commit_at(40, 50);
}

START_TEST(idle_time_is_no_gap)
{
	idle_between();
	assert_ok(report("since:@1000"));
	assert_has(output, "00:16:40 +0000 to 1970-01-01 00:17:30 +0000 (50s)\n");
	assert_ok(report("until:@1025"));
	assert_has(output, "00:16:40 +0000 to 1970-01-01 00:17:05 +0000 (25s)\n");
	assert_fails(report("since:@1015 until:@1025"), "was running");
	options.view = "timeline";
	assert_ok(report("until:@1030"));
	assert_has(output, "00:16:50 +0000        0  0.00  (idle)\n");
	assert_has(output, "00:17:00 +0000        0  0.00  (idle)\n");
	ck_assert_ptr_null(strstr(output, "00:17:10 +0000   "));
}

static void add_row(enum opd_table_kind kind, const char *fields, const uint64_t *cells,
		    size_t width)
{
	const struct opdb_table table = { kind, string("rows"), .fields = string(fields) };
	const int id = opdb_catalog_add(&batch.catalog, OPDB_TABLES, &table);

	assert_ok(opdb_batch_row(&batch, (uint32_t)id, cells, width));
}

static void add_span(uint64_t start, uint64_t end)
{
	add_row(OPD_SPANS, "start\t1\tns\nend\t1\tns\n",
		(const uint64_t[]){ start * OP_SEC, end * OP_SEC }, 2);
}

START_TEST(spans_go_by_their_own_times)
{
	add_span(1, 2);
	add_span(5, 6);
	commit_at(0, 10);
	add_span(3, 12);
	add_span(11, 12);
	commit_at(10, 20);
	options = (struct pp_options){ .view = "rows", .format = "csv", .no_header = true };
	assert_report("since:@1004 until:@1007",
		      "5000000000,6000000000\r\n3000000000,12000000000\r\n");
}

static int copy_row(void *arg, const union opd_value *values)
{
	memcpy(arg, values, 3 * sizeof(*values));
	return 0;
}

START_TEST(levels_stand_from_before_the_window)
{
	struct pp_selection selection;
	struct pp_sites sites = { .selection = &selection };
	union opd_value row[3] = { 0 };

	for (uint64_t i = 0; i < 3; i++) {
		add_row(OPD_GAUGES, "time\t1\tns\nid\t1\t\tk\nlevel\t1\t\ncalls\t1\t\td\n",
			(const uint64_t[]){ (10 * i + 5) * OP_SEC, 1, 100 + i, 7 }, 4);
		commit_at(10 * i, 10 * i + 10);
	}
	assert_ok(pp_spec_add(&options.spec, "since:@1022", &err));
	assert_ok(pp_select_with_rows(&selection, &options, &err));
	assert_ok(pp_each_opening_level(&sites, "rows",
					(const char *[]){ "time", "level", "calls", NULL },
					copy_row, row, &err));
	ck_assert_uint_eq(row[0].u, 20 * OP_SEC);
	ck_assert_uint_eq(row[1].u, 101);
	ck_assert_uint_eq(row[2].u, 0);
	pp_sites_free(&sites);
	pp_selection_free(&selection);
}

void add_tests(TCase *tests)
{
	add_session_fixture(tests);
	tcase_add_test(tests, a_straddling_window_counts_whole);
	tcase_add_test(tests, the_timeline_shares_windows_and_shows_gaps);
	tcase_add_test(tests, idle_time_is_no_gap);
	tcase_add_test(tests, spans_go_by_their_own_times);
	tcase_add_test(tests, levels_stand_from_before_the_window);
}
