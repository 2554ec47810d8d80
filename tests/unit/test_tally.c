/* The tally's account of losses, when there is no memory to keep it in. */
#include "daemon/tally.h"
#include "tests/unit/unit.h"

#define EVENT 0

static const struct op_settings settings;
static struct opd_tally tally;
static bool is_short;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
__typeof__(opdb_batch_lose) __real_opdb_batch_lose, __wrap_opdb_batch_lose;
__typeof__(opdb_catalog_import) __real_opdb_catalog_import, __wrap_opdb_catalog_import;

int __wrap_opdb_batch_lose(struct opdb_batch *batch, uint32_t event, const char *cause,
			   uint64_t count)
{
	return is_short ? -ENOMEM : __real_opdb_batch_lose(batch, event, cause, count);
}

int __wrap_opdb_catalog_import(struct opdb_catalog *to, const struct opdb_catalog *from,
			       struct opdb_translation *translation)
{
	return is_short ? -ENOMEM : __real_opdb_catalog_import(to, from, translation);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

struct lost {
	uint64_t overflow, memory, all;
};

static struct lost take(void)
{
	OP_AUTO(opd_parcel_free) struct opd_parcel parcel;
	struct lost lost = { 0 };

	opd_parcel_init(&parcel);
	opd_tally_take(&tally, &parcel);
	ck_assert_uint_eq(parcel.batch.counts.count, 0);
	op_table_each(struct opdb_loss, loss, &parcel.batch.losses) {
		const char *cause = opdb_text(&parcel.batch.catalog, loss->cause);

		lost.all += loss->count;
		if (loss->event == EVENT)
			*(strcmp(cause, OPDB_LOST_MEMORY) ? &lost.overflow : &lost.memory) +=
				loss->count;
	}
	return lost;
}

START_TEST(a_window_that_cannot_be_stored_is_counted_in_a_later_one)
{
	opd_tally_init(&tally, &settings);
	opd_tally_count(&tally, &(struct opdb_count){ 0 }, EVENT, 30, 3000);
	opd_tally_lose(&tally, EVENT, OPDB_LOST_OVERFLOW, 5);
	is_short = true;
	opd_tally_lose(&tally, EVENT, OPDB_LOST_OVERFLOW, 2);
	ck_assert_uint_eq(take().all, 0);
	ck_assert_uint_eq(take().all, 0);
	is_short = false;

	const struct lost lost = take();

	ck_assert_uint_eq(lost.overflow, 7);
	ck_assert_uint_eq(lost.memory, 30);
	ck_assert_uint_eq(tally.totals.lost, 37);
	ck_assert_uint_eq(take().all, 0);
	opd_tally_free(&tally);
}

START_TEST(losses_of_very_many_events_keep_their_sum)
{
	opd_tally_init(&tally, &settings);
	is_short = true;
	for (uint32_t event = 0; event < 100; event++)
		opd_tally_lose(&tally, event, OPDB_LOST_OVERFLOW, 3);
	is_short = false;
	ck_assert_uint_eq(take().all, 300);
	opd_tally_free(&tally);
}

void add_tests(TCase *tests)
{
	tcase_add_test(tests, a_window_that_cannot_be_stored_is_counted_in_a_later_one);
	tcase_add_test(tests, losses_of_very_many_events_keep_their_sum);
}
