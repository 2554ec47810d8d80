/* Profile specs, and what is said about samples that are not there. */
#include <glob.h>
#include <sys/stat.h>

#include <opscope/file.h>

#include "tests/unit/pp_session.h"

static void three_images(void)
{
	record((struct samples){ 1, "/bin/game", .offset = 0 });
	record((struct samples){ 2, "/bin/game", "/lib/libm.so", .offset = 0 });
	record((struct samples){ 4, "/bin/sh", "/lib/libm.so", .offset = 0 });
	record((struct samples){ 8, "/bin/sh", "[kernel]", .offset = 0 });
	record((struct samples){ 16, "/bin/k", .offset = 0 });
	commit();
}

/* Each count above is one bit, so the sum says which were selected. */
static long selected(const char *spec)
{
	options.format = "json";
	assert_ok(report(spec));

	const char *samples = strstr(output, "\"samples\": ");

	return samples ? strtol(strchr(samples, ' '), NULL, 10) : -1;
}

START_TEST(image_tags_have_one_meaning)
{
	three_images();
	ck_assert_int_eq(selected("image:game"), 1 | 2);
	ck_assert_int_eq(selected("lib-image:game"), 1);
	ck_assert_int_eq(selected("lib-image:/lib/*"), 2 | 4);
	ck_assert_int_eq(selected("image:sh lib-image:libm*"), 4);
	ck_assert_int_eq(selected("libm.so"), 2 | 4);
	ck_assert_int_eq(selected("game k"), 1 | 2 | 16);
	ck_assert_int_eq(selected("[kernel]"), 8);
	ck_assert_int_eq(selected("image-exclude:game,[kernel]"), 4 | 16);
}

START_TEST(links_lead_to_the_recorded_path)
{
	three_images();
	assert_ok(op_make_dirs("root/bin", 0700, &err));
	assert_ok(op_make_dirs("root/bin/game", 0700, &err));
	ck_assert_int_eq(symlink("game", "root/bin/play"), 0);
	options.spec.root = "root";
	ck_assert_int_eq(selected("/bin/play"), 1 | 2);
	options.spec.root = "root";
	assert_ok(pp_list_split(&options.spec.image_path, "nowhere,root/bin", &err));
	ck_assert_int_eq(selected("image:play"), 1 | 2);
}

START_TEST(mistakes_are_explained)
{
	three_images();
	assert_fails(report("evnt:x"), "did you mean 'event:'");
	assert_fails(report("cpu:first"), "takes numbers or 'all'");
	assert_fails(report("image:"), "has no value");
	assert_fails(report("event:clok"), "did you mean 'clock'? The session has clock:10");
	assert_fails(report("count:11"), "the session has clock:10");
	assert_fails(report("gmae"), "did you mean 'game'");
	assert_fails(report("image:libm.so"), "write lib-image:libm.so");
	assert_fails(report("tid:1"), "not separated by thread");
	assert_fails(report("image:game lib-image:k"), "all the terms at once");
	ck_assert_str_eq(output, "");
}

START_TEST(sessions_add_up_once_each)
{
	assert_fails(report(""), "record some with");
	record((struct samples){ 1, "/a", .offset = 0 });
	commit();
	save_as("monday");
	assert_fails(report(""), "session:NAME from monday");
	record((struct samples){ 2, "/a", .offset = 0 });
	commit();
	ck_assert_int_eq(selected(""), 2);
	ck_assert_int_eq(selected("session:monday,current,./oprofile_data"), 1 | 2);
	ck_assert_int_eq(selected("session:* session-exclude:cur*"), 1);
	assert_fails(report("session-exclude:current"), "left to read");

	assert_ok(op_make_dirs("kept/var/lib", 0700, &err));
	ck_assert_int_eq(rename(OPDB_LOCAL_DIR, "kept" OPDB_SYSTEM_DIR), 0);
	ck_assert_int_eq(selected("archive:kept session:monday"), 1);
}

START_TEST(losses_are_counted_by_cause)
{
	const uint32_t clock = event("clock", 10, "", 0), faults = event("faults", 1, "", 0);

	record((struct samples){ 75, "/a", .event = clock });
	record((struct samples){ 5, "/a", .event = faults });
	assert_ok(opdb_batch_lose(&batch, clock, OPDB_LOST_OVERFLOW, 20));
	assert_ok(opdb_batch_lose(&batch, clock, OPDB_LOST_WRITE, 5));
	assert_ok(opdb_batch_lose(&batch, clock, OPDB_LOST_THROTTLED, 3));
	assert_ok(opdb_batch_lose(&batch, clock, OPDB_LOST_FILTERED, 1000));
	assert_ok(opdb_batch_lose(&batch, OPDB_ALL, "queue full", 7));
	commit();
	ck_assert_int_eq(selected(""), 75);
	assert_has(output, "\"samples\": 75, \"weight\": 750, \"lost\": 25,");
	assert_has(output, "\"samples\": 5, \"weight\": 50, \"lost\": 0,");
	assert_has(output, "{\"event\": null, \"cause\": \"queue full\", \"count\": 7}");
	assert_has(notices, "lost 20 of 100 samples (20%) of clock: buffer overflow; sample less");
	assert_has(notices, "throttled clock 3 times");
	assert_has(notices, "lost 7 records: queue full");
	ck_assert_ptr_null(strstr(notices, "filtered"));

	assert_ok(report("event:faults"));
	ck_assert_ptr_null(strstr(notices, "clock"));
}

START_TEST(a_sole_event_owns_overflows_but_not_lost_rows)
{
	record((struct samples){ 9, "/a", .offset = 0 });
	assert_ok(opdb_batch_lose(&batch, OPDB_ALL, OPDB_LOST_OVERFLOW, 1));
	assert_ok(opdb_batch_lose(&batch, OPDB_ALL, OPDB_LOST_MEMORY, 4));
	commit();
	ck_assert_int_eq(selected(""), 9);
	assert_has(output, "\"lost\": 1,");
	assert_has(notices, "lost 4 records: out of memory");
}

START_TEST(a_damaged_file_is_named_and_the_rest_reported)
{
	glob_t found;

	three_images();
	ck_assert_int_eq(glob(OPDB_LOCAL_DIR "/samples/current/*libm*", 0, NULL, &found), 0);
	ck_assert_int_eq(truncate(found.gl_pathv[0], 10), 0);
	ck_assert_int_eq(selected(""), 1 | 8 | 16);
	assert_has(notices, found.gl_pathv[0]);
	assert_has(notices, "without 6 samples");
	assert_has(output, found.gl_pathv[0]);
	assert_fails(report("libm.so"), "could be read");
	globfree(&found);
}

START_TEST(a_failed_report_keeps_the_old_file)
{
	char line[64];
	struct stat st;

	three_images();
	options.output = "out";
	options.no_header = true;
	assert_report("k", "");
	ck_assert_int_eq(chmod("out", 0600), 0);
	options.output = "out";
	assert_fails(report("absent"), "absent");
	assert_ok(op_read_line("out", line, sizeof(line)));
	assert_has(line, "16 100.000 k");

	options.output = "out";
	assert_report("", "");
	ck_assert(stat("out", &st) == 0 && (st.st_mode & 0777) == 0600);
	options.output = "/dev/full";
	assert_fails(report(""), "No space left");
}

void add_tests(TCase *tests)
{
	add_session_fixture(tests);
	tcase_add_test(tests, image_tags_have_one_meaning);
	tcase_add_test(tests, links_lead_to_the_recorded_path);
	tcase_add_test(tests, mistakes_are_explained);
	tcase_add_test(tests, sessions_add_up_once_each);
	tcase_add_test(tests, losses_are_counted_by_cause);
	tcase_add_test(tests, a_sole_event_owns_overflows_but_not_lost_rows);
	tcase_add_test(tests, a_damaged_file_is_named_and_the_rest_reported);
	tcase_add_test(tests, a_failed_report_keeps_the_old_file);
}
