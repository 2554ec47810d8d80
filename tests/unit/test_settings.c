#include "tests/unit/unit.h"

#include <fcntl.h>

#include <opscope/file.h>

#include "libop/settings.h"

#define AUTO_SETTINGS OP_AUTO(op_settings_free) struct op_settings

static char notices[4096];

static void write_file(const char *text)
{
	assert_ok(op_replace_file(AT_FDCWD, OP_SETTINGS_FILE, text, strlen(text), &err));
}

static void assert_file(const char *expected)
{
	OP_AUTO_FREE char *text = NULL;

	assert_ok(op_read_file(AT_FDCWD, OP_SETTINGS_FILE, 4096, &text, &err));
	ck_assert_str_eq(text, expected);
}

static int load(struct op_settings *settings, const char *text)
{
	OP_AUTO_FILE FILE *reply = fmemopen(notices, sizeof(notices), "w");

	if (text)
		write_file(text);
	return op_settings_load(settings, ".", &(struct op_log){ .reply = reply }, &err);
}

#define set(settings, member, value) op_settings_set(settings, OP_SETTING(member), value, &err)

static const char *const spellings[] = {
	"CHOSEN_EVENTS_0=a:1\nCHOSEN_EVENTS_1=b:2\nNR_CHOSEN=2\nSEPARATE_CPU=1\nCALLGRAPH=16\n",
	/* OProfile's own. */
	("SESSION_DIR=/var/lib/oprofile\nCHOSEN_EVENTS_0=a:1\nCHOSEN_EVENTS_1=b:2\nNR_CHOSEN=2\n"
	 "SEPARATE_LIB=0\nSEPARATE_KERNEL=0\nSEPARATE_THREAD=0\nSEPARATE_CPU=1\nVMLINUX=none\n"
	 "IMAGE_FILTER=\nCPU_BUF_SIZE=0\nCALLGRAPH=16\nXENIMAGE=none\n"),
	("\xef\xbb\xbf"
	 "CALLGRAPH=16\r\n\r\nSEPARATE_CPU=1\r\nCHOSEN_EVENTS_1=b:2\r\nCHOSEN_EVENTS_0=a:1"),
	"callgraph = 016 \rseparate-cpu:\tYes\r  chosen_events_0 a:1\rChosen_Events_10=b:2\r",
	("# Mine\n[opscope]\n; too\nexport CALLGRAPH='16' # deep\nSEPARATE_CPU=on ; why not\n"
	 "CHOSEN_EVENTS_0=\"a:1, b:2\"\nIMAGE_FILTER= # all\n"),
	("CALLGRAPH=1\nIMAGE_FILTER=/x\nCHOSEN_EVENTS_0=c\nCHOSEN_EVENTS_1=b:2\nSEPARATE_CPU=1\n"
	 "CALLGRAPH=16\nIMAGE_FILTER=\nCHOSEN_EVENTS_0=a:1\n"),
};

START_TEST(files_as_people_save_them)
{
	AUTO_SETTINGS settings = { 0 };

	assert_ok(load(&settings, spellings[_i]));
	ck_assert_str_eq(notices, "");
	ck_assert_uint_eq(settings.events.count, 2);
	ck_assert_str_eq(settings.events.at[0], "a:1");
	ck_assert_str_eq(settings.events.at[1], "b:2");
	ck_assert(settings.separate_cpu && !settings.separate_thread && !settings.images.count);
	ck_assert_uint_eq(settings.callgraph, 16);
}
END_TEST

#define TIMES_7(text) text text text text text text text
#define BEYOND_A_DOUBLE TIMES_7(TIMES_7("9999999"))

static const char *const damaged[][2] = {
	{ "\nCALLGRAPH=deep\n", "daemonrc:2: CALLGRAPH: 'deep' is not a whole number" },
	{ "CALLGRAPH", "no value; write CALLGRAPH=VALUE" },
	{ "separate-cpu # please", "no value" },
	{ "CALLGRAPH=4097", "from 0 to 4096" },
	{ "PID=-1", "'-1' is not a whole number" },
	{ "CPU_BUF_SIZE=1,000", "'1,000' is not a whole number" },
	{ "SEPARATE_CPU=2", "neither 0 nor 1" },
	{ "SYNC_INTERVAL=1,5", "not a time" },
	{ "SYNC_INTERVAL=1ms", "from 10ms to 24h" },
	{ "SYNC_INTERVAL=nan", "not a time" },
	{ "MAX_SIZE=" BEYOND_A_DOUBLE "x", "is neither a size" },
	{ "NR_CHOSEN=two", "daemonrc:1: NR_CHOSEN: 'two'" },
	{ "CGROUP=\"/a\\\"", "closing \" is missing" },
	{ "CGROUP='/a'b", "text after the closing '" },
	{ "CGROUP=/a\033b", "control character" },
	{ "CHOSEN_EVENTS_0=a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a,a", "at most 24" },
	{ "\xff\xfe"
	  "C",
	  "UTF-16" },
};

START_TEST(bad_values_are_named)
{
	AUTO_SETTINGS settings = { 0 };

	assert_fails(load(&settings, damaged[_i][0]), damaged[_i][1]);
}
END_TEST

START_TEST(an_ignored_line_stays_so_when_it_is_saved_first)
{
	static const char *const texts[] = { "\xef\xbb\xbf\xef\xbb\xbfPID=1\n",
					     "NR_CHOSEN=0\n\xff\xfe\n" };
	AUTO_SETTINGS settings = { 0 };

	assert_ok(load(&settings, texts[_i]));
	assert_ok(op_settings_save(&settings, ".", &err));
	assert_ok(load(&settings, NULL));
	ck_assert_int_eq(settings.pid, 0);
}
END_TEST

START_TEST(what_is_ignored_gets_a_notice)
{
	AUTO_SETTINGS settings = { 0 };

	assert_ok(load(&settings, "My profiler\nCALGRAPH=3\nCHOSEN_EVENTS_0=a\nCHOSEN_EVENTS_1=b\n"
				  "NR_CHOSEN=1\n"));
	ck_assert_str_eq(notices,
			 "./daemonrc:1: ignoring this line, which is not a known KEY=VALUE\n"
			 "./daemonrc:2: ignoring CALGRAPH; did you mean CALLGRAPH?\n"
			 "./daemonrc:4: ignoring CHOSEN_EVENTS_1; raise NR_CHOSEN to use it\n");
	ck_assert_uint_eq(settings.events.count, 1);
}
END_TEST

START_TEST(saving_keeps_the_rest_of_the_file)
{
	AUTO_SETTINGS settings = { 0 }, changes = { 0 };

	assert_ok(load(&settings,
		       "# Mine\r\nCHOSEN_EVENTS_0=a\r\nCHOSEN_EVENTS_1=b\r\nLATER=1 2\r\n"
		       "NR_CHOSEN=2\r\n\r\ncallgraph=3  # deep\r\nVMLINUX=none"));
	assert_ok(set(&changes, events, "c"));
	assert_ok(set(&changes, callgraph, "0"));
	assert_ok(set(&changes, sync_interval_ms, "2m"));
	op_settings_merge(&settings, &changes);
	assert_ok(op_settings_save(&settings, ".", &err));
	assert_file("# Mine\nCHOSEN_EVENTS_0=c\nNR_CHOSEN=1\nLATER=1 2\n\nCALLGRAPH=0 # deep\n"
		    "VMLINUX=none\nSYNC_INTERVAL=120s\n");
}
END_TEST

static const char *const awkward[] = { "a b", "a # b", "#a",  ";a",	  "'a'",   "\"a\" \\",
				       "a\\", "=a",    " a ", "\xc3\xa9", "a\\\\b" };

START_TEST(every_setting_comes_back_as_it_was_saved)
{
	static const char *const values[] = {
		[OP_SETTING_FLAG] = "1",	 [OP_SETTING_NUMBER] = "77",
		[OP_SETTING_SIZE] = "8 KiB",	 [OP_SETTING_CHOICE] = "FP",
		[OP_SETTING_DURATION] = "1.25s", [OP_SETTING_PERCENT] = "0.5%",
		[OP_SETTING_SPACE] = "1.5 GiB",	 [OP_SETTING_AGE] = "36h"
	};
	AUTO_SETTINGS saved = { 0 }, loaded = { 0 };

	for (const struct op_setting *row = op_setting_table; row->key; row++) {
		const char *value =
			row->kind < OP_COUNT_OF(values) ? values[row->kind] : awkward[_i];

		assert_ok(op_settings_set(&saved, row, value, &err));
		assert_ok(op_settings_set(&saved, row, value, &err));
		ck_assert(!op_settings_is_default(&saved, row));
	}
	ck_assert_uint_eq(saved.sync_interval_ms, 1250);
	assert_ok(op_settings_save(&saved, ".", &err));
	assert_ok(op_settings_save(&saved, ".", &err));
	assert_ok(load(&loaded, NULL));

	const struct op_setting *row = op_settings_differ(&saved, &loaded);

	ck_assert_msg(!row, "%s differs", row ? row->key : "");
}
END_TEST

START_TEST(a_new_target_replaces_the_old)
{
	AUTO_SETTINGS settings = { 0 }, changes = { 0 };

	assert_ok(load(&settings, "PID=7\nPID_STARTED=1@x\nCALLGRAPH=2\n"));
	assert_ok(set(&changes, cgroup, "/a"));
	op_settings_merge(&settings, &changes);
	ck_assert(!settings.pid && !settings.pid_started && settings.callgraph == 2);
	ck_assert_str_eq(settings.cgroup, "/a");
}
END_TEST

START_TEST(a_pid_is_tied_to_its_start_and_its_boot)
{
	static const struct opd_ext_options *const no_builtins[] = { NULL };
	struct op_features features = { .builtins = no_builtins };
	AUTO_SETTINGS settings = { .pid = getpid() };
	const struct op_log log = { 0 };

	assert_ok(op_settings_prepare(&settings, &features, &log, &err));
	assert_ok(op_settings_prepare(&settings, &features, &log, &err));

	char *tick = settings.pid_started, *boot = strchr(tick, '@') + 1;

	*tick ^= 1;
	assert_fails(op_settings_prepare(&settings, &features, &log, &err), "has ended");
	*tick ^= 1;
	*boot = 'x';
	assert_fails(op_settings_prepare(&settings, &features, &log, &err), "has ended");
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, files_as_people_save_them, 0, OP_COUNT_OF(spellings));
	tcase_add_loop_test(tests, bad_values_are_named, 0, OP_COUNT_OF(damaged));
	tcase_add_test(tests, what_is_ignored_gets_a_notice);
	tcase_add_loop_test(tests, an_ignored_line_stays_so_when_it_is_saved_first, 0, 2);
	tcase_add_test(tests, saving_keeps_the_rest_of_the_file);
	tcase_add_loop_test(tests, every_setting_comes_back_as_it_was_saved, 0,
			    OP_COUNT_OF(awkward));
	tcase_add_test(tests, a_new_target_replaces_the_old);
	tcase_add_test(tests, a_pid_is_tied_to_its_start_and_its_boot);
}
