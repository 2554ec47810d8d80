/*
 * Kills and failures while history is written and compacted. The linker sends the calls that change
 * the disk through here. KILLS and SEED in the environment make a longer or another run.
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <opscope/file.h>

#include "daemon/compactor.h"
#include "tests/unit/chronicle.h"
#include "tests/unit/unit.h"

#define DEFAULT_KILLS 40
#define LONGEST_LIFE_US 40000

static _Thread_local long calls_left = -1; /* until the one that fails */
static _Thread_local bool is_fatal;
static atomic_bool skips_flushes;

static bool is_failing(void)
{
	if (calls_left < 0 || calls_left--)
		return false;
	if (is_fatal)
		raise(SIGKILL);
	errno = EIO;
	return true;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
#define WRAP(name, skipped, parameters, ...)                                           \
	int __real_##name parameters;                                                  \
	int __wrap_##name parameters;                                                  \
	int __wrap_##name parameters                                                   \
	{                                                                              \
		return is_failing() ? -1 : (skipped) ? 0 : __real_##name(__VA_ARGS__); \
	}

WRAP(fsync, skips_flushes, (int fd), fd)
WRAP(fdatasync, skips_flushes, (int fd), fd)
WRAP(renameat, false, (int from, const char *old, int to, const char *new), from, old, to, new)
WRAP(unlinkat, false, (int dir, const char *name, int flags), dir, name, flags)

int __real_op_write_all(int fd, const void *bytes, size_t size);
int __wrap_op_write_all(int fd, const void *bytes, size_t size);

/* A write that fails has got half way. */
int __wrap_op_write_all(int fd, const void *bytes, size_t size)
{
	if (calls_left == 0)
		__real_op_write_all(fd, bytes, size / 2);
	return is_failing() ? -EIO : __real_op_write_all(fd, bytes, size);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static _Atomic uint64_t *share_counter(void)
{
	void *page = mmap(NULL, sizeof(uint64_t), PROT_READ | PROT_WRITE,
			  MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	ck_assert_ptr_ne(page, MAP_FAILED);
	return page;
}

/* It seals, merges in two tiers, drops spans and at last drops the first two syncs. */
static const uint64_t story[] = {
	OP_SEC, OP_SEC, 2 * OPDB_HOUR, 2 * OPDB_HOUR, 2 * OPDB_DAY, OP_SEC
};
#define STORY_BUDGET ((struct opdb_budget){ 6000, 2 * OPDB_DAY + 3 * OPDB_HOUR })
#define STORY_DROPS 2

static void tell_story(long failing_call, _Atomic uint64_t *acknowledged)
{
	struct chronicle past;

	chronicle_open(&past);
	past.budget = STORY_BUDGET;
	past.spans_a_sync = 200;
	calls_left = failing_call;
	while (past.next_sync < OP_COUNT_OF(story)) {
		chronicle_sync(&past, story[past.next_sync]);
		*acknowledged = past.next_sync;
		chronicle_compact(&past);
	}
	chronicle_close(&past);
}

static void check_story(uint64_t acknowledged)
{
	if (!acknowledged)
		return;

	const struct chronicle_summary all = chronicle_check_all();

	ck_assert_uint_le(all.first_sync, STORY_DROPS);
	ck_assert_uint_ge(all.end_sync, acknowledged);
	ck_assert_uint_eq(all.spans + all.dropped_spans, (all.end_sync - all.first_sync) * 200);
}

static void kill_at(long call, _Atomic uint64_t *acknowledged)
{
	const pid_t child = fork();

	if (child == 0) {
		is_fatal = true;
		tell_story(call, acknowledged);
		_exit(0);
	}
	waitpid(child, NULL, 0);
}

/* In the first round each call fails, and in the second the process dies at it. */
START_TEST(each_write_flush_rename_and_removal_fails_in_turn)
{
	_Atomic uint64_t *acknowledged = share_counter();

	skips_flushes = true;
	tell_story(LONG_MAX, acknowledged);

	const long nr_calls = LONG_MAX - calls_left;
	const struct chronicle_summary whole = chronicle_check_all();

	ck_assert_uint_eq(whole.first_sync, STORY_DROPS);
	ck_assert_uint_gt(whole.dropped_spans, 0);
	ck_assert_int_gt(nr_calls, 100);
	for (long call = 0; call < nr_calls; call++) {
		calls_left = -1;
		*acknowledged = 0;
		ck_assert_int_eq(op_remove_tree(AT_FDCWD, "data"), 0);
		if (_i) {
			kill_at(call, acknowledged);
			check_story(*acknowledged);
		}
		tell_story(_i ? -1 : call, acknowledged);
		ck_assert_int_eq(calls_left, -1);
		check_story(OP_COUNT_OF(story));
	}
}
END_TEST

/* As the daemon's store does it, with days passing in milliseconds. */
static void record_forever(_Atomic uint64_t *acknowledged)
{
	struct chronicle past;
	struct opd_compactor compactor = { .log = &(struct op_log){ 0 },
					   .compaction.dir = &past.dir };

	chronicle_open(&past);
	opd_compactor_set_budget(&compactor, &past.budget);
	for (;;) {
		OP_AUTO(opdb_batch_free) struct opdb_batch batch;

		chronicle_fill(&past, &batch, past.next_sync % 3 ? 5 * OP_SEC : OPDB_HOUR);
		opd_compactor_before_commit(&compactor, past.writer, batch.window.wall_end, false);
		if (opdb_writer_commit(past.writer, &batch, NULL, &err) < 0)
			_exit(1);
		*acknowledged = ++past.next_sync;
		opd_compactor_after_commit(&compactor, past.writer, batch.window.wall_end);
	}
}

static void check_all_is_there(uint64_t acknowledged)
{
	const struct chronicle_summary all = chronicle_check_all();

	ck_assert_uint_eq(all.first_sync, 0);
	ck_assert_uint_ge(all.end_sync, acknowledged);
	ck_assert_uint_eq(all.spans, all.end_sync);
}

static unsigned int setting(const char *name, unsigned int otherwise)
{
	const char *text = getenv(name);

	return text ? (unsigned int)strtoul(text, NULL, 10) : otherwise;
}

START_TEST(kills_at_random_moments_lose_nothing_acknowledged)
{
	_Atomic uint64_t *acknowledged = share_counter();
	const unsigned int kills = setting("KILLS", DEFAULT_KILLS);
	unsigned int seed = setting("SEED", 1), in_packs = 0;

	for (unsigned int round = 0; round < kills; round++) {
		const uint64_t before = *acknowledged;
		const pid_t child = fork();
		int status;

		if (child == 0)
			record_forever(acknowledged);
		/*
		 * Most are let get going, and are read while they run.
		 * The rest may die starting.
		 */
		while (round % 8 != 7 && *acknowledged == before) {
			ck_assert_int_eq(waitpid(child, NULL, WNOHANG), 0);
			usleep(1000);
		}
		if (round % 4 == 0)
			check_all_is_there(*acknowledged);
		usleep((unsigned int)rand_r(&seed) % LONGEST_LIFE_US);
		kill(child, SIGKILL);
		waitpid(child, &status, 0);
		ck_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
		in_packs += access(CHRONICLE_SESSION "/.packing", F_OK) == 0;
		check_all_is_there(*acknowledged);
	}
	if (getenv("KILLS"))
		fprintf(stderr, "%u kills, %u with a pack half written; %llu syncs\n", kills,
			in_packs, (unsigned long long)*acknowledged);
}
END_TEST

void add_tests(TCase *tests)
{
	if (getenv("KILLS"))
		tcase_set_timeout(tests, 0);
	tcase_add_loop_test(tests, each_write_flush_rename_and_removal_fails_in_turn, 0, 2);
	tcase_add_test(tests, kills_at_random_moments_lose_nothing_acknowledged);
}
