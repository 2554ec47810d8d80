#include "libop/cpuset.h"
#include "tests/unit/unit.h"

START_TEST(a_list_is_walked_in_order)
{
	static const unsigned int expected[] = { 0, 62, 63, 64, 65, 700, OP_MAX_CPUS - 1 };
	struct op_cpuset set;
	size_t next = 0;

	assert_ok(op_cpuset_parse(&set, "700,62-65,0,64,8191", &err));
	ck_assert_uint_eq(op_cpuset_count(&set), OP_COUNT_OF(expected));
	op_cpuset_each(cpu, &set)
		ck_assert(next < OP_COUNT_OF(expected) && cpu == expected[next++]);
	ck_assert_uint_eq(next, OP_COUNT_OF(expected));
	ck_assert(op_cpuset_has(&set, 700) && !op_cpuset_has(&set, 701));
}

START_TEST(empty_and_full_sets)
{
	struct op_cpuset set;

	op_cpuset_fill(&set);
	ck_assert_uint_eq(op_cpuset_count(&set), OP_MAX_CPUS);
	ck_assert(!op_cpuset_has(&set, OP_MAX_CPUS));
	assert_ok(op_cpuset_parse(&set, "", &err));
	ck_assert_uint_eq(op_cpuset_next(&set, 0), OP_MAX_CPUS);
}

START_TEST(a_bad_list_is_quoted)
{
	static const char *const bad[] = { "x",	   "3-1", "1-",	  "-1",
					   "1,,2", "1 2", "8192", "0-99999999999999999999" };
	struct op_cpuset set;

	for (size_t i = 0; i < OP_COUNT_OF(bad); i++)
		assert_fails(op_cpuset_parse(&set, bad[i], &err), bad[i]);
}

START_TEST(the_online_set_agrees_with_libc)
{
	struct op_cpuset set;

	assert_ok(op_cpuset_online(&set, &err));
	ck_assert_int_eq(op_cpuset_count(&set), sysconf(_SC_NPROCESSORS_ONLN));
}

void add_tests(TCase *tests)
{
	tcase_add_test(tests, a_list_is_walked_in_order);
	tcase_add_test(tests, empty_and_full_sets);
	tcase_add_test(tests, a_bad_list_is_quoted);
	tcase_add_test(tests, the_online_set_agrees_with_libc);
}
