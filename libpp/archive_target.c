#include "libpp/archive_target.h"

#include <fcntl.h>
#include <libgen.h>
#include <signal.h>

#include <opscope/file.h>
#include <opscope/pool.h>
#include <opscope/text.h>

#include "libop/memory_stream.h"
#include "libop/shortage.h"
#include "libpp/archive_open.h"
#include "libpp/tar.h"

#define FIRST_LINE "opscope archive 1"
#define MAX_LIST_SIZE ((size_t)256 << 20)
#define DRAFT "draft"
#define PACKED "tar"
#define OLD "old"

typedef int visit_fn(void *arg, const char *path, const struct stat *st);

/* Visits all under @folder, which is "" or ends with a slash. Stops at a non-zero result. */
static int walk(int top, const char *folder, visit_fn *visit, void *arg)
{
	OP_AUTO_DIR DIR *dir = op_open_dir(top, *folder ? folder : ".");
	OP_AUTO_FREE char *path = dir ? malloc(PATH_MAX) : NULL;
	struct stat st;
	int rc = 0;

	if (!path)
		return op_failure(errno);
	for (const char *name; rc == 0 && (name = op_next_name(dir));) {
		if (fstatat(dirfd(dir), name, &st, AT_SYMLINK_NOFOLLOW) < 0 ||
		    op_path(path, "%s%s%s", folder, name, S_ISDIR(st.st_mode) ? "/" : "") < 0)
			return op_failure(errno);
		if (strcmp(path, PP_ARCHIVE_LIST) != 0)
			rc = visit(arg, path, &st);
		if (rc == 0 && S_ISDIR(st.st_mode))
			rc = walk(top, path, visit, arg);
	}
	return rc;
}

/* What is in a folder that is to be replaced, against what we put there. */
struct audit {
	struct op_pool listed;
	char stranger[PATH_MAX];
};

static int audit_file(void *arg, const char *path, const struct stat *st)
{
	struct audit *audit = arg;
	OP_AUTO_FREE char *line = NULL;
	size_t size;

	if (S_ISDIR(st->st_mode) && audit->listed.texts.count)
		return 0;

	FILE *out = op_open_memory(&line, &size);

	if (!out)
		return -ENOMEM;
	op_put_printable(out, path);
	if (fclose(out) != 0)
		return -ENOMEM;
	op_copy_text(audit->stranger, sizeof(audit->stranger), path);
	return op_pool_find(&audit->listed, line) < 0;
}

static int read_list(struct audit *audit, int fd, struct op_error *err)
{
	OP_AUTO_FREE char *text = NULL;

	if (faccessat(fd, PP_ARCHIVE_LIST, F_OK, 0) < 0)
		return 0;
	if (op_read_text_file(fd, PP_ARCHIVE_LIST, MAX_LIST_SIZE, &text, err) < 0)
		return op_failure(err->code);

	struct op_lines lines = { .rest = text };

	for (const char *line; (line = op_next_line(&lines));)
		if (op_pool_add(&audit->listed, line) < 0)
			return op_nomem(err);
	if (op_pool_find(&audit->listed, FIRST_LINE) < 0)
		return op_fail(err, EINVAL, PP_ARCHIVE_LIST " lacks the line '" FIRST_LINE "'");
	return 0;
}

static void free_audit(struct audit *audit)
{
	op_pool_free(&audit->listed);
}

static int check_folder(struct pp_target *target, struct op_error *err)
{
	OP_AUTO_FD int fd = op_place_open(&target->place, O_RDONLY);
	OP_AUTO(free_audit) struct audit audit = { 0 };

	if (fd < 0)
		return op_fail_errno(err, "cannot read %s", target->name);
	if (read_list(&audit, fd, err) < 0)
		return op_fail_within(err, "%s cannot be replaced, so name a new folder",
				      target->name);

	const int rc = walk(fd, "", audit_file, &audit);

	target->state = audit.listed.texts.count ? PP_TARGET_REPLACED : PP_TARGET_EMPTY_FOLDER;
	if (rc < 0)
		return op_fail(err, -rc, "cannot read %s: %s", target->name, strerror(-rc));
	if (rc > 0)
		return op_fail(err, EEXIST,
			       "%s holds %.400s, which oparchive did not put there; name a new or "
			       "empty folder",
			       target->name, audit.stranger);
	return 0;
}

static int check_file(struct pp_target *target, const struct stat *st, struct op_error *err)
{
	OP_AUTO_FD int fd = op_open_regular(target->place.folder, target->place.name, O_NOFOLLOW);

	target->state = PP_TARGET_REPLACED;
	if (!target->is_tar)
		return op_fail(err, ENOTDIR,
			       "%s is not a folder; name one, or a file that ends in .tar.zst",
			       target->name);
	if (fd < 0 || (st->st_size && !pp_tar_begins_with(fd, PP_ARCHIVE_LIST)))
		return op_fail(err, EEXIST,
			       "%s exists, and oparchive did not make it; name another",
			       target->name);
	return 0;
}

static bool has_suffix(const char *name, const char *suffix)
{
	const size_t size = strlen(name), tail = strlen(suffix);

	return size >= tail && strcasecmp(name + size - tail, suffix) == 0;
}

static int choose_form(struct pp_target *target, struct op_error *err)
{
	static const struct {
		const char *suffix;
		enum pp_compression compression;
	} tars[] = {
		{ ".tar", PP_UNCOMPRESSED }, { ".gz", PP_GZIP },   { ".tgz", PP_GZIP },
		{ ".zst", PP_ZSTD },	     { ".zstd", PP_ZSTD }, { ".tzst", PP_ZSTD },
	};
	static const char *const others[] = { ".xz", ".txz", ".bz2", ".lz4", ".zip", ".7z" };

	for (size_t i = 0; i < OP_COUNT_OF(tars); i++) {
		if (has_suffix(target->name, tars[i].suffix)) {
			target->is_tar = true;
			target->compression = tars[i].compression;
		}
	}
	for (size_t i = 0; i < OP_COUNT_OF(others); i++)
		if (has_suffix(target->name, others[i]))
			return op_fail(
				err, ENOTSUP,
				"cannot write %s files; end the name in .tar.zst, .tar.gz or "
				".tar",
				others[i]);
	if (strcmp(target->name, "-") == 0)
		return op_fail(err, ENOTSUP,
			       "an archive cannot go to standard output; name a file such as "
			       "profile.tar.zst");
	return 0;
}

/* Makes the folders that lead to it. A name such as "." becomes one that can be renamed. */
static int locate(struct pp_target *target, char *path, struct op_error *err)
{
	struct op_place *place = &target->place;
	char parent[PATH_MAX];

	if (op_path(path, "%s", target->name) < 0)
		return op_fail_errno(err, "cannot write the archive");
	for (size_t size = strlen(path); size > 1 && path[size - 1] == '/'; size--)
		path[size - 1] = '\0';
	op_copy_text(parent, sizeof(parent), path);
	if (op_make_dirs(dirname(parent), 0755, err) < 0)
		return op_failure(err->code);
	if (op_place_find(place, AT_FDCWD, path, err) < 0)
		return op_fail_within(err, "cannot write %s", target->name);
	if (place->fd < 0 || !realpath(target->name, parent))
		return 0;
	op_copy_text(path, PATH_MAX, parent);
	if (strcmp(path, "/") == 0)
		return op_fail(err, EINVAL, "an archive cannot be /; name a new or empty folder");

	const struct stat judged = place->st;

	op_place_close(place);
	if (op_place_find(place, AT_FDCWD, path, err) < 0)
		return op_fail_within(err, "cannot write %s", target->name);
	if (place->st.st_dev != judged.st_dev || place->st.st_ino != judged.st_ino)
		return op_fail(err, EAGAIN, "%s has just been replaced; try again", target->name);
	return 0;
}

static int examine(struct pp_target *target, struct op_error *err)
{
	const struct op_place *place = &target->place;

	if (place->fd < 0)
		return choose_form(target, err);
	if (S_ISDIR(place->st.st_mode))
		return check_folder(target, err);
	return choose_form(target, err) ?: check_file(target, &place->st, err);
}

int pp_target_open(struct pp_target *target, const char *name, struct op_error *err)
{
	char path[PATH_MAX];

	*target = (struct pp_target){ .name = name, .place = OP_NO_PLACE, .fd = -1 };
	if (locate(target, path, err) < 0 || examine(target, err) < 0)
		return op_failure(err->code);

	/* An empty folder stays itself: it may be a mount point, or somebody's working folder. */
	const char *parent = target->state == PP_TARGET_EMPTY_FOLDER ? path : dirname(path);

	if (pp_scratch_new(&target->scratch, parent, err) < 0)
		return op_failure(err->code);
	if (mkdirat(target->scratch->fd, DRAFT, 0700) == 0)
		target->fd = openat(target->scratch->fd, DRAFT, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return target->fd < 0 ? op_fail_errno(err, "cannot write in %s", parent) : 0;
}

void pp_target_close(struct pp_target *target)
{
	op_close(&target->fd);
	op_place_close(&target->place);
	pp_scratch_free(op_take(&target->scratch));
}

struct listing {
	FILE *out;
	uint64_t bytes, count;
};

static int list_file(void *arg, const char *path, const struct stat *st)
{
	struct listing *listing = arg;

	listing->count++;
	if (S_ISDIR(st->st_mode))
		return 0;
	listing->bytes += (uint64_t)st->st_size;
	op_put_printable(listing->out, path);
	return fputc('\n', listing->out) == EOF ? op_failure(errno) : 0;
}

static int write_list(int draft, struct listing *listing)
{
	OP_AUTO_FD int fd = pp_create_inside(draft, PP_ARCHIVE_LIST);

	listing->out = fd < 0 ? NULL : fdopen(fd, "w");
	if (!listing->out)
		return fd < 0 ? fd : -ENOMEM;
	op_take_fd(&fd);
	fputs(FIRST_LINE "\n", listing->out);

	const int rc = walk(draft, "", list_file, listing);

	return fclose(listing->out) == 0 ? rc : op_failure(errno);
}

struct packing {
	struct pp_stream out;
	int draft;
};

static int pack_file(void *arg, const char *path, const struct stat *st)
{
	struct packing *packing = arg;

	return pp_tar_add(&packing->out, packing->draft, path, st);
}

static int write_tar(struct pp_target *target)
{
	OP_AUTO_FD int fd = pp_create_inside(target->scratch->fd, PACKED);
	struct packing packing = { .draft = target->fd };
	struct stat st;

	if (fd < 0 || fstatat(target->fd, PP_ARCHIVE_LIST, &st, 0) < 0)
		return fd < 0 ? fd : op_failure(errno);

	int rc = pp_stream_write_to(&packing.out, fd, target->compression);

	rc = rc ?: pack_file(&packing, PP_ARCHIVE_LIST, &st);
	rc = rc ?: walk(target->fd, "", pack_file, &packing);
	rc = rc ?: pp_tar_finish(&packing.out);
	pp_stream_free(&packing.out);
	if (rc < 0 || fdatasync(fd) < 0 || fstat(fd, &st) < 0)
		return rc ?: op_failure(errno);
	target->bytes = (uint64_t)st.st_size;
	return 0;
}

static int flush_file(void *draft, const char *path, const struct stat *st)
{
	OP_AUTO_FD int fd = openat(*(int *)draft, path, O_RDONLY | O_CLOEXEC);

	return fd < 0 || (S_ISREG(st->st_mode) && fdatasync(fd) < 0) ? op_failure(errno) : 0;
}

/* Some file systems take no flags. */
static int move_to_new(int from, const char *name, int to, const char *path)
{
	if (renameat2(from, name, to, path, RENAME_NOREPLACE) == 0 ||
	    (errno == EINVAL && renameat(from, name, to, path) == 0))
		return 0;
	return op_failure(errno);
}

static int move_children(int from, int to)
{
	OP_AUTO_DIR DIR *dir = op_open_dir(from, ".");
	int rc = 0;

	if (!dir)
		return op_failure(errno);
	for (const char *name; rc == 0 && (name = op_next_name(dir));)
		rc = move_to_new(from, name, to, name);
	return rc;
}

/* The old one ends up in the scratch folder, and goes with that. */
static int replace_folder(int scratch, const struct op_place *place)
{
	if (renameat2(scratch, DRAFT, place->folder, place->name, RENAME_EXCHANGE) == 0)
		return 0;
	if (errno != EINVAL || renameat(place->folder, place->name, scratch, OLD) < 0)
		return op_failure(errno);

	const int rc = move_to_new(scratch, DRAFT, place->folder, place->name);

	if (rc < 0)
		renameat(scratch, OLD, place->folder, place->name);
	return rc;
}

static int put_in_place(const struct pp_target *target)
{
	const struct op_place *place = &target->place;
	const int scratch = target->scratch->fd;

	if (target->state == PP_TARGET_NEW)
		return move_to_new(scratch, target->is_tar ? PACKED : DRAFT, place->folder,
				   place->name);
	if (target->is_tar)
		return renameat(scratch, PACKED, place->folder, place->name) < 0 ? op_failure(errno)
										 : 0;
	if (target->state == PP_TARGET_REPLACED)
		return replace_folder(scratch, place);
	return move_children(target->fd, place->fd);
}

int pp_target_publish(struct pp_target *target, struct op_error *err)
{
	struct listing listing = { 0 };
	sigset_t all, before;
	int rc = write_list(target->fd, &listing);

	target->bytes = listing.bytes;
	if (rc == 0 && target->is_tar) {
		if (listing.count >= PP_TAR_MAX_MEMBERS ||
		    listing.bytes > PP_TAR_MAX_BYTES - MAX_LIST_SIZE)
			return op_fail(
				err, EFBIG,
				"one file holds at most %d members and %d GiB; name a folder",
				PP_TAR_MAX_MEMBERS, PP_TAR_MAX_GIB);
		rc = write_tar(target);
	} else if (rc == 0 && target->state == PP_TARGET_REPLACED) {
		/* A power cut must not cost both the old and the new. */
		rc = walk(target->fd, "", flush_file, &target->fd);
	}

	op_shortage_is_survived();
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &before);
	rc = rc ?: put_in_place(target);
	sigprocmask(SIG_SETMASK, &before, NULL);
	return rc < 0 ? op_fail(err, -rc, "cannot write %s: %s", target->name, strerror(-rc)) : 0;
}
