/* What unit tests share. Each test program defines add_tests(); main is here. */
#ifndef TESTS_UNIT_H
#define TESTS_UNIT_H

#include <check.h>
#include <string.h>

#include <opscope/error.h>

/* Each test runs in its own process, in an empty folder, with this at hand. */
extern struct op_error err;

void add_tests(TCase *tests);

/* Check knows no skips, so one is a failure with a mark that main and tests/run.py look for. */
#define SKIP_MARK "skipped: "
#define skip_test(reason) ck_abort_msg(SKIP_MARK "%s", reason)

#define assert_ok(call) ck_assert_msg((call) >= 0, "%s: %s", #call, err.text)

#define assert_fails(call, words)                                                           \
	do {                                                                                \
		ck_assert_msg((call) < 0, "%s succeeded", #call);                           \
		ck_assert_msg(strstr(err.text, words), "'%s' lacks '%s'", err.text, words); \
	} while (0)

#endif
