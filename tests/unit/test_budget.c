#include "daemon/budget.h"
#include "tests/unit/unit.h"

/* A daemon whose load is @fixed, and @at_full_rate more when it is not slowed down. */
static unsigned int settle(unsigned int slowdown, double fixed, double at_full_rate)
{
	struct opd_budget budget = { 0 };

	for (int period = 0; period < 20; period++)
		slowdown = opd_budget_judge(&budget, slowdown, fixed + at_full_rate / slowdown);
	for (int period = 0; period < 20; period++)
		ck_assert_uint_eq(
			opd_budget_judge(&budget, slowdown, fixed + at_full_rate / slowdown),
			slowdown);
	return slowdown;
}

START_TEST(the_rate_settles_within_the_budget_and_comes_back)
{
	ck_assert_uint_eq(settle(1, 0.1, 0.8), 1);
	ck_assert_uint_eq(settle(1, 0.1, 1.5), 2);
	ck_assert_uint_eq(settle(1, 0.1, 6), 8);
	ck_assert_uint_eq(settle(1, 3, 1), OPD_MAX_SLOWDOWN);
	ck_assert_uint_eq(settle(OPD_MAX_SLOWDOWN, 0.1, 0.1), 1);
}
END_TEST

START_TEST(one_dear_period_changes_nothing)
{
	struct opd_budget budget = { 0 };

	for (int period = 0; period < 10; period++)
		ck_assert_uint_eq(opd_budget_judge(&budget, 1, period % 2 ? 0.5 : 100), 1);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, the_rate_settles_within_the_budget_and_comes_back);
	tcase_add_test(tests, one_dear_period_changes_nothing);
}
