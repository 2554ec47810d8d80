#include <opscope/pool.h>

#include "tests/unit/unit.h"

START_TEST(ids_count_up_from_the_empty_text)
{
	OP_AUTO(op_pool_free) struct op_pool pool = { 0 };

	ck_assert_str_eq(op_pool_text(&pool, 0), "");
	ck_assert_int_eq(op_pool_add(&pool, ""), 0);
	ck_assert_int_eq(op_pool_add(&pool, "main"), 1);
	ck_assert_int_eq(op_pool_add(&pool, "mai"), 2);
	ck_assert_int_eq(op_pool_add_n(&pool, "mainly", 4), 1);
	ck_assert_uint_eq(op_pool_count(&pool), 3);
}

START_TEST(text_stays_in_place_as_the_pool_grows)
{
	OP_AUTO(op_pool_free) struct op_pool pool = { 0 };
	const char *first = op_pool_text(&pool, (uint32_t)op_pool_add(&pool, "name0"));
	char name[32];

	for (int i = 0; i < 40000; i++) {
		snprintf(name, sizeof(name), "name%d", i % 20000);
		if (op_pool_add(&pool, name) != i % 20000 + 1)
			ck_abort_msg("%s has the wrong id", name);
	}
	ck_assert_ptr_eq(op_pool_text(&pool, 1), first);
	ck_assert_str_eq(first, "name0");
	ck_assert_str_eq(op_pool_text(&pool, 20000), "name19999");
}

START_TEST(text_of_any_length_is_kept_whole)
{
	OP_AUTO(op_pool_free) struct op_pool pool = { 0 };
	static char text[100000];

	memset(text, 'x', sizeof(text));
	for (size_t size = 1024; size < sizeof(text); size *= 2)
		for (size_t near = size - 1; near <= size + 1; near++) {
			int id = op_pool_add_n(&pool, text, near);

			ck_assert_uint_eq(strlen(op_pool_text(&pool, (uint32_t)id)), near);
		}
}

START_TEST(a_cleared_pool_starts_again)
{
	OP_AUTO(op_pool_free) struct op_pool pool = { 0 };

	op_pool_add(&pool, "one");
	op_pool_add(&pool, "two");
	op_pool_clear(&pool);
	ck_assert_uint_eq(op_pool_count(&pool), 1);
	ck_assert_int_eq(op_pool_add(&pool, "two"), 1);
}

void add_tests(TCase *tests)
{
	tcase_add_test(tests, ids_count_up_from_the_empty_text);
	tcase_add_test(tests, text_stays_in_place_as_the_pool_grows);
	tcase_add_test(tests, text_of_any_length_is_kept_whole);
	tcase_add_test(tests, a_cleared_pool_starts_again);
}
