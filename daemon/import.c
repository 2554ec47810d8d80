/* Finding out what a file is, and who is to read it. */
#include <fcntl.h>
#include <sys/stat.h>

#include <opscope/file.h>

#include "daemon/claims.h"
#include "daemon/collector_state.h"
#include "daemon/perf_header.h"
#include "daemon/replay.h"
#include "libop/moment.h"

#define HEAD_SIZE 4096

struct input {
	const char *name;
	char path[PATH_MAX]; /* by which it can be opened again */
	int fd, dir;
	char head[HEAD_SIZE];
	size_t head_size;
	uint64_t time; /* of its last change */
};

static void close_input(struct input *input)
{
	op_close(&input->fd);
	op_close(&input->dir);
}

static int fail_to_read(const struct input *input, struct op_error *err)
{
	return op_fail_errno(err, "cannot read %s", input->name);
}

static ssize_t read_fully(int fd, char *bytes, size_t size)
{
	size_t done = 0;

	for (ssize_t got; done < size; done += (size_t)got)
		if ((got = TEMP_FAILURE_RETRY(read(fd, bytes + done, size - done))) <= 0)
			return got < 0 ? got : (ssize_t)done;
	return (ssize_t)done;
}

/*
 * Only perf's pipe format can be read as it comes.
 * Anything else goes into a file without a name.
 */
static int spool(struct input *input, const struct opdb_session_dir *dir, struct op_error *err)
{
	OP_AUTO_FD int fd = openat(dir->samples_fd, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	char bytes[64 << 10];
	ssize_t size = (ssize_t)input->head_size;

	memcpy(bytes, input->head, input->head_size);
	for (; size > 0; size = read_fully(input->fd, bytes, sizeof(bytes)))
		if (fd < 0 || op_write_all(fd, bytes, (size_t)size) < 0)
			return op_fail_errno(
				err, "cannot keep a copy of %s in %s; save it as a file first",
				input->name, dir->path);
	if (size < 0)
		return fail_to_read(input, err);
	op_close(&input->fd);
	input->fd = op_take_fd(&fd);
	return op_path(input->path, "/proc/self/fd/%d", input->fd);
}

static int open_input(struct input *input, const char *path, const struct opdb_session_dir *dir,
		      struct op_error *err)
{
	const bool is_standard = strcmp(path, "-") == 0;
	struct stat st;

	input->name = is_standard ? "standard input" : path;
	input->fd = is_standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
				: open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
	if (input->fd < 0 || fstat(input->fd, &st) < 0 ||
	    op_path(input->path, "%s", is_standard ? "/proc/self/fd/0" : path) < 0)
		return fail_to_read(input, err);
	input->time = op_ns_of(st.st_mtim);
	if (isatty(input->fd) || S_ISCHR(st.st_mode) || S_ISBLK(st.st_mode))
		return op_fail(err, EINVAL, "%s is a terminal or a device; give a file or a pipe",
			       input->name);
	if (S_ISDIR(st.st_mode)) {
		input->dir = op_take_fd(&input->fd);
		input->fd = op_open_regular(input->dir, "data", 0);
		if (input->fd < 0)
			return 0;
	}

	ssize_t size = read_fully(input->fd, input->head, OPD_PERF_PIPE_HEADER);

	input->head_size = (size_t)OP_MAX(size, 0);
	if (size < 0)
		return fail_to_read(input, err);
	if (!size && input->dir < 0)
		return op_fail(err, ENODATA, "%s is empty; record it again", input->name);
	if (opd_perf_recognise(input->head, input->head_size) && opd_perf_is_pipe(input->head))
		return 0;
	if ((S_ISFIFO(st.st_mode) || S_ISSOCK(st.st_mode)) && spool(input, dir, err) < 0)
		return op_failure(err->code);
	size = op_read_at(input->fd, input->head, HEAD_SIZE, 0);
	input->head_size = (size_t)OP_MAX(size, 0);
	return size < 0 ? fail_to_read(input, err) : 0;
}

/* Runs the read handler on @path, or without one the finish handler. */
static int run_reader(struct opd_collector *collector, const struct op_feature *code,
		      const char *path, struct op_error *err)
{
	struct opd_features *features = &collector->pipeline.features;
	struct opd_feature *feature;

	features->facts = (struct op_facts){ 0 };
	if (opd_feature_for_import(collector, code, &feature, err) < 0)
		return op_failure(err->code);
	features->importing = &collector->syncer;
	features->tally->clock = (struct opd_recorded_clock){ 0 };

	int rc = path ? code->import.read(feature->state, path, &feature->failure)
		      : code->import.finish(feature->state, &feature->failure);

	features->importing = NULL;
	opd_feature_suspend(feature);
	if (rc >= 0 && !feature->has_failed)
		return 0;
	return op_fail(err, rc < 0 ? -rc : EINVAL, "%s",
		       *feature->failure.text ? feature->failure.text : strerror(-rc));
}

static int import_with(struct opd_collector *collector, const struct op_feature *code,
		       const struct input *input, struct op_error *err)
{
	collector->pipeline.features.file_time = input->time;
	if (run_reader(collector, code, input->path, err) < 0)
		return op_fail_within(err, "cannot import %s", input->name);
	return 0;
}

static const struct op_feature *find_reader(const struct opd_config *config,
					    const struct input *input)
{
	op_features_load_all(config->features, config->log);
	op_vec_each(code, &config->features->loaded)
		if ((*code)->import.recognise && (*code)->import.read &&
		    (*code)->import.recognise(input->path, input->head,
					      input->dir < 0 ? input->head_size : 0))
			return *code;
	return NULL;
}

/* What people most often take for a recording. */
static const char *advice_for(const struct input *input)
{
	static const char *const packed[] = { "\x1f\x8b", "\x28\xb5\x2f\xfd", "\xfd\x37zXZ", "BZh",
					      "PK\3\4" };

	for (size_t i = 0; i < OP_COUNT_OF(packed); i++)
		if (input->head_size > strlen(packed[i]) &&
		    memcmp(input->head, packed[i], strlen(packed[i])) == 0)
			return "it is compressed, so unpack it first";
	return "if a plug-in reads such files, name it with --ext-path";
}

int opd_collector_import(struct opd_collector *collector, const char *path, struct op_error *err)
{
	OP_AUTO(close_input) struct input input = { .fd = -1, .dir = -1 };
	int rc = open_input(&input, path, collector->config.dir, err);

	if (rc < 0)
		return rc;

	const bool is_perf = opd_perf_recognise(input.head, input.head_size);
	const struct opd_recording recording = { input.name, input.fd, input.dir, input.head };
	const struct op_feature *code = is_perf && opd_perf_is_pipe(input.head)
						? NULL
						: find_reader(&collector->config, &input);

	if (code)
		rc = import_with(collector, code, &input, err);
	else if (is_perf)
		rc = opd_replay(&recording, collector, err);
	else
		rc = op_fail(err, ENOEXEC, "no feature recognises %s, and it is no perf.data; %s",
			     input.name, advice_for(&input));
	collector->syncer.may_write |= rc == 0;
	return rc;
}

int opd_collector_end_import(struct opd_collector *collector, struct op_error *err)
{
	op_vec_each(feature, &collector->pipeline.features.loaded)
		if ((*feature)->code->import.finish &&
		    run_reader(collector, (*feature)->code, NULL, err) < 0)
			return op_failure(err->code);
	return 0;
}
