#include "tests/unit/unit.h"

#include <fcntl.h>

#include <opscope/file.h>
#include <opscope/text.h>

struct op_error err;

static void enter_new_folder(void)
{
	char name[] = "XXXXXX";

	ck_assert(mkdtemp(name) && chdir(name) == 0);
}

static int count_failures(SRunner *runner)
{
	OP_AUTO_FREE TestResult **results = srunner_failures(runner);
	int failed = 0;

	for (int i = 0; i < srunner_ntests_failed(runner); i++)
		failed += !op_starts_with(tr_msg(results[i]), SKIP_MARK);
	return failed;
}

int main(int argc, char **argv)
{
	char scratch[] = "/tmp/opscope-unit-XXXXXX";

	if (argc < 1 || !mkdtemp(scratch) || chdir(scratch) < 0)
		return 2;

	Suite *suite = suite_create(op_basename(argv[0]));
	TCase *tests = tcase_create("all");
	SRunner *runner = srunner_create(suite);

	tcase_set_timeout(tests, 120);
	tcase_add_checked_fixture(tests, enter_new_folder, NULL);
	add_tests(tests);
	suite_add_tcase(suite, tests);
	srunner_run_all(runner, CK_ENV);

	int failed = count_failures(runner);

	srunner_free(runner);
	op_remove_tree(AT_FDCWD, scratch);
	return failed ? 1 : 0;
}
