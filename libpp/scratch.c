#include "libpp/scratch.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <opscope/file.h>
#include <opscope/text.h>

/* Whoever reads our output, or another sweeper, must not wait for this one. */
static void close_all_but(int kept)
{
	OP_AUTO_DIR DIR *fds = op_open_dir(AT_FDCWD, "/proc/self/fd");
	uint64_t fd;

	for (const char *name; fds && (name = op_next_name(fds));)
		if (op_parse_uint(name, &fd) && (int)fd != kept && (int)fd != dirfd(fds))
			close((int)fd);
}

static _Noreturn void sweep(const char *path, int lifeline)
{
	char byte;

	setsid();
	close_all_but(lifeline);
	while (read(lifeline, &byte, 1) < 0 && errno == EINTR)
		continue;
	op_remove_tree(AT_FDCWD, path);
	_exit(EXIT_SUCCESS);
}

/*
 * Whoever may write the parent can put a folder of their own in the place of ours. Some file
 * systems give all that we make to another user, so a new file says who we are here.
 */
static bool is_ours(int folder)
{
	OP_AUTO_FD int probe =
		openat(folder, "probe", O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	struct stat made, found;

	if (probe < 0 || fstat(probe, &made) < 0 || fstat(folder, &found) < 0 ||
	    unlinkat(folder, "probe", 0) < 0)
		return false;
	errno = EPERM;
	return made.st_uid == found.st_uid;
}

static int make_folder(struct pp_scratch *scratch, const char *parent)
{
	char real[PATH_MAX], path[PATH_MAX];
	int ends[2];

	if (!realpath(parent, real) || op_path(path, "%s/.opscope-XXXXXX", real) < 0 ||
	    !mkdtemp(path))
		return -1;
	op_copy_text(scratch->path, sizeof(scratch->path), path);
	scratch->fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (scratch->fd < 0 || !is_ours(scratch->fd) || pipe2(ends, O_CLOEXEC) < 0)
		return -1;
	scratch->lifeline = ends[1];
	scratch->sweeper = fork();
	if (scratch->sweeper == 0) {
		close(ends[1]);
		sweep(path, ends[0]);
	}
	op_close(&ends[0]);
	return scratch->sweeper;
}

int pp_scratch_new(struct pp_scratch **scratch, const char *parent, struct op_error *err)
{
	sigset_t all, before;

	*scratch = malloc(sizeof(**scratch));
	if (!*scratch)
		return op_nomem(err);
	**scratch = (struct pp_scratch){ .fd = -1, .lifeline = -1 };

	/* The sweeper keeps this mask. */
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &before);

	const int rc = make_folder(*scratch, parent) < 0
			       ? op_fail_errno(err, "cannot write in %s", parent)
			       : 0;

	sigprocmask(SIG_SETMASK, &before, NULL);
	return rc;
}

void pp_scratch_free(struct pp_scratch *scratch)
{
	if (!scratch)
		return;
	if (scratch->path[0])
		op_remove_tree(AT_FDCWD, scratch->path);
	op_close(&scratch->fd);
	op_close(&scratch->lifeline);
	while (scratch->sweeper > 0 && waitpid(scratch->sweeper, NULL, 0) < 0 && errno == EINTR)
		continue;
	free(scratch);
}

bool pp_stays_inside(const char *path)
{
	unsigned int depth = 0;

	for (const char *part = path; *part; depth++) {
		const size_t size = strcspn(part, "/");

		if (size == 2 && op_starts_with(part, ".."))
			return false;
		part += size + strspn(part + size, "/");
	}
	return path[0] != '/' && depth && depth <= PP_MAX_DEPTH;
}

int pp_make_parents(int dir_fd, const char *path)
{
	char partial[PATH_MAX];

	if (!pp_stays_inside(path) || op_path(partial, "%s", path) < 0)
		return -EINVAL;
	for (char *slash = partial; (slash = strchr(slash, '/')); *slash++ = '/') {
		*slash = '\0';
		if (mkdirat(dir_fd, partial, 0700) < 0 && errno != EEXIST)
			return op_failure(errno);
	}
	return 0;
}

int pp_create_inside(int dir_fd, const char *path)
{
	const int rc = pp_make_parents(dir_fd, path);
	const int fd =
		rc < 0 ? -1 : openat(dir_fd, path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	return fd < 0 ? rc ?: op_failure(errno) : fd;
}
