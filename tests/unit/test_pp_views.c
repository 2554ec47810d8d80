/* What views are given and how they are written, and events that are details or have means. */
#include "libpp/annotate_margin.h"
#include "libpp/details.h"
#include "tests/unit/pp_session.h"

#define LONG_TEXT "a name that is much too long to stand in the middle"

static void ask(const char *format, const char *view)
{
	options.format = format;
	options.view = view;
	options.no_header = strcmp(format, "csv") == 0;
}

static void add_wait(uint64_t pid, uint64_t ns, const char *app, uint32_t stack)
{
	const struct opdb_table table = {
		OPD_GAUGES, string("waits"), string("Who waited"),
		.fields = string("time\t1\tns\npid\t1\t\nwait\t1\tns\nstack\t5\t\n")
	};
	const struct opdb_context context = { string(app), 0, 0, OPDB_ALL, OPDB_ALL, OPDB_ALL };
	const int id = opdb_catalog_add(&batch.catalog, OPDB_TABLES, &table);
	const int who = opdb_catalog_add(&batch.catalog, OPDB_CONTEXTS, &context);
	const uint64_t cells[] = { pid, pid, ns, stack ? opdb_site((uint32_t)who, stack) : 0 };

	assert_ok(opdb_batch_row(&batch, (uint32_t)id, cells, OP_COUNT_OF(cells)));
}

static void three_waits(void)
{
	name("/a", 0x100, OPDB_NAME_SYMBOL, "main");
	name("/a", 0x200, OPDB_NAME_SYMBOL, "_Z5drainv");
	name("/lib", 0, OPDB_NAME_SYMBOL, "lock");
	name("/b", OPDB_DATA + 0x300, OPDB_NAME_SYMBOL, "table");
	add_wait(1, 1500, "/a", call(call(call(0, "/a", 0x110), "/a", 0x220), "/lib", 8));
	add_wait(2, 2500000000, "/b", call(0, "/b", OPDB_DATA + 0x340));
	add_wait(3, OPD_NO_VALUE.u, "/b", 0);
	record((struct samples){ 1, "/a", .offset = 0x204, .callers = call(0, "/a", 0x110) });
	record((struct samples){ 2, "/a", .offset = 0x208 });
	commit();
}

#define ROW_1 "1,1,1500,\"main;drain();lock\"\r\n"
#define ROW_2 "2,2,2500000000,table\r\n"
#define ROW_3 "3,3,,\r\n"

START_TEST(sites_come_in_every_format)
{
	three_waits();
	ask("text", "waits");
	assert_report("", "CPU: Abacus, speed 12.5 MHz (estimated)\nView waits: Who waited\n"
			  "   time (s)  pid     wait  stack\n"
			  "0.000000001    1  1.50 us  lock\n"
			  "    < drain() < main\n"
			  "0.000000002    2   2.50 s  table+0x40\n"
			  "0.000000003    3        -  -\n");
	ask("csv", "waits");
	assert_report("", ROW_1 ROW_2 ROW_3);
	ask("json", "waits");
	assert_ok(report(""));
	assert_has(output,
		   "[{\"app\": \"/a\", \"image\": \"/lib\", \"symbol\": \"lock\", \"label\": "
		   "\"lock\", \"vma\": \"0x400008\", \"symbol_offset\": 8}, {\"app\"");
	assert_has(output, "\"wait\": null, \"stack\": []}");
}

static void assert_waits(struct pp_list *list, const char *word, const char *spec, const char *rows)
{
	if (list)
		assert_ok(pp_list_split(list, word, &err));
	ask("csv", "waits");
	assert_report(spec, rows);
}

START_TEST(rows_are_selected_by_their_site)
{
	three_waits();
	assert_waits(NULL, NULL, "image:a", ROW_1);
	assert_waits(NULL, NULL, "lib-image:b", ROW_2);
	assert_waits(NULL, NULL, "image-exclude:lib", ROW_2 ROW_3);
	assert_waits(NULL, NULL, "tgid:1 a", ROW_1);
	assert_waits(NULL, NULL, "pid:1 a", ROW_1);
	assert_waits(&options.include_symbols, "table", "", ROW_2);
	assert_waits(&options.exclude_symbols, "table", "", ROW_1 ROW_3);
	assert_waits(&options.focus, "drain", "", ROW_1);
	assert_waits(&options.ignore, "main", "", ROW_2 ROW_3);
	assert_waits(&options.focus, "drian()", "", "");
	assert_has(notices, "did you mean 'drain()'");
	assert_has(notices, "has no rows");
}

/* Only a forged file has one. */
START_TEST(a_site_without_a_frame_counts_as_truncated)
{
	const struct opdb_table table = { OPD_GAUGES, string("waits"),
					  .fields = string("time\t1\tns\nstack\t5\t\n") };
	uint64_t cells[] = { 1, 0 };

	record((struct samples){ 1, "/a", .callers = call(0, "/a", 0x110) });
	cells[1] = opdb_site(0, 0);
	assert_ok(opdb_batch_row(&batch,
				 (uint32_t)opdb_catalog_add(&batch.catalog, OPDB_TABLES, &table),
				 cells, OP_COUNT_OF(cells)));
	commit();
	assert_waits(NULL, NULL, "", "1,[truncated]\r\n");
}

START_TEST(any_column_sorts)
{
	three_waits();
	assert_waits(&options.sort_columns, "wait", "", ROW_2 ROW_1 ROW_3);
	options.reverse = true;
	assert_waits(&options.sort_columns, "wait", "", ROW_1 ROW_2 ROW_3);
	options.reverse = true;
	assert_waits(&options.sort_columns, "stack", "", ROW_2 ROW_1 ROW_3);
	options.reverse = true;
	options.limit = 1;
	assert_waits(NULL, NULL, "", ROW_3);
	options.limit = 2;
	assert_waits(NULL, NULL, "", ROW_1 ROW_2);
	assert_has(notices, "the first 2 of 3 rows");
	assert_ok(pp_list_split(&options.sort_columns, "wiat", &err));
	ask("csv", "waits");
	assert_fails(report(""), "did you mean 'wait'");
}

static int add_place(void *arg, const struct opd_report_count *count)
{
	struct opd_report *host = arg;
	struct opd_frame frame = { .size = sizeof(frame) };

	assert_ok(host->describe(host, count->site, &frame, &err));
	return host->add_row(host,
			     (union opd_value[]){ { .text = LONG_TEXT },
						  { .u = frame.place },
						  { .u = frame.address },
						  { .i = -2000 },
						  { .real = 12.345 },
						  { .u = count->site } },
			     &err);
}

static int run_places(struct opd_report *host, struct op_error *error)
{
	static const struct opd_field columns[] = {
		{ "name", OPD_TEXT, NULL },	{ "place", OPD_UINT, NULL },
		{ "at", OPD_UINT, "address" },	{ "change", OPD_INT, "bytes" },
		{ "mean", OPD_REAL, "cycles" }, { "code", OPD_SITE, NULL },
	};
	struct opd_frame frame = { .size = sizeof(frame) };

	assert_fails(host->describe(host, 77, &frame, error), "not a site");
	ck_assert(host->has(host, "waits") && host->has(host, "clock") && !host->has(host, "x"));
	assert_ok(host->expect(
		host, &(struct opd_table){ .name = "waits", .fields = columns, .nr_fields = 1 },
		error));
	assert_fails(host->expect(host,
				  &(struct opd_table){
					  .name = "waits",
					  .fields = &(struct opd_field){ "pid", OPD_TEXT, NULL },
					  .nr_fields = 1 },
				  &err),
		     "field 'pid' of table 'waits' has another type");
	host->note(host, "%s at grain %d", host->demangle(host, host->args), (int)host->grain);
	assert_ok(host->set_columns(host, columns, OP_COUNT_OF(columns), error));
	return host->each_count(host, NULL, add_place, host, error);
}

static int never_started(void **state, struct opd_host *host, const char *args,
			 struct op_error *error)
{
	(void)state;
	(void)host;
	return op_fail(error, EINVAL, "started with '%s'", args);
}

START_TEST(views_get_arguments_and_places)
{
	static const struct opd_ext_view view = { sizeof(view), "places", "Where", run_places,
						  .arguments = "NAME" };
	static const struct opd_ext_view *const views[] = { &view, NULL };
	static const struct opd_ext_handlers handlers = { sizeof(handlers), never_started,
							  .ext_views = views };
	static const struct opd_ext_options feature = { sizeof(feature), "demo", "",
							.handlers = &handlers };
	static const struct opd_ext_options *const builtins[] = { &feature, NULL };

	features.builtins = builtins;
	three_waits();
	ask("text", "places:_Z1fv");
	assert_ok(report(""));
	assert_has(output, "View places: Where\nf() at grain 0\n"
			   "place        at   change  mean (cycles)  code     name\n");
	assert_has(output, "    0  0x400204  -2.0 kB           12.3  drain()  " LONG_TEXT "\n"
			   "    < main\n");
	assert_has(output, "\n    0  0x400208");
	ask("csv", "places:x");
	options.details = true;
	assert_ok(report(""));
	assert_has(output, ",0x400208,-2000,12.345,drain()\r\n");
	assert_has(output, "\",0,0x40020");
	assert_has(output, "\",1,0x40020");
	assert_has(notices, "x at grain 2");
	ask("json", "places:x");
	assert_ok(report(""));
	assert_has(output, "\"notes\": [\"x at grain 0\"]");
	ask("text", "waits:x");
	assert_fails(report(""), "view waits takes no arguments");
	ask("text", "help");
	assert_ok(report(""));
	assert_has(output, "--view=places:NAME\nTables of this session:\n  table:waits ");
	ask("text", "help");
	assert_ok(report("session:none"));
	assert_has(output, "  places               Where\n");
}

static uint32_t derived(const char *text, uint32_t flags)
{
	const struct opdb_event entry = { .name = string(text),
					  .unit = string("cycles"),
					  .feature = string("demo"),
					  .flags = flags };

	return (uint32_t)opdb_catalog_add(&batch.catalog, OPDB_EVENTS, &entry);
}

static void derived_events(void)
{
	const uint32_t hit = derived("HIT", OPDB_EVENT_DETAIL), all = derived("ALL", 0);
	const uint32_t delay = derived("DELAY", OPDB_EVENT_MEAN);

	name("/a", 0, OPDB_NAME_SYMBOL, "f");
	name("/a", 0x100, OPDB_NAME_SYMBOL, "g");
	record((struct samples){ 50, "/a", .event = hit });
	record((struct samples){ 90, "/a", .event = all });
	record((struct samples){ 4, "/a", .weight = 100, .event = delay });
	record((struct samples){ 1, "/a", .offset = 0x100, .weight = 300, .event = delay });
	assert_ok(opdb_batch_lose(&batch, OPDB_ALL, OPDB_LOST_OVERFLOW, 10));
	commit();
}

START_TEST(details_wait_to_be_asked_for)
{
	derived_events();
	assert_ok(report(""));
	ck_assert_ptr_null(strstr(output, "HIT"));
	assert_has(notices, "1 more event has samples; choose by name or glob, as in event:HIT");
	assert_has(notices, "lost 10 of at least 100 samples (at most 10%) of all events");
	assert_ok(report("event:h*"));
	assert_has(output, "Counted HIT");
	ck_assert_ptr_null(strstr(output, "DELAY"));
	assert_ok(pp_list_add(&options.ratios, "HIT/ALL", &err));
	assert_ok(report(""));
	assert_has(output, "Counted HIT");
	options.format = "csv";
	assert_ok(report(""));
	assert_has(output, "\nHIT,");
	options.format = "folded";
	assert_report("", "a;f 900\n");
}

START_TEST(the_page_has_the_losses_of_no_one_event)
{
	derived_events();
	options.format = "html";
	assert_ok(report(""));
	assert_has(output, "\"lost_of_any\":10,");
}

START_TEST(details_alone_are_shown)
{
	record((struct samples){ 5, "/a", .event = derived("HIT", OPDB_EVENT_DETAIL) });
	commit();
	assert_ok(report(""));
	assert_has(output, "Counted HIT");
}

START_TEST(a_latency_has_a_mean)
{
	derived_events();
	options.by_symbol = true;
	assert_ok(report("event:DELAY"));
	assert_has(output, "samples  %        mean     symbol name\n"
			   "1        75.0000  300.0    g\n"
			   "4        25.0000  25.0     f\n");
	assert_ok(report("event:DELAY"));
	assert_has(output, "  samples|      %|   mean|\n--------------------------\n"
			   "        5 100.000    80.0 a\n");
	options.by_symbol = options.no_header = true;
	options.limit = 1;
	assert_report("event:DELAY", "1        75.0000  300.0    g\n");
}

START_TEST(a_margin_with_a_mean_has_titles)
{
	OP_AUTO(pp_selection_free) struct pp_selection selection = { 0 };
	OP_AUTO(pp_profile_free) struct pp_profile profile = { 0 };
	OP_AUTO(pp_margin_free) struct pp_margin margin = { 0 };
	OP_AUTO_FREE char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	record((struct samples){ 9, "/a", .event = derived("X_ALL", 0) });
	record((struct samples){ 7, "/a", .event = derived("X_HIT", OPDB_EVENT_DETAIL) });
	record((struct samples){ 5, "/b", .event = derived("X_MISPREDICTED_JUMP", 0) });
	record((struct samples){ 2, "/a", .weight = 75,
				 .event = derived("X_DELAY", OPDB_EVENT_MEAN) });
	commit();
	assert_ok(pp_select(&selection, &options, &err));
	pp_hide_details(&selection, NULL);
	assert_ok(pp_profile_build(&profile, &selection, &err));
	assert_ok(pp_margin_init(&margin, &profile, &err));
	pp_margin_put_legend(&margin, out);
	pp_margin_put_titles(&margin, out);
	pp_margin_add_row(&margin, profile.rows.at);
	pp_margin_put(&margin, out);
	pp_margin_add_row(&margin, profile.rows.at);
	pp_margin_put_figures(&margin, out);
	fclose(out);
	ck_assert_str_eq(text, "\nThe margin, from the left:\n"
			       "  X_ALL: count, %\n"
			       "  X_MISPREDICTED_JUMP: count\n"
			       "  X_DELAY: count, % of all cycles, mean cycles\n"
			       "              MISPRED                       :\n"
			       "  ALL            JUMP DELAY                 :\n"
			       "count       %   count count       %    mean :\n"
			       "    9 100.000       .     2 100.000    37.5 :"
			       "ALL 9 (100.0%), DELAY 2 (100.0%, mean 37.5) ");
}

void add_tests(TCase *tests)
{
	add_session_fixture(tests);
	tcase_add_test(tests, sites_come_in_every_format);
	tcase_add_test(tests, rows_are_selected_by_their_site);
	tcase_add_test(tests, a_site_without_a_frame_counts_as_truncated);
	tcase_add_test(tests, any_column_sorts);
	tcase_add_test(tests, views_get_arguments_and_places);
	tcase_add_test(tests, details_wait_to_be_asked_for);
	tcase_add_test(tests, the_page_has_the_losses_of_no_one_event);
	tcase_add_test(tests, details_alone_are_shown);
	tcase_add_test(tests, a_latency_has_a_mean);
	tcase_add_test(tests, a_margin_with_a_mean_has_titles);
}
