#define FUZZ_NO_TARGET
#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <opscope/file.h>

#include "libpp/scratch.h"

struct fuzz_target *fuzz_targets;

static char folder[PATH_MAX];
static pid_t folder_owner;

void fuzz_fail(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: it is false that %s\n", file, line, condition);
	abort();
}

char *fuzz_text(const uint8_t *data, size_t size)
{
	char *text = malloc(size + 1);

	fuzz_assert(text);
	memcpy(text, data, size);
	text[size] = '\0';
	return text;
}

int fuzz_memory_file(const void *data, size_t size)
{
	const int fd = memfd_create("input", MFD_CLOEXEC);

	fuzz_assert(fd >= 0 && op_write_all(fd, data, size) == 0 && lseek(fd, 0, SEEK_SET) == 0);
	return fd;
}

static void remove_folder(void)
{
	if (getpid() == folder_owner)
		op_remove_tree(AT_FDCWD, folder);
}

const char *fuzz_empty_folder(void)
{
	if (!folder_owner) {
		char name[PATH_MAX];

		op_path(name, "%s/opscope-fuzz-XXXXXX", getenv("TMPDIR") ?: "/tmp");
		fuzz_assert(mkdtemp(name) && realpath(name, folder));
		folder_owner = getpid();
		atexit(remove_folder);
	}

	DIR *dir = op_open_dir(AT_FDCWD, folder);

	fuzz_assert(dir);
	for (const char *name; (name = op_next_name(dir));)
		fuzz_assert(op_remove_tree(dirfd(dir), name) == 0);
	closedir(dir);
	return folder;
}

bool fuzz_write(const char *name, const void *data, size_t size)
{
	OP_AUTO_FD int dir_fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	fuzz_assert(dir_fd >= 0);

	OP_AUTO_FD int fd = pp_stays_inside(name) ? pp_create_inside(dir_fd, name) : -1;

	fuzz_assert(fd < 0 || op_write_all(fd, data, size) == 0);
	return fd >= 0;
}

int fuzz_go_to(const char *path)
{
	const int before = open(".", O_PATH | O_CLOEXEC);

	fuzz_assert(before >= 0 && chdir(path) == 0);
	return before;
}

void fuzz_go_back(int before)
{
	fuzz_assert(fchdir(before) == 0 && close(before) == 0);
}
