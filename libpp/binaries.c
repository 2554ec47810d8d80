#include "libpp/binaries.h"

#include <fcntl.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "libimage/debug.h"
#include "libimage/debuginfod.h"
#include "libimage/elf.h"
#include "libop/memory_stream.h"
#include "libpp/archive_open.h"

#define SYSTEM_DEBUG_ROOT "/usr/lib/debug"
#define MAX_CANDIDATES 32

/* The search for one image's file. */
struct hunt {
	const struct pp_spec *spec;
	const struct opdb_image *image;
	const char *build_id, *digest;
	struct pp_binary *binary;
	char refused[PATH_MAX]; /* the first file that was there but would not do */
	int refusal;		/* why it could not be opened; 0 if it is another build */
};

int pp_binaries_init(struct pp_binaries *binaries, const struct pp_selection *selection,
		     const struct op_log *log, struct op_error *err)
{
	const size_t count = opdb_count_of(selection->catalog, OPDB_IMAGES);

	*binaries =
		(struct pp_binaries){ selection, log, calloc(count + 1, sizeof(*binaries->at)), 0 };
	if (!binaries->at)
		return op_nomem(err);
	binaries->count = count;
	return 0;
}

void pp_binaries_free(struct pp_binaries *binaries)
{
	for (size_t i = 0; i < binaries->count; i++) {
		opimg_lines_close(binaries->at[i].lines);
		opimg_origins_free(&binaries->at[i].origins);
		opimg_close(binaries->at[i].file);
		free(binaries->at[i].path);
	}
	free(binaries->at);
	*binaries = (struct pp_binaries){ 0 };
}

/* The folders that are laid out as /usr/lib/debug, separated by ':'. NULL without memory. */
static char *debug_roots(const struct pp_spec *spec)
{
	const char *const trees[] = { pp_spec_archive(spec), spec->root };
	OP_AUTO_FREE char *roots = NULL;
	size_t size;
	FILE *out = op_open_memory(&roots, &size);

	if (!out)
		return NULL;
	fputs(getenv("OPSCOPE_DEBUG_PATH") ?: "", out);
	for (size_t i = 0; i < OP_COUNT_OF(trees); i++)
		if (trees[i])
			fprintf(out, ":%s" SYSTEM_DEBUG_ROOT, trees[i]);
	op_vec_each(folder, &spec->image_path)
		fprintf(out, ":%s", *folder);
	fputs(":" SYSTEM_DEBUG_ROOT, out);
	return fclose(out) == 0 ? op_take(&roots) : NULL;
}

/* The kernel's digest is not of a file, and other tools' recordings have none. */
static bool is_recorded_file(const struct hunt *hunt, const struct opimg *file)
{
	struct opimg_identity identity;
	struct op_error ignored;

	if (strcmp(file->build_id, hunt->build_id) != 0)
		return false;
	if (hunt->binary->is_kernel || !*hunt->digest)
		return *hunt->build_id && opimg_section_named(file, ".text");
	return file->size == hunt->image->size && opimg_identify(file, &identity, &ignored) == 0 &&
	       strcmp(identity.digest, hunt->digest) == 0;
}

/* Takes @fd. */
static bool try_fd(struct hunt *hunt, int fd)
{
	OP_AUTO(opimg_drop) struct opimg *file = NULL;
	struct op_error ignored;

	if (fd < 0 || opimg_open(&file, fd, &ignored) < 0) {
		op_close(&fd);
		return false;
	}
	file->owns_fd = true;
	if (is_recorded_file(hunt, file))
		hunt->binary->file = op_take(&file);
	return hunt->binary->file;
}

static bool try_path(struct hunt *hunt, const char *folder, const char *name)
{
	char path[PATH_MAX];

	if (!folder || op_path(path, "%s%s%s", folder, name[0] == '/' ? "" : "/", name) < 0)
		return false;

	const int fd = op_open_regular(AT_FDCWD, path, 0);

	if (try_fd(hunt, fd)) {
		hunt->binary->path = realpath(path, NULL);
		return true;
	}
	if (!hunt->refused[0] && fd != -ENOENT && fd != -ENOTDIR) {
		op_copy_text(hunt->refused, sizeof(hunt->refused), path);
		hunt->refusal = fd < 0 && fd != -EINVAL ? -fd : 0;
	}
	return false;
}

/* @path is absolute. */
static bool try_everywhere(struct hunt *hunt, const char *path)
{
	if (try_path(hunt, pp_spec_archive(hunt->spec), path) ||
	    try_path(hunt, hunt->spec->root, path))
		return true;
	op_vec_each(folder, &hunt->spec->image_path)
		if (try_path(hunt, *folder, op_basename(path)) || try_path(hunt, *folder, path))
			return true;
	return try_path(hunt, "", path);
}

/* An archive keeps a build aside if its path is another's, or no path. */
static bool try_set_aside(struct hunt *hunt)
{
	const char *archive = pp_spec_archive(hunt->spec);
	char folder[PATH_MAX];

	return archive &&
	       op_path(folder, "%s" PP_ARCHIVE_BUILDS "/%s", archive,
		       *hunt->digest ? hunt->digest : hunt->build_id) == 0 &&
	       try_path(hunt, folder, hunt->binary->name);
}

static bool try_build_id(struct hunt *hunt)
{
	OP_AUTO_FREE char *roots = debug_roots(hunt->spec);
	const char *id = hunt->build_id;
	char name[PATH_MAX];

	/* A kernel's debug file is the whole kernel. */
	if (strlen(id) < 2 || op_path(name, ".build-id/%.2s/%s%s", id, id + 2,
				      hunt->binary->is_kernel ? ".debug" : "") < 0)
		return false;
	for (char *rest = roots, *root; (root = strsep(&rest, ":"));)
		if (*root && try_path(hunt, root, name))
			return true;
	return false;
}

static bool try_server(struct hunt *hunt)
{
	const enum opimg_fetch what =
		hunt->binary->is_kernel ? OPIMG_FETCH_DEBUGINFO : OPIMG_FETCH_EXECUTABLE;
	struct op_error ignored;

	return *hunt->build_id && opimg_debuginfod_is_set() &&
	       try_fd(hunt, opimg_debuginfod_fetch(what, hunt->build_id, NULL, &ignored));
}

static bool try_kernel(struct hunt *hunt, const char *release)
{
	static const char *const places[] = {
		"/boot/vmlinux-%s",
		"/lib/modules/%s/build/vmlinux",
		SYSTEM_DEBUG_ROOT "/boot/vmlinux-%s",
		SYSTEM_DEBUG_ROOT "/lib/modules/%s/vmlinux",
	};
	char path[PATH_MAX];

	for (size_t i = 0; i < OP_COUNT_OF(places); i++)
		if (op_path(path, places[i], release ?: "") == 0 && try_everywhere(hunt, path))
			return true;
	return false;
}

static bool try_vdso(struct hunt *hunt)
{
	OP_AUTO(opimg_drop) struct opimg *file = NULL;
	struct op_error ignored;

	if (opimg_open_vdso(&file, &ignored) == 0 && is_recorded_file(hunt, file))
		hunt->binary->file = op_take(&file);
	return hunt->binary->file;
}

static void report_failure(const struct hunt *hunt, const struct op_log *log)
{
	const char *name = hunt->binary->name;
	const char *remedy = "put the profiled build in a folder and name that with --image-path";

	if (!hunt->binary->is_kernel && !*hunt->build_id && !*hunt->digest)
		op_notice(log,
			  "%s was recorded without a build-id, so no file is known to be it; if "
			  "it was imported, name its folder with 'opimport --image-path'",
			  name);
	else if (hunt->binary->is_kernel)
		op_notice(log,
			  "%s: no vmlinux of this kernel was found; install its debug package, or "
			  "name the folder that has it with --image-path",
			  name);
	else if (hunt->refusal)
		op_notice(log, "cannot open %s: %s; %s", hunt->refused, strerror(hunt->refusal),
			  remedy);
	else if (strcmp(hunt->refused, name) == 0)
		op_notice(log, "%s has changed since it was profiled; profile it again, or %s",
			  name, remedy);
	else if (hunt->refused[0])
		op_notice(log, "%s is not the build of %s that was profiled; %s", hunt->refused,
			  name, remedy);
	else
		op_notice(log, "%s is missing; %s", name, remedy);
}

static bool has_oprofiles_events(const struct pp_selection *selection)
{
	op_vec_each(event, &selection->events)
		if (strcmp(event->description, OPDB_BY_OPROFILE) == 0)
			return true;
	return false;
}

static void find_file(const struct pp_binaries *binaries, uint32_t id)
{
	const struct pp_selection *selection = binaries->selection;
	const struct opdb_image *image = opdb_image(selection->catalog, id);
	struct pp_binary *binary = &binaries->at[id];
	struct hunt hunt = {
		.spec = &selection->options->spec,
		.image = image,
		.build_id = pp_text(selection, image->build_id),
		.digest = pp_text(selection, image->digest),
		.binary = binary,
	};
	bool found;

	binary->name = pp_text(selection, image->path);
	binary->is_kernel = image->kind == OPDB_IMAGE_KERNEL;
	/* What was missing when OProfile's files were read has a notice already. */
	if (!*hunt.build_id && !*hunt.digest && has_oprofiles_events(selection)) {
		if (binary->is_kernel)
			op_notice(binaries->log,
				  "%s gives only names; for lines and code, OProfile had to record "
				  "with --vmlinux",
				  binary->name);
		return;
	}

	if (try_set_aside(&hunt))
		return;
	switch (image->kind) {
	case OPDB_IMAGE_FILE:
		found = try_everywhere(&hunt, binary->name);
		break;
	case OPDB_IMAGE_KERNEL:
		found = try_kernel(&hunt, opdb_fact(selection->catalog, "kernel"));
		break;
	case OPDB_IMAGE_VDSO:
		if (!try_vdso(&hunt))
			op_notice(binaries->log,
				  "%s is not that of the running kernel; report on "
				  "the kernel that was profiled",
				  binary->name);
		return;
	default:
		return;
	}
	if (!found && !try_build_id(&hunt) && !try_server(&hunt))
		report_failure(&hunt, binaries->log);
	else if (binary->path)
		op_debug(binaries->log, OP_TOPIC_SFILE | OP_TOPIC_MISC, "%s is read from %s",
			 binary->name, binary->path);
}

struct pp_binary *pp_binary_of(struct pp_binaries *binaries, uint32_t image)
{
	struct pp_binary *binary = &binaries->at[image];

	if (!binary->sought)
		find_file(binaries, image);
	binary->sought = true;
	return binary->file ? binary : NULL;
}

/* Where a binary's debug file may be. */
struct debug_search {
	struct opimg_search search;
	char *roots;
	int fds[MAX_CANDIDATES];
};

static void add_candidate(struct debug_search *debug, const char *folder, const char *name,
			  const char *suffix)
{
	char path[PATH_MAX];

	if (debug->search.nr_fds == MAX_CANDIDATES ||
	    op_path(path, "%s/%s%s", folder, name, suffix) < 0)
		return;
	debug->fds[debug->search.nr_fds] = op_open_regular(AT_FDCWD, path, 0);
	debug->search.nr_fds += debug->fds[debug->search.nr_fds] >= 0;
}

/* --image-path may hold the debug file, or the binary as it was before stripping. */
static void start_search(struct debug_search *debug, const struct pp_spec *spec,
			 const struct pp_binary *binary)
{
	debug->roots = debug_roots(spec);
	debug->search = (struct opimg_search){ .path = binary->path,
					       .roots = debug->roots,
					       .fds = debug->fds };
	op_vec_each(folder, &spec->image_path) {
		add_candidate(debug, *folder, opimg_debug_link(binary->file), "");
		add_candidate(debug, *folder, op_basename(binary->name), ".debug");
		add_candidate(debug, *folder, op_basename(binary->name), "");
	}
}

static void end_search(struct debug_search *debug)
{
	for (size_t i = 0; i < debug->search.nr_fds; i++)
		op_close(&debug->fds[i]);
	free(debug->roots);
}

int pp_binary_symbol_file(const struct pp_binaries *binaries, const struct pp_binary *binary)
{
	OP_AUTO(end_search) struct debug_search debug = { 0 };

	start_search(&debug, &binaries->selection->options->spec, binary);

	OP_AUTO(opimg_drop) struct opimg *file = opimg_find_debug_file(binary->file, &debug.search);

	/* The search may come upon the binary itself. */
	return file && file->size != binary->file->size ? fcntl(file->fd, F_DUPFD_CLOEXEC, 0) : -1;
}

static void open_lines(const struct pp_binaries *binaries, struct pp_binary *binary)
{
	OP_AUTO(end_search) struct debug_search debug = { 0 };
	const char *remedy =
		binary->name[0] == '['
			? "install the kernel's debug package"
			: "build it with -g, install its debug package or set DEBUGINFOD_URLS";
	struct op_error err;

	start_search(&debug, &binaries->selection->options->spec, binary);
	if (opimg_lines_open(&binary->lines, binary->file, &debug.search, &err) < 0)
		op_notice(binaries->log, "%s has no source lines: %s; %s", binary->name, err.text,
			  remedy);
}

struct opimg_lines *pp_binary_lines(struct pp_binaries *binaries, uint32_t image)
{
	struct pp_binary *binary = pp_binary_of(binaries, image);

	if (!binary)
		return NULL;
	if (!binary->lines_sought)
		open_lines(binaries, binary);
	binary->lines_sought = true;
	return binary->lines;
}

int pp_binary_origin(struct pp_binaries *binaries, uint32_t image, uint64_t offset,
		     const char **file)
{
	OP_AUTO(end_search) struct debug_search debug = { 0 };
	struct pp_binary *binary = pp_binary_of(binaries, image);
	uint64_t address;

	*file = NULL;
	if (!binary || !pp_binary_address(binary, offset, &address))
		return 0;
	if (!binary->origins_sought) {
		binary->origins_sought = true;
		start_search(&debug, &binaries->selection->options->spec, binary);
		if (opimg_origins_read(&binary->origins, binary->file, &debug.search) < 0)
			return -ENOMEM;
	}
	*file = opimg_origin(&binary->origins, address);
	return 0;
}

/* A kernel's offsets are from _stext, which is where its .text begins. */
static uint64_t kernel_base(const struct pp_binary *binary)
{
	return opimg_extent_of(opimg_section_named(binary->file, ".text")).address;
}

bool pp_binary_address(const struct pp_binary *binary, uint64_t offset, uint64_t *address)
{
	if (!binary->is_kernel)
		return opimg_address(binary->file, offset, address);
	*address = kernel_base(binary) + offset;
	return opimg_extent_from(binary->file, *address).size;
}

int pp_binary_name(const struct pp_spec *spec, const struct pp_binary *binary,
		   const uint64_t *offsets, size_t count, opimg_found_fn *found, void *arg,
		   struct op_error *err)
{
	OP_AUTO(end_search) struct debug_search debug = { 0 };

	start_search(&debug, spec, binary);
	return opimg_lookup(binary->file, &debug.search, offsets, count, found, arg, err);
}

int pp_binary_lookup(const struct pp_binaries *binaries, const struct pp_binary *binary,
		     const uint64_t *addresses, size_t count, opimg_found_fn *found, void *arg,
		     struct op_error *err)
{
	OP_AUTO_FREE uint64_t *offsets = calloc(count + 1, sizeof(*offsets));
	size_t nr_offsets = 0;

	if (!offsets)
		return op_nomem(err);
	for (size_t i = 0; i < count; i++) {
		const struct opimg_extent extent = opimg_extent_from(binary->file, addresses[i]);

		if (extent.size && (!nr_offsets || extent.offset > offsets[nr_offsets - 1]))
			offsets[nr_offsets++] = extent.offset;
	}
	return pp_binary_name(&binaries->selection->options->spec, binary, offsets, nr_offsets,
			      found, arg, err);
}
