/* Comparisons of sessions of known content. */
#include "libpp/noise.h"
#include "libpp/pairing.h"
#include "tests/unit/pp_session.h"

#define SIDES "{ session:old } { }"
#define SECOND UINT64_C(1000000000)

static void function(const char *app, const char *path, uint64_t offset, const char *text,
		     uint64_t count)
{
	name(path, offset, OPDB_NAME_SYMBOL, text);
	record((struct samples){ count, app, path, .offset = offset });
}

static void end_old_side(void)
{
	commit();
	save_as("old");
}

static void show_symbols(bool changes)
{
	options.by_symbol = options.no_header = true;
	options.changes = changes;
}

static void two_builds(void)
{
	function("/v1/a", "/v1/a", 0x100, "f", 300);
	function("/v1/a", "/v1/a", 0x200, "g.isra.0", 99);
	function("/v1/a", "/lib/libz.so.1.2", 0x100, "gone", 1);
	end_old_side();
	function("/v2/a", "/v2/a", 0x200, "f", 300);
	function("/v2/a", "/v2/a", 0x100, "g", 297);
	function("/v2/a", "/lib/libz.so.1.3", 0x100, "fresh", 3);
	commit();
}

START_TEST(symbols_have_oprofiles_layout)
{
	two_builds();
	options.by_symbol = true;
	assert_report(
		SIDES,
		"CPU: Abacus, speed 12.5 MHz (estimated)\n"
		"Counted clock events (Time) with a unit mask of 0x00 (No unit mask) count 10\n"
		"samples  %        diff %    image name               symbol name\n"
		"300      50.0000  -33.3333  a                        f\n"
		"297      49.5000  +100.000  a                        g\n"
		"3         0.5000  +++       libz.so.1.3              fresh\n"
		"1        ---      ---       libz.so.1.3              gone\n");
	assert_has(notices, "total weight +50.0%, beyond sampling noise; 2 of 4 rows");
}

START_TEST(oprofiles_columns_repeat_for_each_event)
{
	const uint32_t flags = OPDB_EVENT_KERNEL | OPDB_EVENT_USER;

	function("/a", "/a", 0x100, "f", 30);
	function("/a", "/a", 0x200, "g", 10);
	record((struct samples){ 8, "/a", .offset = 0x100, .event = event("miss", 10, "", flags) });
	end_old_side();
	function("/a", "/a", 0x100, "f", 20);
	function("/a", "/a", 0x200, "g", 20);
	name("/a", 0x300, OPDB_NAME_SYMBOL, "h");
	record((struct samples){ 1, "/a", .offset = 0x100, .event = event("miss", 10, "", flags) });
	record((struct samples){ 3, "/a", .offset = 0x300, .event = event("miss", 10, "", flags) });
	commit();
	options.by_symbol = true;
	assert_ok(report(SIDES));
	assert_has(output, "\nCounted miss events");
	assert_has(output, "samples  %        diff %    samples  %        diff %    symbol name\n"
			   "20       50.0000  -33.3333  1        25.0000  -75.0000  f\n"
			   "20       50.0000  +100.000  0              0        0   g\n"
			   "0              0        0   3        75.0000  +++       h\n");
	show_symbols(false);
	options.threshold = 80;
	assert_report(SIDES, "20       50.0000  -33.3333  1        25.0000  -75.0000  f\n");
}

START_TEST(oprofiles_columns_repeat_for_each_cpu)
{
	for (uint32_t side = 0; side < 2; side++) {
		name("/a", 0x100, OPDB_NAME_SYMBOL, "f");
		record((struct samples){ 4, "/a", .offset = 0x100, .tgid = 7 + side, .cpu = 2 });
		record((struct samples){ 6, "/a", .offset = 0x100, .tgid = 7 + side, .cpu = side });
		(side ? commit : end_old_side)();
	}
	options.by_symbol = true;
	assert_ok(report(SIDES));
	assert_has(output, "Samples on CPU 0\nSamples on CPU 1\nSamples on CPU 2\nsamples ");
	assert_has(output, "\n6        ---      ---       6        100.000  +++       "
			   "4        100.000        0   f\n");
	show_symbols(false);
	options.merge = PP_MERGE_CPU;
	assert_report(SIDES, "10       100.000        0   f\n");
	show_symbols(false);
	assert_report("{ cpu:1 } { cpu:2 }", "4        100.000        0   f\n");
}

START_TEST(changes_are_marked_and_come_first)
{
	two_builds();
	show_symbols(true);
	options.threshold = 1;
	assert_report(SIDES,
		      "297      49.5000  +100.000  +200.000  SW    a                        "
		      "g (was g.isra.0)\n"
		      "300      50.0000  -33.3333        0   S     a                        f\n");
	options.no_header = true;
	assert_report("lib-image:libz* " SIDES, "3        100.000        0   +200.000        "
						"libz.so.1.3 (was libz.so.1.2)\n");
}

START_TEST(a_uniform_slowdown_differs_from_a_longer_window)
{
	const uint64_t start = 1700000000 * SECOND;

	function("/a", "/a", 0x100, "f", 1000);
	batch.window = (struct opdb_window){ SECOND, 11 * SECOND, start + 10 * SECOND };
	commit();
	function("/a", "/a", 0x100, "f", 2000);
	batch.window = (struct opdb_window){ 21 * SECOND, 41 * SECOND, start + 40 * SECOND };
	commit();

	const char *const windows = "{ until:@1700000015 } { since:@1700000015 }";

	show_symbols(true);
	assert_report(windows, "2000     100.000        0         0         f\n");
	options.format = "folded";
	assert_report(windows, "a;f 20000 20000\n");
	show_symbols(true);
	options.per = "run";
	assert_report(windows, "2000     100.000        0   +100.000  W     f\n");
}

START_TEST(namesakes_stay_apart_and_builds_of_a_side_add_up)
{
	build_id = "01";
	function("/a", "/a", 0x100, "helper", 30);
	function("/a", "/a", 0x200, "helper", 10);
	record((struct samples){ 4, "/a", .offset = 0x900 });
	end_old_side();
	build_id = "02";
	function("/a", "/a", 0x300, "helper", 5);
	function("/a", "/a", 0x400, "helper", 30);
	build_id = "03";
	function("/a", "/a", 0x500, "helper", 5);
	record((struct samples){ 4, "/a", .offset = 0xa00 });
	commit();
	show_symbols(false);
	assert_report(SIDES, "30       68.1818  +200.000  helper\n"
			     "10       22.7273  -66.6667  helper\n"
			     "4         9.0909        0   (no symbols)\n");
	options.format = "folded";
	assert_report(SIDES, "a;helper 400 400\na;(no symbols) 40 40\n");
}

static void record_calls(uint64_t base, uint64_t direct, uint64_t recursive)
{
	name("/a", base, OPDB_NAME_SYMBOL, "main");
	name("/a", base + 0x100, OPDB_NAME_SYMBOL, "f");

	const uint32_t from_main = call(0, "/a", base);
	const uint32_t from_f = call(call(from_main, "/a", base + 0x100), "/a", base + 0x100);

	record((struct samples){ direct, "/a", .offset = base + 0x100, .callers = from_main });
	record((struct samples){ recursive, "/a", .offset = base + 0x100, .callers = from_f });
}

START_TEST(stacks_are_compared_in_every_shape)
{
	record_calls(0x100, 3, 1);
	end_old_side();
	record_calls(0x500, 3, 5);
	commit();
	options.format = "folded";
	assert_report(SIDES, "a;main;f;f;f 10 50\na;main;f 30 30\n");
	options.view = "tree";
	options.no_header = options.bottom_up = options.has_depth = true;
	options.depth = 1;
	assert_report(SIDES, "8        100.000        0   +100.000        f  (a)\n"
			     "5        62.5000  +150.000  +400.000        |- f\n"
			     "3        37.5000  -50.0000        0         `- main\n");
	show_symbols(false);
	options.callgraph = true;
	assert_ok(report(SIDES));
	assert_has(output, "-\n  8        100.000        0   +100.000        main\n"
			   "  5        62.5000  +150.000  +400.000        f\n"
			   "8        100.000        0   +100.000        f\n"
			   "  5        62.5000  +150.000  +400.000        f\n"
			   "  8        100.000        0   +100.000        f [total]\n-");
}

static void assert_refused(const char *spec, const char *reason)
{
	ck_assert_int_lt(report(spec), 0);
	assert_has(err.text, reason);
}

START_TEST(what_cannot_be_compared_is_refused)
{
	record((struct samples){ 1, .app = "/a" });
	end_old_side();
	record((struct samples){ 1, "/a", .event = event("faults", 1, "", 0) });
	commit();
	assert_refused(SIDES, "no event and unit mask in common (old: clock; new: faults)");
	assert_refused("{ b } {}", "the old side");
	assert_refused("{ a }", "needs two groups");
	assert_refused("{ a } { a", "not closed");
	assert_refused("{ { a", "unexpected '{'");
	assert_refused("{} {} {}", "unexpected '{'");
	assert_refused("{a} {b}", "spaces around each brace");
	options.view = "locks";
	assert_refused("{} {}", "view locks cannot be compared");
	options.changes = true;
	assert_refused("", "applies to a comparison");
}

START_TEST(a_symbol_of_one_side_is_not_called_misspelt)
{
	struct pp_list *list = _i ? &options.focus : &options.include_symbols;

	two_builds();
	show_symbols(true);
	assert_ok(pp_list_split(list, "fresh", &err));
	assert_refused(SIDES, "only the new side has samples");
	pp_list_free(list);
	assert_ok(pp_list_split(list, "gone", &err));
	assert_refused(SIDES, "only the old side has samples");
	pp_list_free(list);
	assert_ok(pp_list_split(list, "frseh", &err));
	assert_refused(SIDES, _i ? "is on no stack" : "take exact names");
}

/* Names are old up to the NULL, and new after it. Gives the partner of each old one, or '-'. */
static const char *partners(int (*pair)(struct pp_candidates *), const char *const *names,
			    size_t count)
{
	static char text[8];
	struct pp_candidate all[8];
	struct pp_candidates candidates = { .at = all };
	uint32_t nr_old = 0;

	for (uint32_t i = 0; i < count; i++)
		if (names[i])
			all[candidates.count++] =
				(struct pp_candidate){ names[i], .side = nr_old != 0,
						       .offset = i + 1 };
		else
			nr_old = i;
	assert_ok(pair(&candidates));
	memset(text, 0, sizeof(text));
	for (uint32_t i = 0; i < nr_old; i++)
		text[i] = (char)(all[i].partner == PP_NONE ? '-' : '0' + all[i].partner - nr_old);
	return text;
}

#define assert_pairs(pair, expected, ...)                                              \
	do {                                                                           \
		const char *const names[] = { __VA_ARGS__ };                           \
		ck_assert_str_eq(partners(pair, names, OP_COUNT_OF(names)), expected); \
	} while (0)

START_TEST(functions_pair_across_suffixes_and_hashes)
{
	assert_pairs(pp_pair_functions, "10", "f", "f.cold", NULL, "f.isra.0.cold", "f.isra.0");
	assert_pairs(pp_pair_functions, "0-", "f", "f.cold", NULL, "f", "f.part.0");
	assert_pairs(pp_pair_functions, "-0", "f.constprop.0", "f", NULL, "f");
	assert_pairs(pp_pair_functions, "01", "f.part.0", "g.llvm.123", NULL, "f", "g.llvm.98");
	assert_pairs(pp_pair_functions, "--", "main.partition", "f1", NULL, "main", "f2");
	assert_pairs(pp_pair_functions, "-0", "_Z1fi", "_Z1fd.isra.0", NULL, "_Z1fd");
	assert_pairs(pp_pair_functions, "0", "a::b::h0123456789abcdef", NULL, "a::b");
	assert_pairs(pp_pair_functions, "0", "_ZN3app4work17h0123456789abcdefE", NULL,
		     "_ZN3app4work17hfedcba9876543210E.llvm.7");
	assert_pairs(pp_pair_functions, "0", "_RNvCs1234_3app4work", NULL, "_RNvCs9876_3app4work");
}

START_TEST(paths_pair_across_folders_and_versions)
{
	assert_pairs(pp_pair_paths, "10", "/a/x", "/b/x", NULL, "/c/x", "/a/x");
	assert_pairs(pp_pair_paths, "-0", "/libssl.so.1.1", "/libssl.so.3.0", NULL,
		     "/libssl.so.3.2");
	assert_pairs(pp_pair_paths, "01", "/libc-2.31.so", "/python3.11", NULL, "/libc.so.6",
		     "/python3.12");
	assert_pairs(pp_pair_paths, "--", "/sha1sum", "/ext3", NULL, "/sha256sum", "/ext4");
}

static struct pp_tally tally(uint64_t samples, uint64_t each)
{
	return pp_tally_of(&(struct opdb_count){ .samples = samples, .weight = samples * each });
}

/* By hand: G is 2 (30.5 ln(30.5/45) + 59.5 ln(59.5/45)) = 9.513, and 9.96 with the other 910s. */
START_TEST(chances_go_by_samples_and_not_by_their_weight)
{
	for (uint64_t each = 1; each <= 1000000; each *= 1000) {
		const struct pp_chances chances =
			pp_chances((struct pp_tally[]){ tally(30, each), tally(60, each) },
				   (struct pp_tally[]){ tally(1000, each), tally(1000, each) }, 1);

		ck_assert_double_eq_tol(chances.weight, 0.00204, 0.00002);
		ck_assert_double_eq_tol(chances.share, 0.00160, 0.00005);
	}

	/* The same work at another rate, and one heavy sample among light ones. */
	const struct pp_tally wholes[] = { tally(1000, 100), tally(10000, 10) };

	ck_assert_double_gt(
		pp_chances((struct pp_tally[]){ tally(50, 100), tally(500, 10) }, wholes, 1).share,
		0.99);
	ck_assert_double_gt(
		pp_chances((struct pp_tally[]){ tally(0, 0), tally(1, 5000) }, wholes, 1).weight,
		0.01);
}

START_TEST(more_rows_need_more_evidence)
{
	for (int side = 0; side < 2; side++) {
		function("/a", "/a", 0x100, "f", side ? 60 : 25);
		for (uint64_t i = 0; i < 100; i++)
			function("/a", "/b", 0x100 * (i + 1), "g", 10);
		if (side)
			commit();
		else
			end_old_side();
	}
	show_symbols(true);
	assert_report("lib-image:a " SIDES, "60       100.000        0   +140.000  W     f\n");
	show_symbols(true);
	assert_ok(report(SIDES));
	assert_has(output, "+140.000        a ");
}

void add_tests(TCase *tests)
{
	add_session_fixture(tests);
	tcase_add_test(tests, symbols_have_oprofiles_layout);
	tcase_add_test(tests, oprofiles_columns_repeat_for_each_event);
	tcase_add_test(tests, oprofiles_columns_repeat_for_each_cpu);
	tcase_add_test(tests, changes_are_marked_and_come_first);
	tcase_add_test(tests, a_uniform_slowdown_differs_from_a_longer_window);
	tcase_add_test(tests, namesakes_stay_apart_and_builds_of_a_side_add_up);
	tcase_add_test(tests, stacks_are_compared_in_every_shape);
	tcase_add_test(tests, what_cannot_be_compared_is_refused);
	tcase_add_loop_test(tests, a_symbol_of_one_side_is_not_called_misspelt, 0, 2);
	tcase_add_test(tests, functions_pair_across_suffixes_and_hashes);
	tcase_add_test(tests, paths_pair_across_folders_and_versions);
	tcase_add_test(tests, chances_go_by_samples_and_not_by_their_weight);
	tcase_add_test(tests, more_rows_need_more_evidence);
}
