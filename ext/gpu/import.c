/*
 * Finds the traces among the files and folders that opimport is given. They are only listed as they
 * come, and read once all are known, because the files of a run depend on one another.
 */
#include "import.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "import_reader.h"

#define MAX_FOLDER_DEPTH 4
#define MAX_FOLDER_ENTRIES 100000
#define MAX_COMPANIONS_NAMED 8
#define NAMELESS "/proc/self/fd/"

const char *import_file_name(const struct import_file *file)
{
	return file->fd < 0 ? file->path : "the input stream";
}

static void sniff(struct import_file *file)
{
	file->form = IMPORT_FOREIGN;
	file->what = "no GPU trace that can be read";
	file->instead = "a trace";
	import_sniff_database(file);
	if (file->form == IMPORT_FOREIGN)
		import_sniff_json(file);
	if (file->form == IMPORT_FOREIGN)
		import_sniff_csv(file);
}

/* rocprofv3 writes RUN_kernel_trace.csv, RUN_results.db and so on, and rocprof RUN.csv. */
static size_t measure_run(const char *path)
{
	static const char *const endings[] = {
		"kernel_trace", "hip_api_",	 "hip_trace",	       "hsa_api_",
		"marker_api_",	"memory_copy_",	 "memory_allocation_", "scratch_memory_",
		"rccl_api_",	"regions_trace", "rocdecode_api_",     "rocjpeg_api_",
		"results.",
	};
	const char *name = op_basename(path), *end = name + strcspn(name, ".");

	for (const char *word = name; *word; word += strcspn(word, "_"), word += *word == '_')
		for (size_t i = 0; i < OP_COUNT_OF(endings); i++)
			if (op_starts_with(word, endings[i]))
				return (size_t)(word - path) - (word > name);
	return (size_t)(end - path);
}

struct search {
	struct gpu_import *import; /* NULL to stop at the first find */
	unsigned int entries;
	struct op_error *err;
};

/* A saved pipe is closed once it has been listed, so it needs a descriptor of our own. */
static int keep_file(struct gpu_import *import, struct import_file file, struct op_error *err)
{
	char path[PATH_MAX];

	if (!op_starts_with(file.path, NAMELESS)) {
		file.run_size = measure_run(file.path);
	} else if ((file.fd = op_open_regular(AT_FDCWD, file.path, 0)) >= 0) {
		snprintf(path, sizeof(path), NAMELESS "%d", file.fd);
		file.path = path;
	} else {
		return op_fail_errno(err, "cannot keep it open");
	}
	if (op_vec_reserve(&import->files, 1) < 0 || !(file.path = strdup(file.path))) {
		op_close(&file.fd);
		return op_nomem(err);
	}
	import->files.at[import->files.count++] = file;
	return 0;
}

/* Gives 1 if the search is over. */
static int visit_file(struct search *search, const char *path)
{
	struct import_file file = { .path = (char *)path, .fd = -1 };

	sniff(&file);
	if (!search->import)
		return file.form != IMPORT_FOREIGN;
	return keep_file(search->import, file, search->err);
}

/* Links to folders are not followed, so there are no loops. */
static int visit_folder(struct search *search, const char *path, unsigned int depth)
{
	OP_AUTO_DIR DIR *dir = op_open_dir(AT_FDCWD, path);
	const char *slash = op_ends_with(path, "/") ? "" : "/";
	char inner[PATH_MAX];
	struct stat st;
	int rc = 0;

	for (const char *name; rc == 0 && dir && (name = op_next_name(dir));) {
		if (++search->entries > MAX_FOLDER_ENTRIES)
			return op_fail(search->err, E2BIG,
				       "it has over %d entries; name the folder of one run",
				       MAX_FOLDER_ENTRIES);
		if (*name == '.' || op_path(inner, "%s%s%s", path, slash, name) < 0 ||
		    lstat(inner, &st) < 0)
			continue;
		if (search->import && faccessat(AT_FDCWD, inner, R_OK, AT_EACCESS) < 0)
			search->import->gpu->host->log(search->import->gpu->host,
						       "passed over %s: %m", inner);
		else if (!S_ISDIR(st.st_mode))
			rc = visit_file(search, inner);
		else if (depth < MAX_FOLDER_DEPTH)
			rc = visit_folder(search, inner, depth + 1);
	}
	return rc;
}

static int visit(struct search *search, const char *path)
{
	struct stat st;

	if (stat(path, &st) == 0 && S_ISDIR(st.st_mode))
		return visit_folder(search, path, 0);
	return visit_file(search, path);
}

static bool recognise(const char *path, const void *head, size_t head_size)
{
	struct op_error err;

	/* No library need be loaded to see that a perf.data is none of ours. */
	if (head_size >= 4 && memcmp(head, "PERF", 4) == 0)
		return false;

	const int rc = visit(&(struct search){ .err = &err }, path);

	/* A folder that is too large to search is taken, so that the refusal says why. */
	return rc > 0 || rc == -E2BIG;
}

static int list_files(void *state, const char *path, struct op_error *err)
{
	struct gpu *gpu = state;

	if (!gpu->import) {
		if (!(gpu->import = calloc(1, sizeof(*gpu->import))))
			return op_nomem(err);
		gpu->import->gpu = gpu;
		import_rows_init(gpu->import);
	}
	return visit(&(struct search){ .import = gpu->import, .err = err }, path);
}

static int compare_runs(const struct import_file *a, const struct import_file *b)
{
	return memcmp(a->path, b->path, OP_MIN(a->run_size, b->run_size))
		       ?: OP_COMPARE(a->run_size, b->run_size);
}

/* By form, but with the CSV files of each run together. */
static int compare_files(const void *left, const void *right)
{
	const struct import_file *a = left, *b = right;
	const enum import_form a_form = a->form - (a->form == IMPORT_WORK_CSV);
	const enum import_form b_form = b->form - (b->form == IMPORT_WORK_CSV);

	if (a_form != b_form)
		return OP_COMPARE(a_form, b_form);
	return compare_runs(a, b) ?: OP_COMPARE(a->form, b->form) ?: strcmp(a->path, b->path);
}

/* Unless the user chose another, a run's name is its pid. */
static void begin_run(struct gpu_import *import, const struct import_file *file)
{
	const size_t folder = (size_t)(op_basename(file->path) - file->path);
	const size_t size = file->run_size > folder ? file->run_size - folder : 0;
	uint64_t pid;

	snprintf(import->run_name, sizeof(import->run_name), "%.*s", (int)size,
		 file->path + folder);
	import->run_pid =
		op_parse_uint(import->run_name, &pid) && pid <= INT32_MAX ? (uint32_t)pid : 0;
	if (!size || import->run_pid)
		op_copy_text(import->run_name, sizeof(import->run_name), "rocprof");
	op_table_clear(&import->threads);
}

static void report_tally(struct gpu_import *import)
{
	const struct import_tally *tally = &import->tally;
	struct opd_host *host = import->gpu->host;

	if (tally->bad) {
		import_notice(import, "left out %" PRIu64 " bad row%s of %" PRIu64, tally->bad,
			      tally->bad == 1 ? "" : "s", tally->rows);
		host->lose(host, "bad rows in imported files", tally->bad);
	}
	if (tally->repeated)
		import_notice(import, "passed over %" PRIu64 " records already read from %s",
			      tally->repeated,
			      import_file_name(&import->files.at[tally->repeated_from]));
	if (tally->others)
		import_notice(import,
			      "passed over %" PRIu64 " of a kind that no view shows, such as %s",
			      tally->others, tally->other_kind);
	if (!tally->rows)
		import_notice(import, "it holds no records");
}

static int read_trace(struct gpu_import *import, const struct import_file *file,
		      struct op_error *err)
{
	int (*read_form)(struct gpu_import *, const char *, struct op_error *) =
		file->form == IMPORT_DATABASE ? import_read_database
		: file->form == IMPORT_JSON   ? import_read_json
					      : import_read_csv;

	if (file == import->files.at || file->fd >= 0 || compare_runs(file - 1, file))
		begin_run(import, file);
	import->tally = (struct import_tally){ .first_time = GPU_UNKNOWN };
	if (read_form(import, file->path, err) < 0)
		return op_fail_within(err, "cannot import %s", import_file_name(file));
	report_tally(import);
	return 0;
}

static int preview_work(struct gpu_import *import, struct op_error *err)
{
	bool has_calls = false;

	for (uint32_t i = 0; i < import->nr_traces; i++) {
		has_calls |= import->files.at[i].form == IMPORT_CALLS_CSV;
		if (import->files.at[i].form != IMPORT_WORK_CSV)
			import->preview.nr_unseen = i + 1;
	}
	if (!has_calls)
		return 0;
	if (import_begin_preview(import, err) < 0)
		return op_failure(err->code);
	op_vec_each(file, &import->files)
		if (file->form == IMPORT_WORK_CSV && import_read_csv(import, file->path, err) < 0)
			return op_fail_within(err, "cannot import %s", import_file_name(file));
	import->preview.is_running = false;
	return 0;
}

static void report_companions(const struct gpu_import *import)
{
	const size_t count = import->files.count - import->nr_traces;
	const struct import_file *files = import->files.at + import->nr_traces;
	struct opd_host *host = import->gpu->host;

	for (size_t i = 0; i < OP_MIN(count, MAX_COMPANIONS_NAMED); i++)
		host->log(host, "passed over %s, which holds %s", import_file_name(&files[i]),
			  files[i].what);
	if (count > MAX_COMPANIONS_NAMED)
		host->log(host, "passed over %zu more such files", count - MAX_COMPANIONS_NAMED);
}

/* The trace that lies beside a companion has a name that follows from the companion's. */
static int refuse_companion(const struct import_file *file, struct op_error *err)
{
	static const struct {
		const char *companion, *trace;
	} endings[] = {
		{ ".stats.csv", ".csv" },     { ".hip_stats.csv", ".db" },
		{ ".hsa_stats.csv", ".db" },  { ".copy_stats.csv", ".db" },
		{ "domain_stats.csv", NULL }, { "_stats.csv", "_trace.csv" },
		{ ".json", ".db or .csv" },
	};

	for (size_t i = 0; i < OP_COUNT_OF(endings); i++) {
		if (!op_ends_with(file->path, endings[i].companion))
			continue;
		if (!endings[i].trace)
			break;
		return op_fail(err, EINVAL, "cannot import %s, which holds %s; give %.*s%s instead",
			       file->path, file->what,
			       (int)(strlen(file->path) - strlen(endings[i].companion)), file->path,
			       endings[i].trace);
	}
	return op_fail(err, EINVAL, "cannot import %s, which holds %s; give %s instead",
		       import_file_name(file), file->what, file->instead);
}

static int read_files(void *state, struct op_error *err)
{
	struct gpu_import *import = ((struct gpu *)state)->import;
	uint64_t usable = 0;

	if (!import || !import->files.count)
		return 0;
	op_vec_sort(&import->files, compare_files);
	op_vec_each(file, &import->files)
		import->nr_traces += file->form < IMPORT_COMPANION;
	if (!import->nr_traces)
		return refuse_companion(import->files.at, err);
	if (preview_work(import, err) < 0)
		return op_failure(err->code);
	for (; import->current < import->nr_traces; import->current++) {
		if (read_trace(import, &import->files.at[import->current], err) < 0)
			return op_failure(err->code);
		usable += import->tally.rows - import->tally.bad - import->tally.others;
	}
	report_companions(import);
	if (!usable)
		return op_fail(err, ENODATA,
			       "found no usable record in %s%s; give a trace with kernels, calls "
			       "or copies",
			       import_file_name(import->files.at),
			       import->nr_traces > 1 ? " or the other traces" : "");
	return 0;
}

void gpu_import_free(struct gpu_import *import)
{
	if (!import)
		return;
	op_vec_each(file, &import->files) {
		free(file->path);
		op_close(&file->fd);
	}
	op_vec_free(&import->files);
	import_rows_free(import);
	free(import);
}

const struct opd_ext_import_handlers gpu_import_handlers = {
	.size = sizeof(gpu_import_handlers),
	.recognise = recognise,
	.read = list_files,
	.finish = read_files,
};
