/* Made-up records through the real pipeline, for what a live kernel cannot be made to do on cue. */
#include "daemon/pipeline.h"
#include "tests/unit/unit.h"

#define BASE UINT64_C(0x400000)

static const struct op_log quiet;
static struct op_settings settings;
static struct opd_pipeline pipeline;
static struct opd_stream stream;
static uint64_t clock_now;

static void begin(void)
{
	assert_ok(opd_pipeline_open(&pipeline, &settings, false, NULL, &quiet, &err));
	stream = (struct opd_stream){
		.name = "ticks",
		.attr = { .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
					 PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN,
			  .sample_id_all = 1 },
		.event = (uint32_t)opd_tally_event(
			&pipeline.tally, &(struct opd_event_description){ .name = "ticks" }),
		.tracks_tasks = true,
	};
}

static uint64_t pair(uint32_t first, uint32_t second)
{
	const uint32_t halves[] = { first, second };
	uint64_t word;

	memcpy(&word, halves, sizeof(word));
	return word;
}

static void send(uint32_t type, uint16_t misc, const uint64_t *words, size_t count,
		 const char *text)
{
	uint64_t record[64] = { 0 };
	size_t size = 1 + count;

	memcpy(record + 1, words, count * sizeof(*words));
	if (text) {
		memcpy(record + size, text, strlen(text) + 1);
		size += strlen(text) / sizeof(*words) + 1;
	}
	if (type != PERF_RECORD_SAMPLE) {
		record[size + 1] = ++clock_now;
		size += 2;
	}

	const struct perf_event_header header = { type, misc, (uint16_t)(size * sizeof(*words)) };

	memcpy(record, &header, sizeof(header));
	pipeline.sink.record(&pipeline.sink, &stream, (const void *)record, 0);
}

#define SEND(type, misc, text, ...)                                                               \
	send(type, misc, (uint64_t[]){ __VA_ARGS__ }, OP_COUNT_OF(((uint64_t[]){ __VA_ARGS__ })), \
	     text)

static void map(uint32_t pid, uint64_t start, uint64_t size, uint64_t offset, const char *path)
{
	SEND(PERF_RECORD_MMAP, PERF_RECORD_MISC_USER, path, pair(pid, pid), start, size, offset);
}

static void run(uint32_t pid, const char *path, uint64_t start)
{
	SEND(PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC, "name", pair(pid, pid));
	map(pid, start, 0x1000, 0, path);
}

static void task(uint32_t type, uint16_t misc, uint32_t pid, uint32_t tid, uint32_t parent)
{
	SEND(type, misc, NULL, pair(pid, parent), pair(tid, parent), ++clock_now);
}

static void sample_as(uint16_t mode, uint32_t pid, uint32_t tid, uint64_t ip, uint64_t period)
{
	SEND(PERF_RECORD_SAMPLE, mode, NULL, ip, pair(pid, tid), ++clock_now, period, 0);
}

static void sample(uint32_t pid, uint64_t ip)
{
	sample_as(PERF_RECORD_MISC_USER, pid, pid, ip, 1);
}

static void put_place(FILE *out, const struct opdb_catalog *catalog, uint32_t image,
		      uint64_t offset)
{
	fprintf(out, " %s+%lx", opdb_text(catalog, opdb_image(catalog, image)->path),
		(unsigned long)offset);
}

/* Checks the counts, in order of their arrival, then the losses. */
static void expect(const char *wanted)
{
	OP_AUTO_FREE char *text = NULL;
	struct opd_parcel parcel;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	opd_parcel_init(&parcel);
	opd_tally_take(&pipeline.tally, &parcel);

	const struct opdb_catalog *catalog = &parcel.batch.catalog;

	op_table_each(const struct opdb_count, count, &parcel.batch.counts) {
		fprintf(out, "%s:", opdb_text(catalog, opdb_context(catalog, count->context)->app));
		put_place(out, catalog, count->image, count->offset);
		for (uint32_t stack = count->callers; stack;) {
			const struct opdb_frame *frame =
				op_table_at(&parcel.batch.frames, stack - 1);

			put_place(out, catalog, frame->image, frame->offset);
			stack = frame->parent;
		}
		fprintf(out, " =%lu/%lu\n", (unsigned long)count->samples,
			(unsigned long)count->weight);
	}
	op_table_each(const struct opdb_loss, loss, &parcel.batch.losses)
		fprintf(out, "%s =%lu\n", opdb_text(catalog, loss->cause),
			(unsigned long)loss->count);
	fclose(out);
	ck_assert_str_eq(text, wanted);
	opd_parcel_free(&parcel);
	opd_pipeline_close(&pipeline);
}

START_TEST(a_recycled_pid_inherits_nothing)
{
	begin();
	run(1, "/shell", 0x1000);
	task(PERF_RECORD_FORK, 0, 7, 7, 1);
	run(7, "/first", BASE);
	sample(7, BASE + 1);
	if (_i & 1)
		task(PERF_RECORD_EXIT, 0, 7, 7, 1);
	if (_i & 2)
		task(PERF_RECORD_FORK, 0, 7, 7, 1);
	run(7, "/second", BASE * 2);
	sample(7, BASE * 2 + 2);
	sample(7, BASE + 1);
	expect("/first: /first+1 =1/1\n/second: /second+2 =1/1\n/second: [unknown]+0 =1/1\n"
	       "no mapping =1\n");
}
END_TEST

START_TEST(a_recycled_pid_that_only_forks_is_its_parent_again)
{
	begin();
	run(1, "/shell", 0x1000);
	run(7, "/first", BASE);
	task(PERF_RECORD_FORK, 0, 7, 8, 7);
	task(PERF_RECORD_FORK, 0, 7, 7, 1);
	sample(7, 0x1003);
	sample_as(PERF_RECORD_MISC_USER, 7, 8, BASE, 1);
	expect("/shell: /shell+3 =1/1\n/shell: [unknown]+0 =1/1\nno mapping =1\n");
}
END_TEST

START_TEST(the_dead_run_only_in_the_kernel)
{
	begin();
	run(7, "/first", BASE);
	task(PERF_RECORD_EXIT, 0, 7, 7, 1);
	sample_as(PERF_RECORD_MISC_KERNEL, 7, 7, 0x10, 1);
	sample(7, BASE);
	expect("/first: [kernel]+10 =1/1\n[unknown]: [unknown]+0 =1/1\nno mapping =1\n");
}
END_TEST

START_TEST(a_thread_that_is_found_gone_keeps_its_last_samples)
{
	const uint32_t gone = INT32_MAX; /* above any real pid */

	begin();
	run(gone, "/brief", BASE);
	clock_now = op_now() - 1;
	pipeline.images.is_live = true;
	opd_tasks_check(&pipeline.tasks);
	pipeline.images.is_live = false;
	sample(gone, BASE + 1);
	clock_now = op_now();
	sample(gone, BASE + 2);
	expect("/brief: /brief+1 =1/1\n[unknown]: [unknown]+0 =1/1\nno mapping =1\n");
}
END_TEST

START_TEST(threads_outlive_the_first)
{
	begin();
	run(7, "/app", BASE);
	task(PERF_RECORD_FORK, 0, 7, 8, 7);
	task(PERF_RECORD_EXIT, 0, 7, 7, 1);
	opd_tasks_reap(&pipeline.tasks, 10 * OP_SEC);
	task(PERF_RECORD_FORK, 0, 7, 9, 7);
	sample_as(PERF_RECORD_MISC_USER, 7, 9, BASE, 1);
	task(PERF_RECORD_EXIT, 0, 7, 8, 1);
	task(PERF_RECORD_EXIT, 0, 7, 9, 1);
	opd_tasks_reap(&pipeline.tasks, 10 * OP_SEC);
	ck_assert_uint_eq(pipeline.tasks.threads.count, 0);
	expect("/app: /app+0 =1/1\n");
}
END_TEST

START_TEST(a_synthetic_fork_wipes_nothing)
{
	begin();
	run(1, "/shell", BASE);
	run(7, "/app", BASE);
	task(PERF_RECORD_FORK, PERF_RECORD_MISC_FORK_EXEC, 7, 7, 1);
	sample(7, BASE);
	expect("/app: /app+0 =1/1\n");
}
END_TEST

START_TEST(a_fork_copies_and_a_map_splits)
{
	begin();
	run(1, "/app", BASE);
	task(PERF_RECORD_FORK, 0, 2, 2, 1);
	map(2, BASE + 0x400, 0x400, 0x7000, "/lib");
	sample(1, BASE + 0x400);
	sample(2, BASE + 0x3ff);
	sample(2, BASE + 0x401);
	sample(2, BASE + 0x800);
	map(2, BASE - 0x1000, 0x3000, 0, "//anon");
	sample(2, BASE + 0x401);
	expect("/app: /app+400 =1/1\n/app: /app+3ff =1/1\n/app: /lib+7001 =1/1\n"
	       "/app: /app+800 =1/1\n/app: [anon]+400401 =1/1\n");
}
END_TEST

START_TEST(time_in_exec_goes_to_the_new_program)
{
	begin();
	run(7, "/old", BASE);
	SEND(PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC, "new", pair(7, 7));
	sample_as(PERF_RECORD_MISC_KERNEL, 7, 7, 0x10, 1);
	map(7, BASE, 0x1000, 0, "/new");
	map(7, BASE * 2, 0x1000, 0, "/ld.so");
	sample(7, BASE * 2);
	expect("/new: [kernel]+10 =1/1\n/new: /ld.so+0 =1/1\n");
}
END_TEST

START_TEST(tasks_outside_our_namespace_are_no_program)
{
	begin();
	run(0, "/outside", BASE);
	sample(0, BASE);
	expect("[idle]: [unknown]+0 =1/1\nno mapping =1\n");
}
END_TEST

START_TEST(weight_is_the_sum_of_periods)
{
	begin();
	run(7, "/app", BASE);
	sample_as(PERF_RECORD_MISC_USER, 7, 7, BASE, 1);
	sample_as(PERF_RECORD_MISC_USER, 7, 7, BASE, 5000000000);
	expect("/app: /app+0 =2/5000000001\n");
}
END_TEST

START_TEST(chains_become_callers)
{
	const uint64_t user = (uint64_t)PERF_CONTEXT_USER, kernel = (uint64_t)PERF_CONTEXT_KERNEL;

	settings.callgraph = 3;
	begin();
	run(7, "/app", BASE);
	SEND(PERF_RECORD_SAMPLE, PERF_RECORD_MISC_KERNEL, NULL, 0x10, pair(7, 7), 9, 1, 6, kernel,
	     0x10, 0x21, user, BASE + 0x30, BASE + 0x41);
	SEND(PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER, NULL, BASE, pair(7, 7), 9, 1, 4, user, BASE,
	     BASE + 0x41, 0xbad);
	SEND(PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER, NULL, BASE, pair(7, 7), 9, 1, 6, user, BASE,
	     BASE + 2, BASE + 3, BASE + 4, BASE + 5);
	expect("/app: [kernel]+10 [kernel]+20 /app+30 /app+40 =1/1\n"
	       "/app: /app+0 /app+40 [truncated]+4 =1/1\n"
	       "/app: /app+0 /app+1 /app+2 /app+3 [truncated]+5 =1/1\n");
}
END_TEST

START_TEST(losses_are_counted_by_cause)
{
	begin();
	stream.event = OPDB_ALL;
	SEND(PERF_RECORD_LOST, 0, NULL, 0, 3);
	stream.event =
		0; /* as in a recording, where one event carries samples and processes alike */
	SEND(PERF_RECORD_LOST, 0, NULL, 0, 40);
	SEND(PERF_RECORD_LOST_SAMPLES, 0, NULL, 2);
	SEND(PERF_RECORD_THROTTLE, 0, NULL, 0, 0, 0);
	SEND(PERF_RECORD_UNTHROTTLE, 0, NULL, 0, 0, 0);
	expect("process records =3\nbuffer overflow =42\nthrottled =1\n");
}
END_TEST

START_TEST(bad_records_are_counted)
{
	begin();
	SEND(PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER, NULL, BASE);
	SEND(PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER, NULL, BASE, pair(7, 7), 9, 1, UINT64_MAX);
	SEND(PERF_RECORD_MMAP, PERF_RECORD_MISC_USER, "/wraps", pair(7, 7), UINT64_MAX, 2, 0);
	SEND(PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER, NULL, pair(7, 7));
	SEND(200, 0, NULL, 1);
	expect("malformed =4\n");
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, a_recycled_pid_inherits_nothing, 0, 4);
	tcase_add_test(tests, a_recycled_pid_that_only_forks_is_its_parent_again);
	tcase_add_test(tests, the_dead_run_only_in_the_kernel);
	tcase_add_test(tests, a_thread_that_is_found_gone_keeps_its_last_samples);
	tcase_add_test(tests, threads_outlive_the_first);
	tcase_add_test(tests, a_synthetic_fork_wipes_nothing);
	tcase_add_test(tests, a_fork_copies_and_a_map_splits);
	tcase_add_test(tests, time_in_exec_goes_to_the_new_program);
	tcase_add_test(tests, tasks_outside_our_namespace_are_no_program);
	tcase_add_test(tests, weight_is_the_sum_of_periods);
	tcase_add_test(tests, chains_become_callers);
	tcase_add_test(tests, losses_are_counted_by_cause);
	tcase_add_test(tests, bad_records_are_counted);
}
