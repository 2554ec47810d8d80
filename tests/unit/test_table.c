#include <opscope/table.h>
#include <opscope/vec.h>

#include "tests/unit/unit.h"

struct pair {
	uint64_t key, value;
};

#define AUTO_TABLE(name) OP_AUTO(op_table_free) struct op_table name = OP_MAP(struct pair, value)

static struct pair *get(struct op_table *table, uint64_t key)
{
	return op_table_get(table, &key);
}

static struct pair *find(const struct op_table *table, uint64_t key)
{
	return op_table_find(table, &key);
}

START_TEST(entries_are_zeroed_and_lie_in_order_of_arrival)
{
	AUTO_TABLE(table);
	uint64_t next = 0;

	ck_assert_ptr_null(find(&table, 0));
	for (uint64_t i = 0; i < 2000; i++)
		get(&table, (i % 1000) << 40)->value++;
	op_table_each(struct pair, pair, &table) {
		ck_assert_uint_eq(op_table_id(&table, pair), next);
		ck_assert_uint_eq(pair->key, next++ << 40);
		ck_assert_uint_eq(pair->value, 2);
	}
	ck_assert_uint_eq(next, 1000);
}

/* Few keys make probes wrap around the end of the index; many make it grow. */
START_TEST(random_changes_agree_with_a_plain_array)
{
	static uint64_t model[4096];
	const unsigned int nr_keys = 16U << (4 * _i);
	unsigned int seed = 1, count = 0;
	AUTO_TABLE(table);

	for (uint64_t step = 1; step < 200000; step++) {
		unsigned int key = (unsigned int)rand_r(&seed) % nr_keys;
		struct pair *pair = find(&table, key);

		if ((pair ? pair->value : 0) != model[key] || table.count != count)
			ck_abort_msg("key %u differs at step %ju", key, (uintmax_t)step);
		if (pair && rand_r(&seed) % 2) {
			op_table_remove(&table, pair);
			model[key] = 0;
			count--;
		} else {
			get(&table, key)->value = model[key] = step;
			count += !pair;
		}
	}
}

START_TEST(an_appended_entry_is_never_found)
{
	AUTO_TABLE(table);

	get(&table, 1)->value = 10;
	get(&table, 2)->value = 20;
	op_table_append(&table, &(struct pair){ 2, 21 });
	op_table_append(&table, &(struct pair){ 3, 30 });
	ck_assert_ptr_null(find(&table, 3));

	op_table_remove(&table, op_table_at(&table, 2));
	ck_assert_uint_eq(find(&table, 2)->value, 20);
	op_table_remove(&table, find(&table, 1));
	ck_assert_uint_eq(((struct pair *)op_table_at(&table, 0))->value, 30);
	ck_assert_ptr_null(find(&table, 3));
	ck_assert_uint_eq(table.count, 2);
}

START_TEST(a_cleared_or_freed_table_can_be_used_again)
{
	AUTO_TABLE(table);

	get(&table, 7)->value = 1;
	op_table_clear(&table);
	ck_assert_ptr_null(find(&table, 7));
	ck_assert_uint_eq(get(&table, 7)->value++, 0);
	op_table_free(&table);
	ck_assert_uint_eq(get(&table, 7)->value, 0);
}

static int by_value(const void *a, const void *b)
{
	return OP_COMPARE(*(const int *)a, *(const int *)b);
}

START_TEST(a_vector_grows_removes_and_sorts)
{
	OP_VEC(int) numbers = { 0 };
	int next = 0;

	op_vec_sort(&numbers, by_value);
	for (int i = 1000; i >= 0; i--)
		ck_assert_int_eq(op_vec_push(&numbers, i), 0);
	op_vec_remove(&numbers, &numbers.at[0]);
	op_vec_sort(&numbers, by_value);
	op_vec_each(number, &numbers)
		ck_assert_int_eq(*number, next++);
	ck_assert_int_eq(next, 1000);
	op_vec_free(&numbers);
}

void add_tests(TCase *tests)
{
	tcase_add_test(tests, entries_are_zeroed_and_lie_in_order_of_arrival);
	tcase_add_loop_test(tests, random_changes_agree_with_a_plain_array, 0, 3);
	tcase_add_test(tests, an_appended_entry_is_never_found);
	tcase_add_test(tests, a_cleared_or_freed_table_can_be_used_again);
	tcase_add_test(tests, a_vector_grows_removes_and_sorts);
}
