/* An archive's binaries and debug files: the very ones that a report would read. */
#include <fcntl.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "libimage/debug.h"
#include "libimage/elf.h"
#include "libpp/archive_state.h"

#define BY_BUILD_ID "/usr/lib/debug/.build-id/%.2s/%s.debug"

/* What needs further files, and its place in the archive. */
struct holder {
	struct pp_archiving *archiving;
	char place[PATH_MAX];
};

static int folder_size(const char *place)
{
	return (int)(strrchr(place, '/') - place);
}

static int copy_debug_file(struct pp_archiving *archiving, const char *place, int fd)
{
	const int rc = pp_archive_copy(archiving, place, fd);

	archiving->nr_debug_files += rc > 0;
	return rc;
}

/* Beside the binary, as OProfile has it, if there is a link to find it by and the place is free. */
static int copy_split_file(struct holder *holder, const struct opimg *binary, int fd)
{
	char place[PATH_MAX];
	int rc = 0;

	if (binary->debug_link[0] && op_path(place, "%.*s/.debug/%s", folder_size(holder->place),
					     holder->place, binary->debug_link) == 0)
		rc = copy_debug_file(holder->archiving, place, fd);
	if (rc == 0 && binary->build_id[0] &&
	    op_path(place, BY_BUILD_ID, binary->build_id, binary->build_id + 2) == 0)
		rc = copy_debug_file(holder->archiving, place, fd);
	if (rc > 0)
		op_copy_text(holder->place, sizeof(holder->place), place);
	return OP_MIN(rc, 0);
}

/* libdw looks for a .dwo file by its recorded name, from the folder of the file that names it. */
static int copy_dwo(void *arg, const char *name, int fd)
{
	const struct holder *holder = arg;
	char place[PATH_MAX];

	if (fd < 0 || !pp_stays_inside(name) ||
	    op_path(place, "%.*s/%s", folder_size(holder->place), holder->place, name) < 0) {
		op_notice(holder->archiving->log,
			  "%s is left out, as %s; the archive lacks its inlined functions", name,
			  fd < 0 ? "it is missing" : "its name is absolute or has '..'");
		return 0;
	}
	return copy_debug_file(holder->archiving, place, fd) < 0 ? -1 : 0;
}

static int copy_debug_files(struct pp_archiving *archiving, uint32_t image)
{
	struct pp_binaries *binaries = &archiving->lines.binaries;
	const struct pp_binary *binary = &binaries->at[image];
	const struct op_log details = { .program = archiving->log->program };
	struct holder holder = { .archiving = archiving };
	char place[PATH_MAX];

	/* Most of a system's binaries have no debug data, and that is no news here. */
	binaries->log = archiving->log->topics ? archiving->log : &details;

	const struct opimg_lines *lines = pp_binary_lines(binaries, image);
	const struct opimg *split = lines ? opimg_lines_debug_file(lines) : NULL;
	const struct opimg *shared = lines ? opimg_lines_shared_file(lines) : NULL;
	OP_AUTO_FD int symbols = lines ? -1 : pp_binary_symbol_file(binaries, binary);
	const int fd = split ? split->fd : symbols;

	binaries->log = archiving->log;
	op_copy_text(holder.place, sizeof(holder.place), archiving->images[image].place);
	if ((fd >= 0 && copy_split_file(&holder, binary->file, fd) < 0) ||
	    (shared && op_path(place, BY_BUILD_ID, shared->build_id, shared->build_id + 2) == 0 &&
	     copy_debug_file(archiving, place, shared->fd) < 0) ||
	    (lines && opimg_lines_each_dwo(lines, copy_dwo, &holder) < 0))
		return op_failure(archiving->err->code);
	return 0;
}

/* The file was checked when it was found, but a linker may have written over it since. */
static bool copy_is_sound(const struct pp_archiving *archiving, uint32_t id, const char *place)
{
	const struct pp_selection *selection = &archiving->selection;
	const struct opdb_image *image = opdb_image(selection->catalog, id);
	OP_AUTO_FD int fd = -1;
	OP_AUTO(opimg_drop) struct opimg *copy = NULL;
	struct opimg_identity identity;
	struct op_error ignored;

	if (archiving->list || image->kind != OPDB_IMAGE_FILE || !image->digest)
		return true;
	fd = op_open_regular(archiving->fd, place + 1, 0);
	return fd >= 0 && opimg_open(&copy, fd, &ignored) == 0 &&
	       opimg_identify(copy, &identity, &ignored) == 0 &&
	       strcmp(identity.digest, pp_text(selection, image->digest)) == 0;
}

static int put_file(struct pp_archiving *archiving, uint32_t id, const char *place,
		    const struct opimg *file)
{
	struct stat st = { .st_size = (off_t)file->size };

	if (file->fd < 0)
		return pp_archive_put(archiving, place, op_basename(place), -1, file->bytes, &st);
	if (fstat(file->fd, &st) == 0)
		archiving->images[id].mtime = st.st_mtime;
	return pp_archive_copy(archiving, place, file->fd);
}

/* @file is NULL if it was not found. The path stays free then, for a build that is. */
static int place_binary(struct pp_archiving *archiving, uint32_t id, const char *path,
			const struct opimg *file)
{
	const struct pp_selection *selection = &archiving->selection;
	const struct opdb_image *image = opdb_image(selection->catalog, id);
	struct pp_archived_image *archived = &archiving->images[id];
	const char *name = pp_text(selection, image->path), *place = path;
	char aside[PATH_MAX];
	int rc = file && path[0] == '/' ? put_file(archiving, id, path, file) : 0;

	if (file && rc == 0 &&
	    op_path(aside, PP_ARCHIVE_BUILDS "/%s%s%s",
		    pp_text(selection, image->digest ?: image->build_id), name[0] == '/' ? "" : "/",
		    name) == 0)
		rc = put_file(archiving, id, place = aside, file);
	if (rc < 0)
		return rc;
	if (file && rc == 0)
		op_notice(archiving->log, "%s has a path that no archive can hold", name);
	if (rc > 0 && !copy_is_sound(archiving, id, place)) {
		op_notice(archiving->log, "%s changed while it was being copied", name);
		rc = unlinkat(archiving->fd, place + 1, 0) < 0 ? -1 : 0;
	}
	if (rc < 0)
		return op_fail_errno(archiving->err, "cannot remove the copy of %s", name);
	archived->is_copied = rc;
	archived->place = strdup(place);
	if (image->kind != OPDB_IMAGE_VDSO)
		++*(rc ? &archiving->nr_binaries : &archiving->nr_missing);
	return archived->place ? 0 : op_nomem(archiving->err);
}

static int copy_module(struct pp_archiving *archiving, uint32_t id, const char *name)
{
	struct holder holder = { .archiving = archiving };
	OP_AUTO(opimg_drop)
	struct opimg *file = pp_find_module(&archiving->selection, id, holder.place);
	const struct pp_binary module = { .file = file, .name = holder.place };

	if (!file)
		op_notice(archiving->log,
			  "%s: no uncompressed file of this module was found; name the folder that "
			  "has it with --image-path",
			  name);
	if (place_binary(archiving, id, file ? holder.place : name, file) < 0)
		return op_failure(archiving->err->code);

	OP_AUTO_FD int fd = archiving->images[id].is_copied
				    ? pp_binary_symbol_file(&archiving->lines.binaries, &module)
				    : -1;

	return fd < 0 ? 0 : copy_split_file(&holder, file, fd);
}

/* The kernel's code is a new image after each boot, and the same file. */
static const struct pp_archived_image *earlier_boot(const struct pp_archiving *archiving,
						    const struct opdb_image *image)
{
	for (uint32_t id = 0; id < archiving->lines.binaries.count; id++) {
		const struct opdb_image *other = opdb_image(archiving->selection.catalog, id);

		if (archiving->images[id].place && other->kind == image->kind &&
		    other->path == image->path && other->build_id == image->build_id)
			return &archiving->images[id];
	}
	return NULL;
}

/* Its sources are looked for through its own image, so that is opened too. */
static int share_place(struct pp_archiving *archiving, uint32_t id,
		       const struct pp_archived_image *earlier)
{
	struct pp_binaries *binaries = &archiving->lines.binaries;
	const struct op_log silent = { 0 };

	archiving->images[id] = *earlier;
	archiving->images[id].place = strdup(earlier->place);
	binaries->log = &silent;
	if (earlier->is_copied && archiving->options->with_sources)
		pp_binary_lines(binaries, id);
	binaries->log = archiving->log;
	return archiving->images[id].place ? 0 : op_nomem(archiving->err);
}

int pp_archive_image(struct pp_archiving *archiving, uint32_t id)
{
	const struct pp_selection *selection = &archiving->selection;
	const struct opdb_image *image = opdb_image(selection->catalog, id);
	const char *path = pp_text(selection, image->path);
	char vmlinux[PATH_MAX];

	if (image->kind > OPDB_IMAGE_VDSO || archiving->images[id].place)
		return 0;

	const bool is_in_kernel =
		image->kind == OPDB_IMAGE_KERNEL || image->kind == OPDB_IMAGE_MODULE;
	const struct pp_archived_image *earlier =
		is_in_kernel && image->build_id ? earlier_boot(archiving, image) : NULL;

	if (earlier && !op_starts_with(earlier->place, PP_ARCHIVE_BUILDS))
		return share_place(archiving, id, earlier);
	/* BPF programs are modules without a build-id, and never had a file. */
	if (image->kind == OPDB_IMAGE_MODULE)
		return image->build_id ? copy_module(archiving, id, path) : 0;
	if (image->kind == OPDB_IMAGE_KERNEL && path[0] != '/' &&
	    op_path(vmlinux, "/boot/vmlinux-%s", opdb_fact(selection->catalog, "kernel") ?: "") ==
		    0)
		path = vmlinux;

	const struct pp_binary *binary = pp_binary_of(&archiving->lines.binaries, id);

	if (place_binary(archiving, id, path, binary ? binary->file : NULL) < 0)
		return op_failure(archiving->err->code);
	return archiving->images[id].is_copied ? copy_debug_files(archiving, id) : 0;
}
