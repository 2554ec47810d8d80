#include "tests/unit/unit.h"
#include "utils/ocount.h"

#include <sys/mman.h>

#define TOTAL(...)                                      \
	total_of((struct opd_reading[]){ __VA_ARGS__ }, \
		 OP_COUNT_OF(((struct opd_reading[]){ __VA_ARGS__ })))

static struct opd_total total_of(const struct opd_reading *parts, size_t count)
{
	struct opd_total total = { 0 };

	for (size_t i = 0; i < count; i++)
		opd_total_add(&total, parts[i]);
	return total;
}

static void assert_total(struct opd_total total, uint64_t count, unsigned int share)
{
	ck_assert(opd_total_is_known(&total));
	ck_assert_uint_eq(opd_total_count(&total), count);
	ck_assert_uint_eq(opd_total_share(&total), share);
}

START_TEST(a_count_is_scaled_by_its_time)
{
	assert_total(TOTAL({ UINT64_MAX - 1, 7, 7 }), UINT64_MAX - 1, 10000);
	assert_total(TOTAL({ 1000, 400, 100 }), 4000, 2500);
	assert_total(TOTAL({ 1, 3, 2 }), 2, 6667);
	/* An hour at 4 GHz, counted for half of it. */
	assert_total(TOTAL({ 7200 * OP_SEC, 3600 * OP_SEC, 1800 * OP_SEC }), 14400 * OP_SEC, 5000);
	assert_total(TOTAL({ UINT64_MAX / 2, 4, 1 }, { 5, 4, 4 }), UINT64_MAX, 6250);
}

START_TEST(each_part_is_scaled_by_its_own_time)
{
	/* Scaling the sums would give 1616. */
	assert_total(TOTAL({ 1000, 100, 25 }, { 10, 100, 100 }), 4010, 6250);
	assert_total(TOTAL({ 300, 100, 50 }, { 0, 100, 0 }), 1200, 2500);
}

START_TEST(no_turn_is_not_zero_but_sleep_is)
{
	const struct opd_total starved = TOTAL({ 0, 100, 0 }, { 0, 0, 0 });

	ck_assert(!opd_total_is_known(&starved));
	ck_assert_uint_eq(opd_total_share(&starved), 0);
	assert_total(TOTAL({ 0, 0, 0 }), 0, 10000);
	assert_total(TOTAL({ 0, 100, 50 }), 0, 5000);
}

static struct opd_reading joined(struct opd_reading big, struct opd_reading little)
{
	opd_reading_join(&big, little);
	return big;
}

START_TEST(kinds_of_core_add_up)
{
	const struct opd_reading big = { 900, 100, 70 };

	assert_total(TOTAL(joined(big, (struct opd_reading){ 100, 100, 30 })), 1000, 10000);
	assert_total(TOTAL(joined(big, (struct opd_reading){ 100, 101, 32 })), 1000, 10000);
	assert_total(TOTAL(joined(big, (struct opd_reading){ 100, 100, 10 })), 1250, 8000);
	assert_total(
		TOTAL(joined((struct opd_reading){ 0, 70, 0 }, (struct opd_reading){ 9, 70, 70 })),
		9, 10000);
}

START_TEST(an_interval_is_scaled_by_its_own_time)
{
	struct opd_reading last = { 0 };

	assert_total(TOTAL(opd_reading_advance(&last, (struct opd_reading){ 50, 100, 100 })), 50,
		     10000);
	assert_total(TOTAL(opd_reading_advance(&last, (struct opd_reading){ 60, 200, 110 })), 100,
		     1000);
	assert_total(TOTAL(opd_reading_advance(&last, (struct opd_reading){ 59, 200, 110 })), 0,
		     10000);
	assert_total(TOTAL(opd_reading_advance(&last, (struct opd_reading){ 61, 201, 111 })), 1,
		     10000);
}

/* Two software events stand in for the two encodings of a hybrid CPU. */
START_TEST(every_encoding_of_an_event_is_counted)
{
	static struct opd_count_events events;
	const size_t pages = 100, size = pages * (size_t)getpagesize();
	pid_t self = getpid();
	const struct opd_count_target target = { OPD_COUNT_THREADS, { &self, 1, 1 } };
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct opd_counts counts;

	ck_assert(memory != MAP_FAILED);
	madvise(memory, size, MADV_NOHUGEPAGE);
	assert_ok(opd_count_events_add(&events, "page-faults::0:1,page-faults::0:1", NULL, &err));
	events.at[1].encodings[events.at[1].nr_encodings++] = events.at[0].encodings[0];
	assert_ok(opd_counts_open(&counts, &events, &target, &(struct op_log){ 0 }, &err));
	assert_ok(opd_counts_start(&counts, &err));
	assert_ok(opd_counts_read(&counts, &err));
	memset(memory, 1, size);
	assert_ok(opd_counts_read(&counts, &err));

	const struct opd_total one = opd_counts_total(&counts, 0, 0);
	const struct opd_total two = opd_counts_total(&counts, 0, 1);

	ck_assert_uint_ge(opd_total_count(&one), pages);
	ck_assert_uint_lt(opd_total_count(&one), 2 * pages);
	ck_assert_uint_ge(opd_total_count(&two), 2 * pages);
	ck_assert_uint_lt(opd_total_count(&two), 3 * pages);
	opd_counts_close(&counts);
}

static void assert_printed(bool brief, const char *expected)
{
	static struct ocount_options options = {
		.target_option = 's',
		.separate_cpu = true,
		.events = { .at = { { .spec = { "cpu/event=1,umask=2/", .kernel = true,
						.user = true } },
				    { .spec = { "L2", "miss", .user = true } } },
			    .count = 2 },
	};
	pid_t cpus[] = { 0, 12 };
	/* The last CPU is of a kind that lacks the last event. */
	struct opd_reading cells[] = { { 1234567, 9, 9 }, { 0, 9, 0 }, { 250, 8, 2 }, { 0 } };
	const struct opd_counts counts = {
		&options.events, OPD_COUNT_CPUS, { cpus, 2, 2 }, .cells = cells
	};
	OP_AUTO_FREE char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	options.brief = brief;
	ocount_print(out, &options, &counts, 1500 * OP_MSEC);
	fclose(out);
	ck_assert_str_eq(text, expected);
}

START_TEST(both_layouts_show_scaled_and_missing_counts)
{
	assert_printed(true, "0,\"cpu/event=1,umask=2/\",1234567,100.00\n"
			     "0,L2:miss:0:1,not counted,0.00\n"
			     "12,\"cpu/event=1,umask=2/\",1000,25.00\n"
			     "12,L2:miss:0:1,not counted,0.00\n");
	assert_printed(false,
		       "\nEvent counts for the whole system, over 1.500 seconds:\n"
		       "  CPU      Event                               Count  % time counted\n"
		       "  0        cpu/event=1,umask=2/            1,234,567          100.00\n"
		       "  0        L2:miss:0:1                   not counted            0.00\n"
		       "  12       cpu/event=1,umask=2/                1,000           25.00\n"
		       "  12       L2:miss:0:1                   not counted            0.00\n");
}

void add_tests(TCase *tests)
{
	tcase_add_test(tests, a_count_is_scaled_by_its_time);
	tcase_add_test(tests, each_part_is_scaled_by_its_own_time);
	tcase_add_test(tests, no_turn_is_not_zero_but_sleep_is);
	tcase_add_test(tests, kinds_of_core_add_up);
	tcase_add_test(tests, an_interval_is_scaled_by_its_own_time);
	tcase_add_test(tests, every_encoding_of_an_event_is_counted);
	tcase_add_test(tests, both_layouts_show_scaled_and_missing_counts);
}
