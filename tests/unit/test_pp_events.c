/* Several events in one report: their names, ratios, and members of groups. */
#include "libpp/event_names.h"
#include "tests/unit/pp_session.h"

#define BOTH (OPDB_EVENT_KERNEL | OPDB_EVENT_USER)
#define assert_lacks(text, part) ck_assert_msg(!strstr(text, part), "'%s' in: %s", part, text)

static void add(const char *event_name, uint32_t flags, uint64_t samples, uint64_t weight)
{
	record((struct samples){ samples, "/bin/game", .offset = 0x1000, .weight = weight,
				 .event = event(event_name, 10, "", flags) });
}

static void lose(uint32_t id, const char *cause, uint64_t count)
{
	assert_ok(opdb_batch_lose(&batch, id, cause, count));
}

static void ask(const char *ratio)
{
	assert_ok(pp_list_add(&options.ratios, ratio, &err));
}

static void three_functions(void)
{
	const uint32_t cycles = event("cycles:pp", 10, "", BOTH);
	const uint32_t instructions = event("INST_RETIRED", 10, "", BOTH);

	name("/bin/game", 0x1000, OPDB_NAME_SYMBOL, "draw");
	name("/bin/game", 0x2000, OPDB_NAME_SYMBOL, "think");
	name("/bin/game", 0x3000, OPDB_NAME_SYMBOL, "rare");
	record((struct samples){ 100, "/bin/game", .offset = 0x1000, .weight = 7000,
				 .event = cycles });
	record((struct samples){ 100, "/bin/game", .offset = 0x1000, .weight = 17500,
				 .event = instructions });
	record((struct samples){ 200, "/bin/game", .offset = 0x2000, .weight = 2000,
				 .event = cycles });
	record((struct samples){ 10, "/bin/game", .offset = 0x2000, .weight = 1000,
				 .event = instructions });
	record((struct samples){ 9, "/bin/game", .offset = 0x3000, .weight = 1000,
				 .event = cycles });
	record((struct samples){ 500, "/bin/game", .offset = 0x3000, .weight = 1500,
				 .event = instructions });
	commit();
}

START_TEST(ratios_go_by_weight_and_own_up_to_few_samples)
{
	three_functions();
	options.screen.columns = 200;
	assert_ok(report(""));
	assert_has(output, "IPC|");
	options.by_symbol = true;
	ask("all");
	assert_ok(report(""));
	assert_has(output, "of INST_RETIRED to cycles:pp, overall 2.00\n");
	assert_has(output, "\ncycles:pp         INST_RETIRED\n"
			   "samples  %        samples  %        IPC       symbol name\n"
			   "100      70.0000  100      87.5000  2.50      draw\n"
			   "200      20.0000  10        5.0000  ~0.5      think\n"
			   "9        10.0000  500       7.5000  -         rare\n");
	ask("all");
	assert_ok(report(""));
	assert_has(output, "  samples|      %|  samples|      %|     IPC|\n");
	assert_has(output, "      309 100.000       610 100.000     2.00 game\n");

	options.by_symbol = true;
	options.format = "json";
	assert_ok(report(""));
	assert_has(output, "{\"IPC\": {\"value\": 2.5, \"samples\": 100, \"rough\": false}}");
	assert_has(output, "{\"IPC\": {\"value\": null, \"samples\": 9, \"rough\": true}}");

	options.by_symbol = true;
	options.format = "csv";
	assert_ok(report(""));
	assert_has(output, ",thread,IPC,IPC_samples\r\n");
	assert_has(output, "think,10,1000,ns,5.0000,,,,,0.5,10\r\n");
	assert_has(output, "rare,9,1000,ns,10.0000,,,,,,9\r\n");
}
END_TEST

START_TEST(layouts_that_programs_parse_get_no_ratios)
{
	three_functions();
	options.by_symbol = true;
	assert_ok(report(""));
	assert_has(output, "count 10\nsamples  %        samples  %        symbol name\n");
	assert_has(notices, "--ratio=all adds IPC\n");
	assert_ok(report(""));
	assert_lacks(output, "IPC");
	options.by_symbol = options.callgraph = true;
	assert_ok(report(""));
	assert_has(output, "count 10\nsamples  %        samples  %        symbol name\n");
	options.by_symbol = options.details = options.show_address = true;
	assert_ok(report(""));
	assert_has(output, "count 10\nvma      samples  %        samples  %        symbol name\n");
	ask("none");
	assert_ok(report(""));
	assert_lacks(output, "IPC");
	ask("cycles/instructions");
	options.by_symbol = options.callgraph = true;
	ck_assert_int_lt(report(""), 0);
}
END_TEST

START_TEST(only_events_that_saw_the_same_work_are_paired)
{
	add("branches", BOTH, 100, 100);
	commit();
	add("branch-misses", BOTH, 100, 100);
	add("cpu_core/cycles:ppp/", BOTH, 100, 1000);
	add("cpu_atom/cycles/", BOTH, 100, 4000);
	add("cpu_core/instructions/", BOTH, 100, 3000);
	add("cpu_atom/instructions/u", OPDB_EVENT_USER, 100, 2000);
	add("cache-references:G", BOTH, 100, 100);
	add("cache-misses", BOTH, 100, 100);
	commit();
	ask("all");
	assert_ok(report(""));
	assert_has(output, "%|IPC:cpu_core|\n");
	assert_has(output, " 3.00 game\n");
	assert_has(output, "\nColumn 3: cpu_core/cycles:ppp/:10\n");
	assert_ok(report(""));
	assert_lacks(output, "Column");

	ask("cycles/instructions");
	ask("cpu_atom/instructions/u/cpu_atom/cycles/");
	ask("none");
	assert_ok(report(""));
	assert_has(output, "cpu_core/cycles:ppp/ to cpu_core/instructions/, overall 0.333\n");
	assert_has(output, "cpu_atom/instructions/u to cpu_atom/cycles/, overall 0.500\n");
	ask("cycles/nothing");
	ck_assert_int_lt(report(""), 0);
	assert_has(err.text, "this report has branches, branch-misses");
}
END_TEST

static const struct {
	const char *name, *mask;
	enum pp_kind kind;
} spellings[] = {
	{ "cycles/period=9/u", "", PP_CYCLES },
	{ "cpu/branch-instructions,period=9/pp", "", PP_BRANCHES },
	{ "skl::CPU_CLK_UNHALTED:THREAD_P", "", PP_CYCLES },
	{ "inst_retired.any", "", PP_INSTRUCTIONS },
	{ "CPU_CLK_UNHALTED", "0x01", PP_OTHER_EVENT },
	{ "cpu/cycles,cmask=2/", "", PP_OTHER_EVENT },
	{ "BR_INST_RETIRED.NEAR_CALL", "", PP_OTHER_EVENT },
	{ "ref-cycles", "", PP_OTHER_EVENT },
	{ "/", "", PP_OTHER_EVENT },
};

START_TEST(events_are_known_under_their_spellings)
{
	ck_assert_int_eq(pp_parse_event_name(spellings[_i].name, spellings[_i].mask).kind,
			 spellings[_i].kind);
}
END_TEST

START_TEST(an_exact_name_wins_over_a_like_one)
{
	static const char *const cases[][2] = {
		{ "event:cycles", "        1 100.000 game\n" },
		{ "event:cycles:p", "        2 100.000 game\n" },
		{ "event:instructions", "        3 100.000 game\n" },
		{ "event:sched:sched_switch", "        5 100.000 game\n" },
		{ "event:cpu/event=0x3c,umask=1/,cycles",
		  "        1 100.000         4 100.000 game\n" },
	};

	add("cycles", BOTH, 1, 1);
	add("cycles:ppp", BOTH, 2, 1);
	add("cpu_core/instructions/", BOTH, 3, 1);
	add("cpu/event=0x3c,umask=1/", BOTH, 4, 1);
	add("sched:sched_switch", BOTH, 5, 1);
	commit();
	for (size_t i = 0; i < OP_COUNT_OF(cases); i++) {
		options.no_header = true;
		assert_report(cases[i][0], cases[i][1]);
	}
	ck_assert_int_lt(report("event:sched:sched_wakeup"), 0);
	ck_assert_int_lt(report("event:cpu_atom/instructions/"), 0);
}
END_TEST

START_TEST(a_member_of_a_group_shows_its_weight)
{
	const uint32_t caller = call(0, "/bin/game", 0x2000);

	name("/bin/game", 0x1000, OPDB_NAME_SYMBOL, "draw");
	name("/bin/game", 0x2000, OPDB_NAME_SYMBOL, "main");
	add("cycles", BOTH, 100, 1000);
	record((struct samples){ 0, "/bin/game", .offset = 0x1000, .weight = 1500,
				 .event = event("instructions", 10, "", BOTH), .callers = caller });
	commit();
	options.by_symbol = true;
	ask("all");
	assert_ok(report(""));
	assert_has(output, "samples  %        weight   %        IPC       symbol name\n"
			   "100      100.000  1500     100.000  1.50      draw\n");
	options.view = "tree";
	assert_ok(pp_list_add(&options.focus, "main", &err));
	assert_ok(report("event:instructions"));
	assert_has(output, " 100.00   100.00     1500  draw\n");
	assert_has(notices, "(1500 of 1500 ns)");
	assert_lacks(notices, "without call stacks");
	options.format = "folded";
	assert_report("event:instructions", "game;main;draw 1500\n");
	options.format = "json";
	options.by_symbol = options.callgraph = true;
	assert_ok(report("event:instructions"));
	assert_has(output, "\"callers\": [{");
}
END_TEST

START_TEST(waiting_for_a_counter_is_no_loss)
{
	add("cycles", BOTH, 100, 4000);
	lose(0, OPDB_LOST_MULTIPLEXED, 300);
	lose(OPDB_ALL, OPDB_LOST_CUT, 1);
	lose(OPDB_ALL, OPDB_LOST_UNKNOWN, 2);
	commit();
	options.format = "json";
	assert_ok(report(""));
	assert_has(output, "\"lost\": 0");
	assert_has(output, "\"counted_percent\": 25.0000");
	assert_has(notices, "was counted 25% of the time");
	assert_has(notices, "1 imported recording was cut off");
	assert_has(notices, "skipped 2 records of an unknown type");
}
END_TEST

void add_tests(TCase *tests)
{
	add_session_fixture(tests);
	tcase_add_test(tests, ratios_go_by_weight_and_own_up_to_few_samples);
	tcase_add_test(tests, layouts_that_programs_parse_get_no_ratios);
	tcase_add_test(tests, only_events_that_saw_the_same_work_are_paired);
	tcase_add_loop_test(tests, events_are_known_under_their_spellings, 0,
			    OP_COUNT_OF(spellings));
	tcase_add_test(tests, an_exact_name_wins_over_a_like_one);
	tcase_add_test(tests, a_member_of_a_group_shows_its_weight);
	tcase_add_test(tests, waiting_for_a_counter_is_no_loss);
}
