#include "libpp/oprofile.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "libpp/oprofile_images.h"

#define MAX_FILES (1U << 20)
#define MAX_COUNTS (1U << 23)
#define CODE_FACT "oprofile-code:%s"
#define STATS "stats/"
#define THROTTLED STATS "throttled/"

struct reading {
	struct opdb_batch *batch;
	struct pp_old_images images;
	const char *dir;
	int fd;
	struct pp_list files; /* from the session's folder */
	struct odb_abi abi;
	bool has_abi;
	struct odb_file file;
	size_t nr_read;
	struct op_error abi_fault, first_fault; /* their codes are 0 if there is none */
	struct op_error *err;
};

static void drop_reading(struct reading *reading)
{
	pp_old_images_free(&reading->images);
	op_close(&reading->fd);
	pp_list_free(&reading->files);
	odb_file_free(&reading->file);
}

bool pp_is_oprofile_session(const char *dir)
{
	OP_AUTO_DIR DIR *entries = op_open_dir(AT_FDCWD, dir);

	for (const char *name; entries && (name = op_next_name(entries));)
		if (strcmp(name, "{root}") == 0 || strcmp(name, "{kern}") == 0 ||
		    op_starts_with(name, "{anon:"))
			return true;
	return false;
}

static int leave_out(struct reading *reading, const char *path, const char *why)
{
	if (!reading->first_fault.code)
		op_set_error(&reading->first_fault, EBADMSG, "cannot read %s/%s: %s", reading->dir,
			     path, why);
	if (pp_old_notice(&reading->images, "warning: the samples of %s/%s are left out: %s",
			  reading->dir, path, why) < 0 ||
	    opdb_batch_lose(reading->batch, OPDB_ALL, OPDB_LOST_UNREADABLE, 1) < 0)
		return op_nomem(reading->err);
	return 0;
}

/* No link to a folder is followed, so the walk ends. */
static int list_folder(struct reading *reading, const char *folder, struct pp_list *folders)
{
	OP_AUTO_DIR DIR *dir = op_open_dir(reading->fd, *folder ? folder : ".");
	char path[PATH_MAX];
	struct stat st;
	int rc = dir ? 0 : leave_out(reading, folder, strerror(errno));

	for (const char *name; dir && rc == 0 && (name = op_next_name(dir));) {
		if (!*folder && *name != '{' && strcmp(name, "stats") != 0)
			continue;
		if (reading->files.count + folders->count >= MAX_FILES)
			return op_fail(reading->err, EFBIG,
				       "%s has more than the limit of %u files and folders",
				       reading->dir, MAX_FILES);
		if (op_path(path, "%s%s%s", folder, *folder ? "/" : "", name) < 0 ||
		    fstatat(dirfd(dir), name, &st, AT_SYMLINK_NOFOLLOW) < 0)
			rc = leave_out(reading, path, strerror(errno));
		else
			rc = pp_list_add(S_ISDIR(st.st_mode) ? folders : &reading->files, path,
					 reading->err);
	}
	return rc;
}

/* Arcs come last, since they say nothing of their callee's time and little of its name. */
static int compare_files(const void *left, const void *right)
{
	const char *a = *(char *const *)left, *b = *(char *const *)right;

	return !!strstr(a, "/{cg}/") - !!strstr(b, "/{cg}/") ?: strcmp(a, b);
}

static int list_files(struct reading *reading)
{
	OP_AUTO(pp_list_free) struct pp_list folders = { 0 };
	int rc = pp_list_add(&folders, "", reading->err);

	for (size_t i = 0; rc == 0 && i < folders.count; i++)
		rc = list_folder(reading, folders.at[i], &folders);
	op_vec_sort(&reading->files, compare_files);
	return rc;
}

static void read_abi(struct reading *reading)
{
	char path[PATH_MAX];
	struct op_error fault;

	if (op_path(path, "%s/../../" ODB_ABI_FILE, reading->dir) < 0)
		return;
	reading->has_abi = odb_abi_read(&reading->abi, AT_FDCWD, path, &fault) == 0;
	if (!reading->has_abi && fault.code != ENOENT)
		reading->abi_fault = fault;
}

/* The abi file is of the last recording only, and stays when opimport has converted the files. */
static int load_file(struct reading *reading, const char *path, struct op_error *why)
{
	OP_AUTO_FD int fd = op_open_regular(reading->fd, path, 0);
	struct opdb_window *window = &reading->batch->window;
	struct op_error second;
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return op_fail(why, errno, "%s",
			       errno == EINVAL ? "it is no regular file" : strerror(errno));

	const int rc =
		odb_file_read(&reading->file, fd, reading->has_abi ? &reading->abi : NULL, why);

	if (rc < 0 && (!reading->has_abi || odb_file_read(&reading->file, fd, NULL, &second) < 0))
		return rc;
	if (st.st_mtime > 0 && (uint64_t)st.st_mtime < INT64_MAX / OP_SEC)
		window->wall_end = OP_MAX(window->wall_end, (uint64_t)st.st_mtime * OP_SEC);
	return 0;
}

static int describe_cpu(struct opdb_batch *batch, const struct odb_header *header)
{
	static const struct {
		uint32_t legacy, type;
		const char *name, *table;
	} cpus[] = {
		{ 4, 4, "CPU with timer interrupt", "timer" },
		{ 40, 32, "Core 2", "i386/core_2" },
		{ 44, 35, "AMD64 family10", "x86-64/family10" },
		{ 52, 41, "Intel Architectural Perfmon", "i386/arch_perfmon" },
		{ 79, 67, "Intel Haswell microarchitecture", "i386/haswell" },
		{ 81, 69, "AMD64 generic", "x86-64/generic" },
	};
	char name[64], mhz[32] = "";

	snprintf(name, sizeof(name), "OProfile's type %" PRIu32, header->cpu_type);
	for (size_t i = 0; i < OP_COUNT_OF(cpus); i++) {
		if (header->cpu_type !=
		    (header->version == ODB_LEGACY ? cpus[i].legacy : cpus[i].type))
			continue;
		op_copy_text(name, sizeof(name), cpus[i].name);
		if (opdb_batch_fact(batch, "cpu-type", cpus[i].table) < 0)
			return -ENOMEM;
	}
	if (header->mhz > 0 && header->mhz < 1e6)
		snprintf(mhz, sizeof(mhz), "%g", header->mhz);
	return opdb_batch_fact(batch, "cpu", name) ?: opdb_batch_fact(batch, "mhz", mhz);
}

/* Only oparchive needs these, to write them back. Version 0x12 numbers CPUs differently. */
static int keep_code(struct opdb_batch *batch, const char *event, const struct odb_header *header)
{
	char key[PATH_MAX], value[32];

	snprintf(value, sizeof(value), "%" PRIu32 " %" PRIu32, header->cpu_type, header->event);
	if (header->version != ODB_VERSION || op_path(key, CODE_FACT, event) < 0)
		return 0;
	return opdb_batch_fact(batch, key, value);
}

void pp_oprofile_code(const struct opdb_catalog *catalog, const char *event, uint32_t *cpu_type,
		      uint32_t *code)
{
	char key[PATH_MAX], *rest;
	const char *value = op_path(key, CODE_FACT, event) < 0 ? NULL : opdb_fact(catalog, key);

	if (!value)
		return;
	*cpu_type = (uint32_t)strtoul(value, &rest, 10);
	*code = (uint32_t)strtoul(rest, NULL, 10);
}

/* Gives its id, or -ENOMEM. */
static int add_event(struct opdb_batch *batch, const struct odb_path *path)
{
	const bool counts_cycles = strstr(path->event, "CYCLES") || strstr(path->event, "CLK");
	char mask[32] = "";

	if (path->mask)
		snprintf(mask, sizeof(mask), "0x%" PRIx64, path->mask);

	const int name = opdb_batch_string(batch, path->event);
	const int mask_id = opdb_batch_string(batch, mask);
	const int unit = opdb_batch_string(batch, counts_cycles ? "cycles" : "events");
	const int description = opdb_batch_string(batch, OPDB_BY_OPROFILE);
	const struct opdb_event event = {
		(uint32_t)name,
		(uint32_t)mask_id,
		(uint32_t)unit,
		(uint32_t)description,
		.flags = OPDB_EVENT_KERNEL | OPDB_EVENT_USER |
			 (path->callee.kind ? OPDB_EVENT_ARCS : 0),
		.period = path->period,
	};

	if (name < 0 || mask_id < 0 || unit < 0 || description < 0)
		return -ENOMEM;
	return opdb_catalog_add(&batch->catalog, OPDB_EVENTS, &event);
}

/* Gives its id, or -ENOMEM. */
static int add_context(struct reading *reading, const struct odb_path *path)
{
	const int app = pp_old_image_name(&reading->images, &path->app);
	const struct opdb_context context = { (uint32_t)app, .tgid = path->tgid, .tid = path->tid,
					      .cpu = path->cpu };

	return app < 0 ? app : opdb_catalog_add(&reading->batch->catalog, OPDB_CONTEXTS, &context);
}

/* Returns 0 or -ENOMEM. */
static int add_samples(struct reading *reading, const struct odb_path *path, const char *folder)
{
	struct opdb_batch *batch = reading->batch;
	const struct odb_header *header = &reading->file.header;
	const struct pp_old_mention of_image = { &path->image, header->is_kernel, header->mtime,
						 folder };
	const struct pp_old_mention of_callee = { &path->callee, header->callee_is_kernel, 0,
						  folder };
	const int event = add_event(batch, path), context = add_context(reading, path);
	struct pp_old_image image, callee = { 0 };

	if (event < 0 || context < 0 || keep_code(batch, path->event, header) < 0 ||
	    pp_old_image_get(&reading->images, &of_image, &image) < 0 ||
	    (path->callee.kind && pp_old_image_get(&reading->images, &of_callee, &callee) < 0))
		return -ENOMEM;
	op_vec_each(sample, &reading->file.samples) {
		struct opdb_count count = {
			.image = image.id,
			.event = (uint32_t)event,
			.context = (uint32_t)context,
			.offset = image.base + sample->key,
			.samples = sample->count,
			.weight = sample->count * (path->period ?: 1),
		};

		if (path->callee.kind) {
			const struct opdb_frame caller = {
				.image = image.id, .offset = image.base + (sample->key >> 32)
			};
			const int stack = opdb_stack_push(&batch->frames, &caller);

			if (stack < 0)
				return stack;
			count.callers = (uint32_t)stack;
			count.image = callee.id;
			count.offset = callee.base + (uint32_t)sample->key;
		}
		if (opdb_batch_count(batch, &count) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int read_samples(struct reading *reading, const char *name)
{
	char text[PATH_MAX], folder[PATH_MAX];
	struct odb_path path;
	struct op_error why;

	op_copy_text(text, sizeof(text), name);
	if (!odb_path_parse(&path, text) || path.period > UINT32_MAX)
		return leave_out(reading, name,
				 "its path is not APP/{dep}/IMAGE/EVENT.COUNT.MASK.TGID.TID.CPU");
	if (load_file(reading, name, &why) < 0)
		return why.code == ENOMEM ? op_nomem(reading->err)
					  : leave_out(reading, name, why.text);
	if (reading->batch->counts.count + reading->file.samples.count > MAX_COUNTS)
		return op_fail(
			reading->err, EFBIG,
			"%s has more than the limit of %u addresses and arcs; copy a part of "
			"it to another session",
			reading->dir, MAX_COUNTS);
	if (op_path(folder, "%s/%.*s/{dep}", reading->dir, (int)(strstr(name, "/{dep}/") - name),
		    name) < 0)
		return leave_out(reading, name, strerror(errno));
	if ((!reading->nr_read++ && describe_cpu(reading->batch, &reading->file.header) < 0) ||
	    (reading->file.samples.count && add_samples(reading, &path, folder) < 0))
		return op_nomem(reading->err);
	return 0;
}

/* Of the counters that speak of loss, those of backtraces cost no sample. */
static int read_statistic(struct reading *reading, const char *name)
{
	const char *counter = op_basename(name);
	OP_AUTO_FREE char *text = NULL;
	char cause[PATH_MAX];
	struct op_error why;
	uint64_t lost;

	if (op_starts_with(name, THROTTLED))
		return pp_old_notice(&reading->images,
				     "warning: the kernel throttled %s, so an unknown share is "
				     "missing; record with a larger count",
				     counter);
	if (!strstr(counter, "lost") || op_starts_with(counter, "bt_") ||
	    op_ends_with(counter, "_bt"))
		return 0;
	if (op_read_text_file(reading->fd, name, 64, &text, &why) < 0 ||
	    !op_parse_uint(op_trim(op_next_line(&(struct op_lines){ .rest = text }) ?: text),
			   &lost) ||
	    lost >> 48)
		return pp_old_notice(&reading->images,
				     "%s/%s holds no count, so more samples may have been lost",
				     reading->dir, name);
	snprintf(cause, sizeof(cause), OPDB_LOST_BY_OPROFILE "%.255s", counter);
	return lost ? opdb_batch_lose(reading->batch, OPDB_ALL, cause, lost) : 0;
}

static int read_files(struct reading *reading)
{
	op_vec_each(name, &reading->files) {
		if (op_starts_with(*name, STATS)) {
			if (read_statistic(reading, *name) < 0)
				return op_nomem(reading->err);
		} else if (!op_ends_with(*name, ".jo") && read_samples(reading, *name) < 0) {
			return op_failure(reading->err->code);
		}
	}
	return 0;
}

int pp_oprofile_read(struct opdb_batch *batch, const char *dir, const struct pp_spec *spec,
		     struct op_error *err)
{
	OP_AUTO(drop_reading)
	struct reading reading = { .batch = batch,
				   .dir = dir,
				   .fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC),
				   .err = err };

	if (reading.fd < 0)
		return op_fail_errno(err, "cannot open %s", dir);
	pp_old_images_init(&reading.images, batch, spec);
	read_abi(&reading);
	if (reading.abi_fault.code &&
	    pp_old_notice(&reading.images, "the files are taken to be of this kind of machine: %s",
			  reading.abi_fault.text) < 0)
		return op_nomem(err);
	if (list_files(&reading) < 0 || read_files(&reading) < 0)
		return op_failure(err->code);
	if (!reading.nr_read && reading.first_fault.code)
		return op_fail(err, EBADMSG, "%s",
			       reading.abi_fault.code ? reading.abi_fault.text
						      : reading.first_fault.text);
	if (!batch->counts.count)
		return op_fail(err, ENOENT,
			       "%s has no samples in OProfile's sample files; record again", dir);
	return pp_old_images_name(&reading.images) < 0 ? op_nomem(err) : 0;
}
