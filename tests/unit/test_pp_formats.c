/* JSON, CSV, folded stacks and views. */
#include <math.h>

#include "tests/unit/pp_session.h"

static void ask(const char *format, const char *view)
{
	options.format = format;
	options.view = view;
	options.by_symbol = true;
}

static void awkward_names(void)
{
	name("/a", 0, OPDB_NAME_SYMBOL, "=cmd|\"x\";\n\xff\xc3\xa9");
	record((struct samples){ 3, "/a", .tgid = 7, .tid = 8, .cpu = 1 });
	record((struct samples){ 1, "/a", .offset = 0x200, .tgid = 7, .tid = 8, .cpu = 1 });
	commit();
}

START_TEST(json_holds_any_name)
{
	awkward_names();
	ask("json", NULL);
	assert_ok(report(""));
	assert_has(output, "\"symbol\": \"=cmd|\\\"x\\\";\\u000a\\\\xff\xc3\xa9\"");
	assert_has(output,
		   "{\"event\": \"clock\", \"app\": \"/a\", \"image\": \"/a\", "
		   "\"symbol\": null, \"label\": \"a+0x200\", \"offset\": 512, \"tgid\": 7, "
		   "\"tid\": 8, \"thread\": \"worker\", \"cpu\": 1, \"samples\": 1, "
		   "\"weight\": 10,");
}

START_TEST(csv_keeps_names_as_text)
{
	awkward_names();
	ask("csv", NULL);
	assert_report("",
		      "event,app,image,symbol,samples,weight,unit,percent,tgid,tid,cpu,thread\r\n"
		      "clock,/a,/a,\"'=cmd|\"\"x\"\";\\x0a\\xff\xc3\xa9\",3,30,ns,75.0000,7,8,1,"
		      "worker\r\n"
		      "clock,/a,/a,a+0x200,1,10,ns,25.0000,7,8,1,worker\r\n");
}

START_TEST(folded_names_cannot_break_a_line)
{
	awkward_names();
	ask("folded", NULL);
	assert_report("", "a;=cmd|\"x\":\\x0a\\xff\xc3\xa9 30\na;a+0x200 10\n");
}

START_TEST(folded_stacks_join_call_sites)
{
	event("never-sampled", 1, "", 0);

	const uint32_t clock = event("clock", 10, "", 0), faults = event("faults", 1, "", 0);

	name("/a", 0x100, OPDB_NAME_SYMBOL, "main");
	name("/a", 0x200, OPDB_NAME_SYMBOL, "_Z4workv");
	name("/lib", 0, OPDB_NAME_SYMBOL, "leaf");
	for (uint64_t site = 0x110; site < 0x114; site++)
		record((struct samples){ 1, "/a", "/lib", .event = clock,
					 .callers = call(call(0, "/a", site), "/a", 0x220) });
	record((struct samples){ 2, "/a", OPDB_UNKNOWN, .offset = 0x999, .event = clock,
				 .callers = call(0, OPDB_TRUNCATED, 0) });
	record((struct samples){ 9, "/a", "/lib", .event = faults });
	commit();
	ask("folded", NULL);
	assert_report("", "a;main;work();leaf 40\na;[truncated];[unknown] 20\n");
	assert_has(notices, "stacks of clock");
	ask("folded", NULL);
	assert_report("event:faults", "a;leaf 90\n");
}

static void add_job(const char *fields, const uint64_t *cells, size_t count)
{
	const struct opdb_table table = { OPD_GAUGES, string("jobs"), .fields = string(fields) };
	int id = opdb_catalog_add(&batch.catalog, OPDB_TABLES, &table);

	assert_ok(id);
	assert_ok(opdb_batch_row(&batch, (uint32_t)id, cells, count));
}

/* The second row is from a release that had added two fields. */
static void two_jobs(void)
{
	add_job("time\t1\tns\ntid\t1\t\nload\t4\t\n",
		(uint64_t[]){ 5, 7, (union opd_value){ .real = NAN }.u }, 3);
	commit();
	add_job("time\t1\tns\ntid\t1\t\nname\t3\t\nchange\t2\t\nload\t4\t\n",
		(uint64_t[]){ 1000, 8, string("-x"), (uint64_t)-3,
			      (union opd_value){ .real = 0.5 }.u },
		5);
	name("/a", 0, OPDB_NAME_SYMBOL, "spin");
	record((struct samples){ 3, "/a", .offset = 0 });
	commit();
}

START_TEST(any_table_is_a_view)
{
	two_jobs();
	ask("text", "jobs");
	assert_report("", "CPU: Abacus, speed 12.5 MHz (estimated)\nView jobs\n"
			  "   time (s)  tid  name  change   load\n"
			  "0.000000005    7             0      -\n"
			  "0.000001000    8  -x        -3  0.500\n");
	ask("csv", "jobs");
	assert_report("tid:8", "time,tid,name,change,load\r\n1000,8,'-x,-3,0.5\r\n");
	ask("json", "jobs");
	assert_ok(report("tid:7"));
	assert_has(output,
		   "\"rows\": [\n  {\"time\": 5, \"tid\": 7, \"name\": \"\", \"change\": 0, "
		   "\"load\": null}]}\n");
	ask("text", "jbos");
	assert_fails(report(""), "did you mean 'jobs'");
	ask("folded", "jobs");
	assert_fails(report(""), "use text, json or csv");
}

static int show_count(void *arg, const struct opd_report_count *count)
{
	struct opd_report *host = arg;

	return host->add_row(
		host, (union opd_value[]){ { .text = count->symbol }, { .u = count->weight } },
		&err);
}

static int show_first_row(void *arg, const union opd_value *values)
{
	struct opd_report *host = arg;

	assert_fails(host->each_count(host, NULL, show_count, host, &err), "from a visitor");
	return host->add_row(host, values, &err) ?: 1;
}

static int run_summary(struct opd_report *host, struct op_error *error)
{
	static const struct opd_field columns[] = { { "what", OPD_TEXT, NULL },
						    { "total_ns", OPD_UINT, "ns" } };

	assert_fails(host->add_row(host, NULL, error), "before set_columns");
	assert_ok(host->set_columns(host, columns, 2, error));
	assert_ok(host->each_count(host, "clock", show_count, host, error));
	assert_ok(host->each_count(host, "other", show_count, host, error));
	ck_assert_int_eq(host->each_row(host, "jobs", (const char *[]){ "name", "time", NULL },
					show_first_row, host, error),
			 1);
	return 0;
}

static int run_broken(struct opd_report *host, struct op_error *error)
{
	return host->each_row(host, "jobs", (const char *[]){ "colour", NULL }, show_first_row,
			      host, error);
}

static int never_started(void **state, struct opd_host *host, const char *args,
			 struct op_error *error)
{
	(void)state;
	(void)host;
	return op_fail(error, EINVAL, "started with '%s'", args);
}

START_TEST(features_bring_views)
{
	static const struct opd_ext_view summary = { sizeof(summary), "jobs", "",
						     .run = run_summary };
	static const struct opd_ext_view broken = { sizeof(broken), "broken", "",
						    .run = run_broken };
	static const struct opd_ext_view *const views[] = { &summary, &broken, NULL };
	static const struct opd_ext_handlers handlers = { sizeof(handlers), never_started,
							  .ext_views = views };
	static const struct opd_ext_options feature = { sizeof(feature), "demo", "", &handlers,
							NULL };
	static const struct opd_ext_options *const builtins[] = { &feature, NULL };

	features.builtins = builtins;
	two_jobs();
	ask("text", "jobs");
	assert_ok(report(""));
	assert_has(output, "\nwhat  total_ns\nspin     30 ns\n          5 ns\n");
	ask("csv", "table:jobs");
	assert_ok(report(""));
	assert_has(output, "time,tid,name");
	ask("text", "broken");
	assert_fails(report(""), "view broken: table 'jobs' has no field 'colour'");
	ask("text", "zzzzzzzz");
	assert_fails(report(""),
		     "the views are jobs, broken, tree, timeline; a plug-in's own need it");
}

void add_tests(TCase *tests)
{
	add_session_fixture(tests);
	tcase_add_test(tests, json_holds_any_name);
	tcase_add_test(tests, csv_keeps_names_as_text);
	tcase_add_test(tests, folded_names_cannot_break_a_line);
	tcase_add_test(tests, folded_stacks_join_call_sites);
	tcase_add_test(tests, any_table_is_a_view);
	tcase_add_test(tests, features_bring_views);
}
