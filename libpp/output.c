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

static void remove_draft(struct op_last_will *will)
{
	const struct pp_output *output = op_container_of(will, struct pp_output, will);

	unlinkat(output->target.folder, output->draft, 0);
}

static FILE *open_draft(struct pp_output *output)
{
	const struct op_place *target = &output->target;
	int fd = access(OWN_FDS, X_OK) == 0 ? openat(target->folder, ".",
						     O_TMPFILE | O_WRONLY | O_CLOEXEC, DEFFILEMODE)
					    : -1;

	snprintf(output->draft, sizeof(output->draft), ".opreport.%d", getpid());
	output->delivery = fd < 0 ? PP_NAMED : PP_UNNAMED;
	if (output->delivery == PP_NAMED) {
		hold_signals(&output->mask);
		fd = openat(target->folder, output->draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
			    DEFFILEMODE);
		if (fd >= 0)
			op_last_will_add(&output->will, remove_draft);
	}

	const bool is_ready =
		fd >= 0 && (target->fd < 0 || fchmod(fd, target->st.st_mode & ACCESSPERMS) == 0);
	FILE *stream = is_ready ? fdopen(fd, "w") : NULL;

	if (stream)
		return stream;

	const int cause = errno;

	op_last_will_drop(&output->will);
	if (output->delivery == PP_NAMED) {
		if (fd >= 0)
			unlinkat(target->folder, output->draft, 0);
		sigprocmask(SIG_SETMASK, &output->mask, NULL);
	}
	op_close(&fd);
	errno = cause;
	return NULL;
}

static FILE *open_directly(const struct op_place *target)
{
	int fd = op_place_open_output(target, 0);
	FILE *stream = fd < 0 ? NULL : fdopen(fd, "w");

	if (!stream)
		op_close(&fd);
	return stream;
}

static FILE *open_stream(struct pp_output *output)
{
	const struct op_place *target = &output->target;
	const struct stat *st = &target->st;
	const bool exists = target->fd >= 0;

	if (exists && !S_ISREG(st->st_mode))
		return open_directly(target);
	if (exists && faccessat(target->folder, target->name, W_OK, 0) < 0)
		return NULL;
	if (!exists || (st->st_nlink == 1 && st->st_uid == geteuid() && !target->is_descriptor)) {
		FILE *draft = open_draft(output);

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
	if (op_place_find_output(&output->target, path, err) < 0)
		op_prefix_error(err, "cannot write %s", path);
	else if (!(output->stream = open_stream(output)))
		op_set_errno_error(err, "cannot write %s", path);
	else
		return 0;
	op_place_close(&output->target);
	return op_failure(err->code);
}

/* The room is taken first, so a full disk leaves the old content. Sets errno if it fails. */
static bool copy_in_place(const struct pp_output *output)
{
	const int from = fileno(output->stream);
	const off_t size = lseek(from, 0, SEEK_END);
	OP_AUTO_FD int to = op_place_open_output(&output->target, 0);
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
	const int folder = output->target.folder;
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
		    linkat(AT_FDCWD, own, folder, output->draft, AT_SYMLINK_FOLLOW) < 0)
			return false;
		output->delivery = PP_NAMED;
	}
	return renameat(folder, output->draft, folder, output->target.name) == 0;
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
	op_last_will_drop(&output->will);
	if (result < 0 && output->delivery == PP_NAMED)
		unlinkat(output->target.folder, output->draft, 0);
	op_place_close(&output->target);
	if (holds_signals)
		sigprocmask(SIG_SETMASK, &output->mask, NULL);
	return result;
}
