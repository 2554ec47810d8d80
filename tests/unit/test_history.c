#include <fcntl.h>
#include <glob.h>

#include <opscope/file.h>

#include "libdb/parts.h"
#include "libop/amount.h"
#include "tests/unit/chronicle.h"
#include "tests/unit/unit.h"

#define MEGABYTE (UINT64_C(1) << 20)

static struct chronicle past;

/* No power is cut here, and thousands of flushes would be all that these tests wait for. */
int fsync(int fd)
{
	return fd < 0 ? -1 : 0;
}

int fdatasync(int fildes)
{
	return fsync(fildes);
}

static void set_up(void)
{
	chronicle_open(&past);
}

static void tear_down(void)
{
	chronicle_close(&past);
}

static void run(unsigned int syncs, uint64_t length)
{
	while (syncs--)
		assert_ok(chronicle_sync(&past, length));
	assert_ok(chronicle_compact(&past));
}

/* Of the session's, those that match. @first may be NULL. */
static size_t count_files(const char *pattern, char *first)
{
	char path[PATH_MAX];
	glob_t found;

	snprintf(path, sizeof(path), CHRONICLE_SESSION "/%s", pattern);

	const size_t count = glob(path, 0, NULL, &found) == 0 ? found.gl_pathc : 0;

	if (count && first)
		snprintf(first, PATH_MAX, "%s", found.gl_pathv[0]);
	globfree(&found);
	return count;
}

/* The length of the window that holds this moment of the chronicle. */
static uint64_t length_at(uint64_t time)
{
	struct opdb_reader *reader = chronicle_read((struct opdb_choice){
		.since = CHRONICLE_START + time, .until = CHRONICLE_START + time + 1 });

	ck_assert_uint_eq(reader->commits.count, 1);

	const struct opdb_window window = reader->commits.at[0].window;

	chronicle_check(reader);
	return window.end - window.start;
}

START_TEST(windows_grow_with_age_and_totals_stay)
{
	run(12, 10 * OP_SEC);
	run(58, OPDB_MINUTE);
	ck_assert_uint_eq(length_at(0), 10 * OP_SEC);
	run(3, OPDB_HOUR);
	ck_assert_uint_eq(length_at(0), OPDB_MINUTE);
	run(5, 6 * OPDB_HOUR);
	ck_assert_uint_eq(length_at(0), 10 * OPDB_MINUTE);
	run(9, OPDB_DAY);
	ck_assert_uint_eq(length_at(0), OPDB_HOUR);

	const struct chronicle_summary all = chronicle_check_all();

	ck_assert_uint_eq(all.first_sync, 0);
	ck_assert_uint_eq(all.end_sync, past.next_sync);
	ck_assert_uint_eq(all.spans, past.next_sync);
}
END_TEST

START_TEST(an_early_reader_reads_whole_and_its_files_go_afterwards)
{
	run(20, 15 * OPDB_MINUTE);

	struct opdb_reader *early = chronicle_read((struct opdb_choice){ 0 });

	past.budget.age = OPDB_DAY;
	run(8, 6 * OPDB_HOUR);
	ck_assert_uint_ge(chronicle_check_all().first_sync, 20);
	ck_assert_uint_eq(chronicle_check(early).end_sync, 20);

	const size_t pinned = count_files("*.journal", NULL);

	run(0, 0);
	ck_assert_uint_lt(count_files("*.journal", NULL), pinned);
	ck_assert_uint_eq(count_files("stacks*", NULL), count_files("*journal", NULL));
}
END_TEST

START_TEST(a_copy_of_a_journal_does_not_take_its_files_along)
{
	char journal[PATH_MAX], copy[PATH_MAX];

	for (int i = 0; i < 5; i++)
		assert_ok(chronicle_sync(&past, 15 * OPDB_MINUTE));
	ck_assert_uint_ge(count_files("*.journal", journal), 1);
	memcpy(copy, journal, sizeof(copy));
	strchr(copy, 'Z')[-1] = '1';
	ck_assert_int_eq(link(journal, copy), 0);

	OP_AUTO_FD int dir_fd = open(CHRONICLE_SESSION, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	OP_AUTO_FREE struct opdb_parts parts = { 0 };

	assert_ok(opdb_parts_list(&parts, dir_fd));
	assert_ok(opdb_parts_sweep(&parts, dir_fd));
	ck_assert(access(journal, F_OK) == 0 && access(copy, F_OK) < 0);

	const struct chronicle_summary all = chronicle_check_all();

	ck_assert(all.first_sync == 0 && all.end_sync == 5);
}
END_TEST

START_TEST(gaps_steps_and_reboots_are_never_merged_over)
{
	run(2, OP_SEC);
	past.window.end += OP_SEC; /* not running */
	past.window.wall_end += OP_SEC;
	run(2, OP_SEC);
	past.window.wall_end -= OP_SEC; /* a clock step */
	run(2, OP_SEC);
	chronicle_close(&past);
	chronicle_open(&past);
	past.window.end = OP_SEC; /* a reboot */
	run(2, OP_SEC);
	run(3, OPDB_HOUR);
	ck_assert_uint_eq(chronicle_check_all().windows, 4 + 3);
}
END_TEST

/* Five calls from the offset 9 to the offset 7, as opimport stores OProfile's. */
static void store_arcs(void)
{
	OP_AUTO(opdb_batch_free) struct opdb_batch batch;

	chronicle_fill(&past, &batch, OP_SEC);

	struct opdb_event event = *opdb_event(&batch.catalog, 0);

	event.flags |= OPDB_EVENT_ARCS;

	const struct opdb_count arc = {
		.event = (uint32_t)opdb_catalog_add(&batch.catalog, OPDB_EVENTS, &event),
		.callers = (uint32_t)opdb_stack_push(&batch.frames,
						     &(struct opdb_frame){ .offset = 9 }),
		.offset = 7,
		.samples = 5,
		.weight = 5,
	};

	ck_assert_int_ge(opdb_batch_count(&batch, &arc), 0);
	assert_ok(opdb_writer_commit(past.writer, &batch, NULL, &err));
	past.next_sync++;
}

START_TEST(arcs_are_merged_and_stay_arcs)
{
	const struct opdb_count *arcs;
	size_t nr_blocks = 0;

	store_arcs();
	store_arcs();
	run(3, OPDB_HOUR);
	run(9, OPDB_DAY);
	ck_assert_uint_eq(count_files("*.0-*.journal", NULL), 0);

	struct opdb_reader *reader = chronicle_read((struct opdb_choice){ 0 });

	assert_ok(opdb_reader_load_stacks(reader, &err));
	op_vec_each(extent, &reader->extents) {
		if (extent->type != OPDB_BLOCK_ARCS)
			continue;
		nr_blocks++;
		ck_assert_int_eq(opdb_read_counts(reader, extent, &arcs, &err), 1);
		ck_assert_uint_eq(arcs->samples, 10);
		ck_assert_uint_eq(arcs->offset, 7);
		ck_assert_uint_eq(opdb_frame(reader, arcs->callers)->offset, 9);
	}
	ck_assert_uint_eq(nr_blocks, 1);
	opdb_reader_free(reader);
}
END_TEST

static void pass_quietly(bool is_paused)
{
	OP_AUTO(opdb_batch_free) struct opdb_batch batch;

	opdb_batch_init(&batch);
	past.window = (struct opdb_window){ past.window.end, past.window.end + OP_SEC,
					    past.window.wall_end + OP_SEC };
	batch.window = past.window;
	batch.is_paused = is_paused;
	assert_ok(opdb_writer_commit(past.writer, &batch, NULL, &err));
}

START_TEST(idle_time_costs_nothing_and_is_no_gap)
{
	run(1, OP_SEC);

	const uint64_t size = opdb_dir_size(&past.dir);

	pass_quietly(false);
	pass_quietly(false);
	ck_assert_uint_eq(opdb_dir_size(&past.dir), size);
	run(1, OP_SEC);
	pass_quietly(true);
	run(1, OP_SEC);

	struct opdb_reader *reader = chronicle_read((struct opdb_choice){ 0 });

	ck_assert_uint_eq(reader->commits.at[1].origin.idle, 2 * OP_SEC);
	ck_assert_uint_eq(reader->commits.at[2].origin.idle, 0);
	opdb_reader_free(reader);
	run(3, OPDB_HOUR);
	ck_assert_uint_eq(length_at(0), 4 * OP_SEC);
}
END_TEST

START_TEST(a_flood_of_spans_costs_spans_alone)
{
	past.budget.bytes = MEGABYTE;
	past.spans_a_sync = 4000;
	for (int i = 0; i < 60; i++) {
		run(1, OP_SEC);
		ck_assert_uint_le(opdb_dir_size(&past.dir), MEGABYTE + 50000);
	}

	struct opdb_reader *reader = chronicle_read((struct opdb_choice){ 0 });

	ck_assert_uint_eq(reader->reach.dropped_until, 0);

	const struct chronicle_summary all = chronicle_check(reader);

	ck_assert_uint_eq(all.first_sync, 0);
	ck_assert_uint_gt(all.dropped_spans, 0);
	ck_assert_uint_eq(all.dropped_spans, all.oldest_span * 4000);
	ck_assert_uint_eq(all.spans + all.dropped_spans, 60 * UINT64_C(4000));

	/* The name of the spans' site goes with them. */
	reader = chronicle_read((struct opdb_choice){ .until = CHRONICLE_START + OP_SEC });
	assert_ok(opdb_reader_load_names(reader, &err));
	ck_assert_ptr_nonnull(opdb_reader_name(reader, 0, 0x30000));
	ck_assert_ptr_null(opdb_reader_name(reader, 0, 0x20000));
	opdb_reader_free(reader);
}
END_TEST

START_TEST(the_oldest_goes_when_there_is_no_room_and_saved_sessions_stay)
{
	run(3, OP_SEC);
	opdb_writer_end_epoch(past.writer);
	assert_ok(opdb_dir_save(&past.dir, "kept", &err));
	past.next_sync = 0;
	past.budget.bytes = 16000;
	for (int i = 0; i < 12; i++)
		run(8, OP_SEC);
	ck_assert_uint_le(opdb_dir_size(&past.dir), 17000);

	struct opdb_reader *reader = chronicle_read((struct opdb_choice){ 0 });

	ck_assert_uint_eq(reader->reach.dropped_until, reader->reach.oldest);

	const struct chronicle_summary all = chronicle_check(reader);

	ck_assert_uint_gt(all.first_sync, 0);
	ck_assert_uint_eq(all.end_sync, 96);
	ck_assert_uint_eq(count_files("*.dropped", NULL), 1);
	ck_assert_uint_eq(count_files("../kept/journal", NULL), 1);
}
END_TEST

START_TEST(a_wrong_clock_costs_little_and_a_long_stop_is_believed_in_time)
{
	past.budget.age = 30 * OPDB_DAY;
	run(10, OPDB_DAY);
	past.window.wall_end += 3650 * OPDB_DAY;
	run(4, 15 * OPDB_MINUTE);
	past.window.wall_end -= 3650 * OPDB_DAY;
	run(2, OPDB_DAY);
	ck_assert_uint_eq(chronicle_check_all().first_sync, 0);

	past.window.wall_end += 100 * OPDB_DAY;
	run(4, 15 * OPDB_MINUTE);
	ck_assert_uint_eq(chronicle_check_all().first_sync, 0);
	run(32, OPDB_HOUR);
	ck_assert_uint_eq(chronicle_check_all().first_sync, 16);
}
END_TEST

START_TEST(damage_is_remembered_by_the_pack_that_replaces_it)
{
	char path[PATH_MAX];

	run(2, OP_SEC);
	count_files("*.counts", path);
	ck_assert_int_eq(truncate(path, 0), 0);
	run(3, OPDB_HOUR);

	struct opdb_reader *reader = chronicle_read((struct opdb_choice){ 0 });
	const struct opdb_loss *loss = &reader->losses.at[1];

	ck_assert_str_eq(opdb_text(&reader->catalog, loss->cause), OPDB_LOST_DAMAGED);
	ck_assert_uint_eq(loss->count, 1 + 2);
	opdb_reader_free(reader);

	/* A pack whose index is damaged loses nothing. */
	count_files("*.pack", path);

	OP_AUTO_FD int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);

	ck_assert_int_eq(write(fd, "x", 1), 1);
	reader = chronicle_read((struct opdb_choice){ 0 });
	ck_assert_uint_eq(reader->commits.at[0].origin.first_sync, 0);
	ck_assert_uint_eq(reader->damage.count, 1);
	ck_assert_str_eq(reader->damage.at[0].path, path);
	opdb_reader_free(reader);
}
END_TEST

START_TEST(very_many_packs_are_read_and_can_be_passed_over)
{
	run(140, OPDB_DAY);
	ck_assert_uint_gt(count_files("*.pack", NULL), 130);
	ck_assert_uint_eq(chronicle_check_all().windows, 140);

	struct opdb_reader *reader = chronicle_read((struct opdb_choice){ 0 });
	const struct opdb_choice rest = { .session = reader->commits.at[0].origin.session,
					  .first_sync = 100 };

	opdb_reader_free(reader);
	ck_assert_uint_eq(chronicle_check(chronicle_read(rest)).first_sync, 100);
}
END_TEST

static unsigned int amount(const struct op_measure *measure, const char *text)
{
	unsigned int parsed;

	return op_amount_parse(&parsed, measure, text, &err) < 0 ? 0 : parsed;
}

START_TEST(limits_are_read_as_people_write_them)
{
	ck_assert_uint_eq(amount(&op_space, "1.5g"), 1572864);
	ck_assert_uint_eq(amount(&op_space, "500 MiB"), 512000);
	ck_assert_uint_eq(amount(&op_space, "None"), OP_NO_LIMIT);
	ck_assert_uint_eq(amount(&op_age, "30 Days"), 2592000);
	ck_assert_uint_eq(amount(&op_age, "90m"), 5400);
	for (const char *const *bad =
		     (const char *const[]){ "500", "0", "-1G", "9T", "G", "6M5", "nan", NULL };
	     *bad; bad++)
		ck_assert_uint_eq(amount(&op_space, *bad) + amount(&op_age, *bad), 0);
	ck_assert_uint_eq(amount(&op_age, "6M"), 0);
}
END_TEST

/* The sample has every kind of part. Syncs 0 to 3 were dropped, and the spans of 4 to 7. */
START_TEST(version_1_with_packs_opens_whole)
{
	struct opdb_reader *reader;

	assert_ok(opdb_reader_new(&reader, &err));
	assert_ok(opdb_reader_add(reader, OP_TESTS "/formats/v1/history", &err));

	const struct chronicle_summary found = chronicle_check(reader);

	ck_assert_uint_eq(found.first_sync, 4);
	ck_assert_uint_eq(found.end_sync, 20);
	ck_assert_uint_eq(found.dropped_spans, 4);
	ck_assert_uint_eq(found.spans, 12);
}
END_TEST

static size_t count_listed(struct opdb_choice choice, size_t *nr_extents)
{
	struct opdb_reader *reader = chronicle_read(choice);
	const size_t count = reader->commits.count;

	*nr_extents = reader->extents.count;
	opdb_reader_free(reader);
	return count;
}

START_TEST(a_choice_can_take_what_bears_on_it_from_other_parts)
{
	OP_AUTO(opdb_batch_free) struct opdb_batch idle;
	const uint64_t end = CHRONICLE_START + OPDB_HOUR;
	struct opdb_choice choice = { .since = end - 2 * OPDB_MINUTE, .until = end - OPDB_MINUTE };
	size_t extents;

	/* The hour ends idle, and the commit that says so is in the next sealed part. */
	assert_ok(chronicle_sync(&past, 55 * OPDB_MINUTE));
	opdb_batch_init(&idle);
	idle.window =
		(struct opdb_window){ past.window.end, past.window.end + 5 * OPDB_MINUTE, end };
	assert_ok(opdb_writer_commit(past.writer, &idle, NULL, &err));
	past.window = idle.window;
	assert_ok(chronicle_sync(&past, 30 * OPDB_MINUTE));
	assert_ok(chronicle_sync(&past, 30 * OPDB_MINUTE));
	ck_assert_uint_eq(count_files("*.journal", NULL), 2);
	ck_assert_uint_eq(count_listed(choice, &extents), 0);
	choice.with_idle = true;
	ck_assert_uint_eq(count_listed(choice, &extents), 1);
	ck_assert_uint_eq(extents, 0);
	choice.with_rows = true;
	ck_assert_uint_eq(count_listed(choice, &extents), 3);
	ck_assert_uint_eq(extents, 3); /* the gauges of the first, and the spans of the others */
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests, windows_grow_with_age_and_totals_stay);
	tcase_add_test(tests, an_early_reader_reads_whole_and_its_files_go_afterwards);
	tcase_add_test(tests, a_copy_of_a_journal_does_not_take_its_files_along);
	tcase_add_test(tests, gaps_steps_and_reboots_are_never_merged_over);
	tcase_add_test(tests, arcs_are_merged_and_stay_arcs);
	tcase_add_test(tests, idle_time_costs_nothing_and_is_no_gap);
	tcase_add_test(tests, a_flood_of_spans_costs_spans_alone);
	tcase_add_test(tests, the_oldest_goes_when_there_is_no_room_and_saved_sessions_stay);
	tcase_add_test(tests, a_wrong_clock_costs_little_and_a_long_stop_is_believed_in_time);
	tcase_add_test(tests, damage_is_remembered_by_the_pack_that_replaces_it);
	tcase_add_test(tests, very_many_packs_are_read_and_can_be_passed_over);
	tcase_add_test(tests, version_1_with_packs_opens_whole);
	tcase_add_test(tests, a_choice_can_take_what_bears_on_it_from_other_parts);
	tcase_add_test(tests, limits_are_read_as_people_write_them);
}
