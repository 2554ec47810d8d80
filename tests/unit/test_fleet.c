#include "libfleet/plan.h"
#include "libfleet/wire.h"
#include "tests/unit/unit.h"

#define NR_SYNCS 96
#define SYNC_TIME (100 * OP_SEC)

START_TEST(literals_hold_any_bytes)
{
	OP_AUTO(op_buf_free) struct op_buf sql = { 0 };

	fleet_sql_bytes(&sql, "a'\\\t\0\377", 6);
	op_put_bytes(&sql, "", 1);
	ck_assert_str_eq((char *)sql.bytes, "'a\\x27\\x5c\\x09\\x00\\xff'");
}
END_TEST

static void add(struct fleet_runs *runs, uint64_t first, uint64_t last)
{
	const struct fleet_run run = { first, last, .middle = (first + last + 1) * SYNC_TIME / 2 };

	ck_assert_int_eq(op_vec_push(runs, run), 0);
}

static void assert_sends_only(struct fleet_plan *plan, uint64_t now, uint64_t first, uint64_t last)
{
	ck_assert_int_eq(fleet_plan_make(plan, now), 0);
	ck_assert_uint_eq(plan->send.count, 1);
	ck_assert_uint_eq(plan->send.at[0].first, first);
	ck_assert_uint_eq(plan->send.at[0].last, last);
}

START_TEST(windows_of_racing_pushes_are_covered)
{
	OP_AUTO(fleet_plan_free) struct fleet_plan plan = { 0 };

	for (uint64_t sync = 0; sync < 6; sync++)
		add(&plan.local, sync, sync);
	add(&plan.held, 0, 0);
	add(&plan.held, 1, 3);
	add(&plan.held, 3, 5);
	assert_sends_only(&plan, 0, 1, 5);
}
END_TEST

START_TEST(a_summary_takes_no_window_of_other_labels)
{
	OP_AUTO(fleet_plan_free) struct fleet_plan plan = { 0 };

	for (uint64_t sync = 0; sync < 40; sync++) {
		add(&plan.local, sync, sync);
		add(&plan.held, sync, sync);
		plan.held.at[sync].is_foreign = sync < 3;
	}
	assert_sends_only(&plan, FLEET_HOUR, 3, 35);
	ck_assert(plan.send.at[0].is_summary);
}
END_TEST

/* Every sync so far must be in exactly one outermost window, with summaries or without. */
static void assert_each_once(const struct fleet_runs *server, uint64_t nr_syncs)
{
	bool is_held[NR_SYNCS] = { 0 };

	op_vec_each(a, server) {
		for (uint64_t sync = a->first; sync <= a->last; sync++)
			is_held[sync] |= !a->is_summary;
		op_vec_each(b, server)
			if (a->first < b->first && b->first <= a->last && a->last < b->last)
				ck_abort_msg("two windows overlap");
	}
	ck_assert(!memchr(is_held, false, nr_syncs));
}

START_TEST(windows_nest_however_history_is_merged)
{
	struct fleet_runs server = { 0 };
	bool is_edge[NR_SYNCS];
	unsigned int seed = (unsigned int)_i;

	memset(is_edge, true, sizeof(is_edge));
	for (uint64_t stored = 6; stored <= NR_SYNCS; stored += 6) {
		OP_AUTO(fleet_plan_free) struct fleet_plan plan = { 0 };

		for (uint64_t first = 0, sync = 0; sync < stored; sync++) {
			is_edge[sync] &= sync == stored - 1 || rand_r(&seed) % 6;
			if (is_edge[sync]) {
				add(&plan.local, first, sync);
				first = sync + 1;
			}
		}
		op_vec_each(run, &server)
			add(&plan.held, run->first, run->last);
		ck_assert_int_eq(fleet_plan_make(&plan, stored * SYNC_TIME), 0);
		ck_assert_uint_eq(plan.stuck_until, 0);
		op_vec_each(run, &plan.send)
			ck_assert_int_eq(op_vec_push(&server, *run), 0);
		assert_each_once(&server, stored);
	}
	op_vec_free(&server);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, literals_hold_any_bytes);
	tcase_add_test(tests, windows_of_racing_pushes_are_covered);
	tcase_add_test(tests, a_summary_takes_no_window_of_other_labels);
	tcase_add_loop_test(tests, windows_nest_however_history_is_merged, 0, 40);
}
