/* Replays tests/fuzz/seeds/NAME/ through each fuzz target, with no fuzzer. */
#define FUZZ_NO_TARGET
#include <fcntl.h>

#include <opscope/file.h>

#include "tests/fuzz/fuzz.h"
#include "tests/unit/unit.h"

#define MAX_SEED (1 << 20)

static void replay(const struct fuzz_target *target, int dir_fd, const char *name)
{
	OP_AUTO_FREE char *text = NULL;
	const ssize_t size = op_read_file(dir_fd, name, MAX_SEED, &text, &err);

	assert_ok(size);

	/* With no NUL after it, a sanitizer sees a read past the end. */
	OP_AUTO_FREE uint8_t *data = malloc((size_t)size ?: 1);

	ck_assert(data);
	memcpy(data, text, (size_t)size);
	/* A crash leaves no other trace of its input. */
	fprintf(stderr, "%s: %s\n", op_basename(target->source), name);
	ck_assert_int_le(target->run(data, (size_t)size), 0);
}

static int replay_folder(const struct fuzz_target *target, const char *root)
{
	const char *file = op_basename(target->source);
	char seeds[PATH_MAX];
	int count = 0;

	op_path(seeds, "%s/%.*s", root, (int)strcspn(file, "."), file);

	OP_AUTO_DIR DIR *dir = op_open_dir(AT_FDCWD, seeds);

	for (const char *name; dir && (name = op_next_name(dir)); count++)
		replay(target, dirfd(dir), name);
	return count;
}

START_TEST(seeds_and_former_failures_do_no_harm)
{
	const struct fuzz_target *target = fuzz_targets;

	for (int i = 0; i < _i; i++)
		target = target->next;

	const int count =
		replay_folder(target, FUZZ_SEEDS) + replay_folder(target, FUZZ_BUILT_SEEDS);

	ck_assert_msg(count, "%s has no seed", target->source);
}
END_TEST

void add_tests(TCase *tests)
{
	int count = 0;

	for (const struct fuzz_target *target = fuzz_targets; target; target = target->next)
		count++;
	tcase_add_loop_test(tests, seeds_and_former_failures_do_no_harm, 0, count);
}
