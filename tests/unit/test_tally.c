/* The tally: telling stacks apart, and its account of losses when there is no memory. */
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

#define DEPTH 6
#define NR_STACKS (1U << 3 * DEPTH) /* more than are known by digest at a time */

/* Three bits of @number for each caller: its image, its offset, and whether it is a guess. */
static void hit_stack(struct opd_image *const *images, struct opd_process *process, uint32_t number)
{
	struct opd_caller callers[DEPTH];
	struct opd_hit hit = {
		.process = process, .leaf = { images[0], 0 }, .callers = callers, .depth = DEPTH
	};

	for (uint32_t i = 0, bits = number; i < DEPTH; i++, bits >>= 3)
		callers[i] = (struct opd_caller){ { images[bits & 1], bits >> 1 & 1 }, bits & 4 };
	opd_tally_hit(&tally, &hit, EVENT, number);
}

static uint32_t number_of(const struct opdb_batch *batch, const struct opdb_count *count)
{
	uint32_t number = 0, shift = 0;

	for (uint32_t stack = count->callers; stack; shift += 3) {
		const struct opdb_frame *frame = op_table_at(&batch->frames, stack - 1);

		number |= ((frame->image != count->image) | (uint32_t)frame->offset << 1 |
			   (frame->flags ? 4U : 0))
			  << shift;
		stack = frame->parent;
	}
	return number;
}

START_TEST(stacks_that_differ_in_the_least_are_counted_apart)
{
	const struct op_log log = { .program = "test" };
	struct opd_images all;
	size_t nr_right = 0;

	assert_ok(opd_images_init(&all, &settings.images, false, &log, &err));

	struct opd_image *const images[] = { opd_images_label(&all, "[one]"),
					     opd_images_label(&all, "[other]") };
	struct opd_process process = { .app = images[0] };

	opd_tally_init(&tally, &settings);
	for (uint32_t number = 0; number < NR_STACKS; number++) {
		hit_stack(images, &process, number);
		hit_stack(images, &process, number ^ 9);
	}
	opd_tally_flush(&tally);
	op_table_each(struct opdb_count, count, &tally.parcel.batch.counts)
		nr_right += count->samples == 2 &&
			    count->weight == UINT64_C(2) * number_of(&tally.parcel.batch, count);
	ck_assert_uint_eq(nr_right, NR_STACKS);
	opd_tally_free(&tally);
	opd_images_free(&all);
}

void add_tests(TCase *tests)
{
	tcase_add_test(tests, stacks_that_differ_in_the_least_are_counted_apart);
	tcase_add_test(tests, a_window_that_cannot_be_stored_is_counted_in_a_later_one);
	tcase_add_test(tests, losses_of_very_many_events_keep_their_sum);
}
