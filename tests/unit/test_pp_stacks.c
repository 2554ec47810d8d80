/* Call graphs, trees, filters and cuts, on stacks whose sums can be done by hand. */
#include "tests/unit/pp_session.h"

#define RULE "-------------------------------------------------------------------------------\n"
#define DEEP 50000

/*
 * Functions are letters. Capitals are in /lib and the rest in /a. A digit is a cut with that
 * reason, and a '?' makes the frame before it a guess.
 */
static void stack(uint64_t count, const char *frames)
{
	uint32_t callers = 0;

	for (const char *at = frames; *at; at += 1 + (at[1] == '?')) {
		const char *path = *at >= 'a' ? "/a" : "/lib";
		const uint64_t offset = (uint64_t)*at << 8;

		if (*at <= '9') {
			callers = call(0, OPDB_TRUNCATED, (uint64_t)(*at - '0'));
			continue;
		}
		name(path, offset, OPDB_NAME_SYMBOL, (char[]){ *at, 0 });

		const struct opdb_frame frame = { callers, image(path), offset + count % 16,
						  at[1] == '?' ? OPDB_FRAME_GUESSED : 0 };

		if (at[1])
			callers = (uint32_t)opdb_stack_push(&batch.frames, &frame);
		else
			record((struct samples){ count, "/a", path, offset, .callers = callers });
	}
}

/* 100 samples, with f and g calling each other. */
static void recursive_program(void)
{
	stack(40, "mfgfgL");
	stack(30, "mfgf");
	stack(20, "mf");
	stack(10, "mL");
	commit();
}

static void ask_graph(const char *format)
{
	options.callgraph = options.by_symbol = options.no_header = true;
	options.format = format;
}

static void ask_tree(const char *format, bool bottom_up)
{
	options.view = "tree";
	options.no_header = true;
	options.format = format;
	options.bottom_up = bottom_up;
}

static void ask_folded(const char *focus, const char *ignore)
{
	options.format = "folded";
	assert_ok(pp_list_split(&options.focus, focus, &err));
	assert_ok(pp_list_split(&options.ignore, ignore, &err));
}

START_TEST(call_graph_has_oprofiles_layout)
{
	stack(3, "mL");
	stack(1, "m");
	commit();
	ask_graph("text");
	assert_report("", RULE "  3        100.000  a                        m\n"
			       "3        75.0000  lib                      L\n"
			       "  3        100.000  lib                      L [self]\n" RULE
			       "1        25.0000  a                        m\n"
			       "  3        75.0000  lib                      L\n"
			       "  1        25.0000  a                        m [self]\n" RULE);
}

START_TEST(recursion_counts_a_sample_once)
{
	recursive_program();
	ask_graph("csv");
	assert_ok(pp_list_add(&options.include_symbols, "f", &err));
	assert_report("", "clock,/a,/a,f,50,500,ns,50.0000,,,,,self,,\r\n"
			  "clock,/a,/a,f,90,900,ns,90.0000,,,,,total,,\r\n"
			  "clock,/a,/a,f,90,900,ns,90.0000,,,,,caller,/a,m\r\n"
			  "clock,/a,/a,f,70,700,ns,70.0000,,,,,caller,/a,g\r\n"
			  "clock,/a,/a,f,70,700,ns,70.0000,,,,,callee,/a,g\r\n");
}

START_TEST(call_graph_threshold_goes_by_totals)
{
	recursive_program();
	ask_graph("csv");
	options.threshold = 80;
	assert_ok(report(""));
	assert_has(output, ",m,100,1000,ns,100.0000,,,,,total,");
	assert_has(output, ",callee,/a,f");
	ck_assert(!strstr(output, ",g") && !strstr(output, ",L"));
}

START_TEST(call_graph_keeps_threads_and_programs_apart)
{
	name("/lib", 0, OPDB_NAME_SYMBOL, "outer");
	name("/lib", 0x100, OPDB_NAME_SYMBOL, "inner");

	const uint32_t outer = call(0, "/lib", 1);

	record((struct samples){ 1, "/a", "/lib", 0x100, .callers = outer, .tgid = 7, .tid = 7 });
	record((struct samples){ 2, "/b", "/lib", 0x100, .callers = outer, .tgid = 8, .tid = 8 });
	commit();
	ask_graph("csv");
	assert_ok(report(""));
	assert_has(output, "clock,/a,/lib,outer,1,10,ns,100.0000,7,7,0,worker,callee,/lib,inner");
	assert_has(output, "clock,/b,/lib,outer,2,20,ns,100.0000,8,8,0,worker,callee,/lib,inner");
	ask_graph("csv");
	options.merge = ~0U;
	assert_ok(report(""));
	assert_has(output, "clock,/lib,/lib,outer,3,30,ns,100.0000,,,,,callee,/lib,inner");
}

START_TEST(tree_indents_only_at_forks)
{
	recursive_program();
	ask_tree("text", false);
	assert_report("", " 100.00     0.00      100  a\n"
			  " 100.00     0.00      100  m\n"
			  "  90.00    20.00       90  |- f\n"
			  "  70.00     0.00       70  |  g\n"
			  "  70.00    30.00       70  |  f\n"
			  "  40.00     0.00       40  |  g\n"
			  "  40.00    40.00       40  |  L  (lib)\n"
			  "  10.00    10.00       10  `- L  (lib)\n");
	ask_tree("text", false);
	assert_ok(pp_options_threshold(&options, "20", &err));
	assert_ok(pp_options_depth(&options, "2", &err));
	assert_report("", " 100.00     0.00      100  a\n"
			  " 100.00     0.00      100  m\n"
			  "  90.00    20.00       90  f ...\n");
}

START_TEST(bottom_up_totals_survive_recursion)
{
	recursive_program();
	ask_tree("text", true);
	assert_ok(pp_options_depth(&options, "2", &err));
	assert_report("", "  50.00    90.00       50  f  (a)\n"
			  "  30.00    70.00       30  |- g\n"
			  "  30.00    70.00       30  |  f ...\n"
			  "  20.00    20.00       20  `- m\n"
			  "  20.00    20.00       20     a\n"
			  "\n"
			  "  50.00    50.00       50  L  (lib)\n"
			  "  40.00    40.00       40  |- g  (a)\n"
			  "  40.00    40.00       40  |  f ...\n"
			  "  10.00    10.00       10  `- m  (a)\n"
			  "  10.00    10.00       10     a\n");
}

START_TEST(only_text_trees_are_pruned_unasked)
{
	stack(999, "mf");
	stack(1, "mg");
	commit();
	ask_tree("text", false);
	assert_ok(report(""));
	ck_assert_ptr_null(strchr(output, 'g'));
	assert_has(notices, "branches under 0.5% are hidden");
	ask_tree("csv", false);
	assert_ok(report(""));
	assert_has(output, "3,1,2,clock,/a,g,1,10,0.1000,1,10,0.1000,ns,0\r\n");
}

START_TEST(very_deep_stacks_are_no_trouble)
{
	uint32_t callers = 0;

	for (int i = 0; i < DEEP; i++)
		callers = call(callers, "/a", 0);
	record((struct samples){ 1, "/a", .callers = callers });
	commit();
	for (int bottom_up = 0; bottom_up < 2; bottom_up++) {
		ask_tree("csv", bottom_up);
		assert_ok(report(""));
		ck_assert_ptr_nonnull(strstr(output, "\n50001,50000,50001,"));
	}
}

START_TEST(filters_see_the_whole_stack)
{
	recursive_program();
	ask_folded("g", "");
	assert_report("", "a;m;f;g;f;g;L 400\na;m;f;g;f 300\n");
	assert_has(notices, "--focus kept 70% of clock (70 of 100 samples)");
	ask_folded("[fg]*", "lib");
	assert_report("", "a;m;f;g;f 300\na;m;f 200\n");
	ask_folded("image:/l*", "symbol:g,symbol:lib");
	assert_report("", "a;m;L 100\n");
	assert_has(notices, "'symbol:lib' is on no stack");
	ask_folded("g", "");
	options.format = "json";
	assert_ok(report(""));
	assert_has(output, "\"image\": \"/a\", \"samples\": 30,");
	assert_has(output, "\"samples\": 100, \"weight\": 1000, \"kept_samples\": 70,");
	ask_folded("image:lob", "");
	assert_fails(report(""), "is on no stack");
	ask_folded("", "m");
	assert_fails(report(""), "--ignore leaves no samples");
}

START_TEST(filters_take_any_spelling_of_a_name)
{
	static const char *const spellings[] = { "image::load", "image::load(int, char) const",
						 "_ZNK5image4loadEic", "*::load" };

	name("/a", 0, OPDB_NAME_SYMBOL, "_ZNK5image4loadEic");
	record((struct samples){ 1, "/a", .offset = 0 });
	record((struct samples){ 1, "/a", .offset = 0x200 });
	commit();
	for (size_t i = 0; i < OP_COUNT_OF(spellings); i++) {
		ask_folded("", spellings[i]);
		assert_report("", "a;a+0x200 10\n");
		assert_has(notices, "see only the sampled function");
	}
}

START_TEST(cuts_are_one_node_with_many_reasons)
{
	stack(60, "mf");
	stack(20, "1Lf");
	stack(10, "1f");
	stack(6, "3Lf");
	stack(4, "9f");
	commit();
	ask_folded("", "");
	assert_report("", "a;m;f 600\na;[truncated];L;f 260\na;[truncated];f 140\n");
	assert_has(notices, "40% of clock (40 of 100 samples) has truncated stacks");
	assert_has(notices, "30% outran the copy of the stack, in lib (20%), a (10%); ");
	assert_has(notices, "6% met code without unwind rules, in lib (6%); ");
	assert_has(notices, "4% could not be read");
	ask_tree("json", false);
	assert_ok(report(""));
	assert_has(output, "\"truncated_samples\": 40,");
	assert_has(output, "\"reason\": \"no-rules\", \"image\": \"/lib\", \"samples\": 6,");
	ask_graph("text");
	options.debug_info = options.inlines = true;
	assert_ok(report(""));
	assert_has(notices, "has truncated stacks");
	ask_folded("", "[truncated]");
	assert_report("", "a;m;f 600\n");
	ck_assert_ptr_null(strstr(notices, "has truncated"));
}

START_TEST(each_reason_has_its_remedy)
{
	static const char *const remedies[] = {
		[OPDB_CUT_UNKNOWN] = "damaged",
		[OPDB_CUT_COPY] = "--stack-size",
		[OPDB_CUT_SIGNAL_STACK] = "does not copy the stack that was interrupted",
		[OPDB_CUT_NO_RULES] = "-XX:+PreserveFramePointer",
		[OPDB_CUT_CHAIN] = "--unwind=dwarf",
		[OPDB_CUT_DEPTH] = "kernel.perf_event_max_stack",
		[OPDB_CUT_BACKLOG] = "sample less often",
	};

	for (size_t reason = 0; reason < OP_COUNT_OF(remedies); reason++)
		stack(1, (char[]){ (char)('0' + reason), 'f', 0 });
	commit();
	ask_folded("", "");
	assert_ok(report(""));

	/* Equal shares come in the order of their reasons, a line each. */
	const char *line = strchrnul(notices, '\n');

	for (size_t reason = 0; reason < OP_COUNT_OF(remedies); reason++) {
		const char *remedy = strstr(line, remedies[reason]);

		line = strchrnul(line + 1, '\n');
		ck_assert_msg(remedy && remedy < line, "no '%s' in: %s", remedies[reason], notices);
	}
}

START_TEST(guesses_are_marked_and_split_nothing)
{
	stack(3, "mfg");
	stack(1, "mf?g");
	commit();
	ask_folded("", "");
	assert_report("", "a;m;f;g 40\n");
	assert_has(notices, "25% of clock (1 of 4 samples) has a caller guessed");
	ask_tree("text", false);
	assert_report("", " 100.00     0.00        4  a\n"
			  " 100.00     0.00        4  m\n"
			  " 100.00     0.00        4  f (guessed)\n"
			  " 100.00   100.00        4  g\n");
}

START_TEST(a_session_without_stacks_says_so)
{
	stack(1, "f");
	commit();
	ask_graph("text");
	assert_ok(report(""));
	assert_has(notices, "recorded without call stacks");
	ask_tree("json", true);
	assert_ok(report(""));
	assert_has(notices, "recorded without call stacks");
	assert_has(output, "\"stackless_percent\": 100.0000");
}

START_TEST(details_are_shares_of_their_symbol)
{
	name("/a", 0x100, OPDB_NAME_SYMBOL, "f");
	record((struct samples){ 3, "/a", .offset = 0x120 });
	record((struct samples){ 1, "/a", .offset = 0x110 });
	record((struct samples){ 1, "/a", .offset = 0x300 });
	commit();
	options.details = options.by_symbol = options.show_address = options.no_header = true;
	assert_report("", "00400100 4        80.0000  f\n"
			  "  00400110 1        25.0000\n"
			  "  00400120 3        75.0000\n"
			  "00000300 1        20.0000  a+0x300\n"
			  "  00000300 1        100.000\n");
}

START_TEST(a_flame_graph_keeps_its_width_when_weights_wrap)
{
	record((struct samples){ 1, "/a", .weight = INT64_MAX });
	record((struct samples){ 1, "/b", .weight = INT64_MAX });
	record((struct samples){ 1, "/c", .weight = 10 });
	commit();
	options.format = "svg";
	assert_ok(report(""));

	const double whole = strtod(strstr(output, " width=\"") + 8, NULL);

	assert_has(output, "<g><title>");
	for (const char *at = output; (at = strstr(at, " width=\"")); at++)
		ck_assert(strtod(at + 8, NULL) <= whole);
}

void add_tests(TCase *tests)
{
	add_session_fixture(tests);
	tcase_add_test(tests, call_graph_has_oprofiles_layout);
	tcase_add_test(tests, recursion_counts_a_sample_once);
	tcase_add_test(tests, call_graph_threshold_goes_by_totals);
	tcase_add_test(tests, call_graph_keeps_threads_and_programs_apart);
	tcase_add_test(tests, tree_indents_only_at_forks);
	tcase_add_test(tests, bottom_up_totals_survive_recursion);
	tcase_add_test(tests, only_text_trees_are_pruned_unasked);
	tcase_add_test(tests, very_deep_stacks_are_no_trouble);
	tcase_add_test(tests, filters_see_the_whole_stack);
	tcase_add_test(tests, filters_take_any_spelling_of_a_name);
	tcase_add_test(tests, cuts_are_one_node_with_many_reasons);
	tcase_add_test(tests, each_reason_has_its_remedy);
	tcase_add_test(tests, guesses_are_marked_and_split_nothing);
	tcase_add_test(tests, a_session_without_stacks_says_so);
	tcase_add_test(tests, details_are_shares_of_their_symbol);
	tcase_add_test(tests, a_flame_graph_keeps_its_width_when_weights_wrap);
}
