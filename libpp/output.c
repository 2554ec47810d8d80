#include "libpp/output.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include <opscope/file.h>
#include <opscope/text.h>

#define OWN_FDS "/proc/self/fd"
#define CHUNK 65536

static const int fatal_signals[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ };

const char *pp_format_of_path(const char *path)
{
	/* The first that matches counts. */
	static const struct {
		const char *glob, *format;
	} names[] = {
		{ "*.speedscope.json", "speedscope" },
		{ "*.speedscope", "speedscope" },
		{ "*.trace.json", "trace" },
		{ "trace.json", "trace" },
		{ "*.trace", "trace" },
		{ "*.pftrace", "trace" },
		{ "*.perfetto-trace", "trace" },
		{ "*.json", "json" },
		{ "*.csv", "csv" },
		{ "*.xml", "xml" },
		{ "*.html", "html" },
		{ "*.htm", "html" },
		{ "*.svg", "svg" },
		{ "*.folded", "folded" },
		{ "*.collapsed", "folded" },
		{ "*.pb.gz", "pprof" },
		{ "*.pprof", "pprof" },
		{ "*.pprof.gz", "pprof" },
		{ "*.txt", "text" },
		{ "callgrind.out*", "callgrind" },
		{ "*.callgrind", "callgrind" },
	};

	for (size_t i = 0; path && i < OP_COUNT_OF(names); i++)
		if (fnmatch(names[i].glob, op_basename(path), FNM_CASEFOLD) == 0)
			return names[i].format;
	return NULL;
}

static void hold_signals(sigset_t *before)
{
	sigset_t held;

	sigemptyset(&held);
	for (size_t i = 0; i < OP_COUNT_OF(fatal_signals); i++)
		sigaddset(&held, fatal_signals[i]);
	sigprocmask(SIG_BLOCK, &held, before);
}

/* Whether we shall die once signals are let through again. */
static bool is_doomed(const struct pp_output *output)
{
	struct sigaction action;
	sigset_t pending;

	sigpending(&pending);
	for (size_t i = 0; i < OP_COUNT_OF(fatal_signals); i++)
		if (sigismember(&pending, fatal_signals[i]) &&
		    !sigismember(&output->mask, fatal_signals[i]) &&
		    sigaction(fatal_signals[i], NULL, &action) == 0 && action.sa_handler == SIG_DFL)
			return true;
	return false;
}

/* A link to an open descriptor means that very file, not whatever has its name. */
static bool find_target(struct pp_output *output)
{
	const char *path = output->path;
	struct stat st;

	if (lstat(path, &st) < 0 || !S_ISLNK(st.st_mode))
		return op_copy_text(output->target, sizeof(output->target), path);
	return !op_starts_with(path, "/dev/") && !op_starts_with(path, "/proc/") &&
	       realpath(path, output->target);
}

/* @old is the file that it will replace, or NULL. */
static FILE *open_draft(struct pp_output *output, const struct stat *old)
{
	const char *target = output->target;
	const int size = (int)(op_basename(target) - target);
	char folder[PATH_MAX];

	if (op_path(output->draft, "%.*s.opreport.%d", size, target, getpid()) < 0 ||
	    op_path(folder, "%.*s.", size, target) < 0)
		return NULL;

	int fd = access(OWN_FDS, X_OK) == 0
			 ? open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, DEFFILEMODE)
			 : -1;

	output->delivery = fd < 0 ? PP_NAMED : PP_UNNAMED;
	if (output->delivery == PP_NAMED) {
		hold_signals(&output->mask);
		fd = open(output->draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE);
	}

	const bool is_ready = fd >= 0 && (!old || fchmod(fd, old->st_mode & ACCESSPERMS) == 0);
	FILE *stream = is_ready ? fdopen(fd, "w") : NULL;

	if (stream)
		return stream;

	const int cause = errno;

	if (output->delivery == PP_NAMED) {
		if (fd >= 0)
			unlink(output->draft);
		sigprocmask(SIG_SETMASK, &output->mask, NULL);
	}
	op_close(&fd);
	errno = cause;
	return NULL;
}

static FILE *open_stream(struct pp_output *output)
{
	struct stat st;
	const bool exists = stat(output->path, &st) == 0;

	if (exists && !S_ISREG(st.st_mode))
		return fopen(output->path, "we");
	if (exists && access(output->path, W_OK) < 0)
		return NULL;
	if ((!exists || (st.st_nlink == 1 && st.st_uid == geteuid())) && find_target(output)) {
		FILE *draft = open_draft(output, exists ? &st : NULL);

		if (draft || !exists)
			return draft;
	}
	output->delivery = PP_COPIED;
	return tmpfile();
}

int pp_output_open(struct pp_output *output, const char *path, FILE *standard, struct op_error *err)
{
	*output = (struct pp_output){ .stream = standard };
	if (!path || strcmp(path, "-") == 0)
		return 0;
	output->path = path;
	output->stream = open_stream(output);
	return output->stream ? 0 : op_fail_errno(err, "cannot write %s", path);
}

/* The room is taken first, so a full disk leaves the old content. Sets errno if it fails. */
static bool copy_in_place(const struct pp_output *output)
{
	const int from = fileno(output->stream);
	const off_t size = lseek(from, 0, SEEK_END);
	OP_AUTO_FD int to = open(output->path, O_WRONLY | O_CREAT | O_CLOEXEC, DEFFILEMODE);
	char chunk[CHUNK];

	if (size < 0 || to < 0 ||
	    (size && fallocate(to, FALLOC_FL_KEEP_SIZE, 0, size) < 0 && errno != EOPNOTSUPP))
		return false;
	for (off_t done = 0; done < size;) {
		const ssize_t got = op_read_at(from, chunk, sizeof(chunk), (uint64_t)done);

		if (got <= 0 || op_write_all(to, chunk, (size_t)got) < 0)
			return false;
		done += got;
	}
	return ftruncate(to, size) == 0 && fsync(to) == 0;
}

/* Sets errno if it fails. */
static bool deliver(struct pp_output *output)
{
	char own[PATH_MAX];

	if (fflush(output->stream) != 0 || ferror(output->stream))
		return false;
	if (output->delivery == PP_DIRECT)
		return true;
	if (output->delivery == PP_COPIED)
		return copy_in_place(output);
	/* Some file systems tell of a full disk only now. */
	if (fsync(fileno(output->stream)) < 0)
		return false;
	if (is_doomed(output)) {
		errno = EINTR;
		return false;
	}
	if (output->delivery == PP_UNNAMED) {
		if (op_path(own, OWN_FDS "/%d", fileno(output->stream)) < 0 ||
		    linkat(AT_FDCWD, own, AT_FDCWD, output->draft, AT_SYMLINK_FOLLOW) < 0)
			return false;
		output->delivery = PP_NAMED;
	}
	return rename(output->draft, output->target) == 0;
}

int pp_output_close(struct pp_output *output, int result, struct op_error *err)
{
	if (!output->path)
		return result;

	const bool holds_signals = output->delivery != PP_DIRECT;

	if (holds_signals && output->delivery != PP_NAMED)
		hold_signals(&output->mask);
	if (result >= 0 && !deliver(output))
		result = op_fail_errno(err, "cannot write %s", output->path);
	fclose(output->stream);
	if (result < 0 && output->delivery == PP_NAMED)
		unlink(output->draft);
	if (holds_signals)
		sigprocmask(SIG_SETMASK, &output->mask, NULL);
	return result;
}
