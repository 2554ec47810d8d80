#include "tests/unit/unit.h"

#include <fcntl.h>

#include "libop/file.h"

struct op_error err;

static void enter_new_folder(void)
{
	char name[] = "XXXXXX";

	ck_assert(mkdtemp(name) && chdir(name) == 0);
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

	int failed = srunner_ntests_failed(runner);

	srunner_free(runner);
	op_remove_tree(AT_FDCWD, scratch);
	return failed ? 1 : 0;
}
