/* Text reports, to the byte. */
#include "tests/unit/pp_session.h"

#define CPU "CPU: Abacus, speed 12.5 MHz (estimated)\n"
#define COUNTED(name, count) \
	"Counted " name " events (Time) with a unit mask of 0x00 (No unit mask) count " count "\n"

static void two_programs(void)
{
	name("/bin/game", 0x1000, OPDB_NAME_SYMBOL, "draw");
	name("/bin/game", 0x2000, OPDB_NAME_SYMBOL, "think");
	name("/lib/libm.so", 0x500, OPDB_NAME_SYMBOL, "sin");
	name("/bin/sh", 0x100, OPDB_NAME_SYMBOL, "parse");
	record((struct samples){ 30, "/bin/game", .offset = 0x1004 });
	record((struct samples){ 10, "/bin/game", .offset = 0x10ff });
	record((struct samples){ 5, "/bin/game", .offset = 0x2000 });
	record((struct samples){ 30, "/bin/game", "/lib/libm.so", .offset = 0x510 });
	record((struct samples){ 25, "/bin/sh", .offset = 0x110 });
	commit();
}

static void symbols_only(void)
{
	options.by_symbol = options.no_header = true;
}

START_TEST(libraries_nest_under_their_application)
{
	two_programs();
	assert_report("", CPU COUNTED("clock", "10") "         clock:10|\n"
						     "  samples|      %|\n"
						     "------------------\n"
						     "       75 75.0000 game\n"
						     "\t         clock:10|\n"
						     "\t  samples|      %|\n"
						     "\t------------------\n"
						     "\t       45 60.0000 game\n"
						     "\t       30 40.0000 libm.so\n"
						     "       25 25.0000 sh\n");
	ck_assert_str_eq(notices, "");

	options.no_header = options.global_percent = options.long_names = true;
	options.threshold = 45;
	assert_report("", "       75 75.0000 /bin/game\n"
			  "\t       45 45.0000 /bin/game\n");

	options.no_header = true;
	options.merge = PP_MERGE_LIB;
	assert_report("", "       45 45.0000 game\n"
			  "       30 30.0000 libm.so\n"
			  "       25 25.0000 sh\n");
}

START_TEST(symbol_columns_come_and_go)
{
	two_programs();
	options.by_symbol = true;
	assert_ok(report(""));
	assert_has(
		output,
		"samples  %        image name               app name                 symbol name\n"
		"40       40.0000  game                     game                     draw\n"
		"30       30.0000  libm.so                  game                     sin\n"
		"25       25.0000  sh                       sh                       parse\n"
		"5         5.0000  game                     game                     think\n");

	options.by_symbol = options.show_address = options.accumulated = true;
	options.spec.own_code_only = true;
	assert_report(
		"game",
		CPU COUNTED(
			"clock",
			"10") "vma      samples  cum. samples  %        cum. %     symbol name\n"
			      "00401000 40       40            88.8889  88.8889    draw\n"
			      "00402000 5        45            11.1111  100.000    think\n");
}

START_TEST(filters_rebase_and_thresholds_do_not)
{
	two_programs();
	symbols_only();
	assert_ok(pp_list_split(&options.include_symbols, "draw,think,sin", &err));
	assert_ok(pp_list_split(&options.exclude_symbols, "sin", &err));
	assert_ok(pp_options_threshold(&options, "12%", &err));
	assert_report("", "40       88.8889  draw\n");

	assert_fails(pp_options_threshold(&options, "nan", &err), "0 to 100");
	options.accumulated = true;
	assert_ok(report(""));
	assert_has(output,
		   "cum. %     image name               app name                 symbol name\n");
}

START_TEST(rows_sort_as_asked)
{
	two_programs();
	symbols_only();
	assert_ok(pp_options_sort(&options, "symbol", &err));
	options.reverse = true;
	assert_report("lib-image:game", "5        11.1111  think\n40       88.8889  draw\n");

	options.no_header = true;
	options.merge = PP_MERGE_LIB;
	assert_ok(pp_options_sort(&options, "image", &err));
	options.reverse = true;
	assert_report("image-exclude:libm.so", "       25 35.7143 sh\n       45 64.2857 game\n");
	assert_fails(pp_options_sort(&options, "sampel", &err), "did you mean 'sample'");
}

START_TEST(shares_are_by_weight)
{
	record((struct samples){ 900, "/often", .weight = 5 });
	record((struct samples){ 1, "/heavy", .weight = 999995 });
	commit();
	options.no_header = true;
	assert_report("", "        1 99.9995 heavy\n      900 5.0e-04 often\n");
}

START_TEST(a_new_period_adds_to_its_event)
{
	record((struct samples){ 10, "/old", .event = event("clock", 30, "", 0), .weight = 300 });
	commit();
	record((struct samples){ 50, "/new", .event = event("clock", 99, "", OPDB_EVENT_RATE),
				 .weight = 100 });
	commit();
	assert_report("", CPU COUNTED("clock", "30, 99hz") "            clock|\n"
							   "  samples|      %|\n"
							   "------------------\n"
							   "       10 75.0000 old\n"
							   "       50 25.0000 new\n");
	options.no_header = true;
	assert_report("count:99Hz", "       50 100.000 new\n");
}

START_TEST(unlike_or_simultaneous_events_stay_apart)
{
	record((struct samples){ 8, "/a", .event = event("clock", 1, "", 0) });
	record((struct samples){ 4, "/a", .event = event("clock", 2, "", 0) });
	commit();
	record((struct samples){ 3, "/b", .event = event("a-very-long-name", 1, "", 0) });
	commit();
	assert_ok(report(""));
	assert_has(output, "          clock:1|          clock:2|a-very-long-na...|\n");
	assert_has(output, "        8 100.000         4 100.000         0       0 a\n"
			   "        0       0         0       0         3 100.000 b\n");
}

START_TEST(masks_merge_on_request)
{
	record((struct samples){ 3, "/a", .event = event("miss", 1, "0x41", 0) });
	record((struct samples){ 1, "/a", .event = event("miss", 1, "data", 0) });
	commit();
	assert_ok(report("unit-mask:65"));
	assert_has(output, "unit mask of 0x41 count 1\n");
	assert_has(output, "\n        3 100.000 a\n");
	options.no_header = true;
	assert_ok(pp_options_merge(&options, "unitmask", &err));
	assert_report("", "        4 100.000 a\n");
}

START_TEST(classes_span_several_axes)
{
	record((struct samples){ 3, "/a", .tgid = 7, .tid = 8, .cpu = 1 });
	record((struct samples){ 2, "/a", .tgid = 7, .tid = 7, .cpu = 1 });
	record((struct samples){ 1, "/a", .tgid = 7, .tid = 7, .cpu = 0 });
	commit();
	assert_ok(report(""));
	assert_has(output, "Column 3: tid:8 cpu:1\n"
			   "            tid:7|            tid:7|            tid:8|\n"
			   "            cpu:0|            cpu:1|            cpu:1|\n");
	assert_has(output, "        1 100.000         2 100.000         3 100.000 a\n");

	assert_ok(pp_options_merge(&options, "cpu", &err));
	assert_report("", CPU COUNTED("clock", "10") "Processes with a thread ID of 7\n"
						     "Processes with a thread ID of 8\n"
						     "            tid:7|            tid:8|\n"
						     "  samples|      %|  samples|      %|\n"
						     "------------------------------------\n"
						     "        3 100.000         3 100.000 a\n");
	assert_ok(report("tid:7"));
	assert_has(output, "Samples on CPU 0\nSamples on CPU 1\n");
	options.no_header = true;
	assert_ok(pp_options_merge(&options, "tgid", &err));
	assert_report("cpu:1 tgid:all", "        5 100.000 a\n");
}

START_TEST(unnamed_code_borrows_no_name)
{
	name("/a", 0x100, OPDB_NAME_SYMBOL, "before");
	name("/a", 0x300, OPDB_NAME_FUNCTION, "");
	record((struct samples){ 600, "/a", .offset = 0x200 });
	record((struct samples){ 390, "/a", .offset = 0x345 });
	for (uint64_t i = 0; i < 10; i++)
		record((struct samples){ 1, "/a", .offset = 0x1000 + i });
	commit();
	symbols_only();
	assert_report("", "600      60.0000  a+0x200\n"
			  "390      39.0000  a+0x300\n"
			  "10        1.0000  (no symbols)\n");
	symbols_only();
	options.show_address = true;
	assert_ok(report(""));
	assert_has(output, "00001009 1         0.1000  a+0x1009\n");
}

void add_tests(TCase *tests)
{
	add_session_fixture(tests);
	tcase_add_test(tests, libraries_nest_under_their_application);
	tcase_add_test(tests, symbol_columns_come_and_go);
	tcase_add_test(tests, filters_rebase_and_thresholds_do_not);
	tcase_add_test(tests, rows_sort_as_asked);
	tcase_add_test(tests, shares_are_by_weight);
	tcase_add_test(tests, a_new_period_adds_to_its_event);
	tcase_add_test(tests, unlike_or_simultaneous_events_stay_apart);
	tcase_add_test(tests, masks_merge_on_request);
	tcase_add_test(tests, classes_span_several_axes);
	tcase_add_test(tests, unnamed_code_borrows_no_name);
}
