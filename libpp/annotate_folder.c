/* --output-dir. The paths come from a binary, and so from anyone. */
#include <fcntl.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "libop/place.h"
#include "libpp/annotate_state.h"

#define FOLDER_FLAGS (O_PATH | O_DIRECTORY | O_CLOEXEC)

static const char *harmless(const char *name)
{
	return strcmp(name, "..") == 0 ? "__" : name;
}

/* Moves *fd down to the folder of @path, following no link. Gives the file's name, or NULL. */
static const char *descend(int *fd, char *path)
{
	for (const char *name; (name = harmless(strsep(&path, "/")));) {
		if (!path)
			return name;
		if (!*name)
			continue;
		if (mkdirat(*fd, name, ACCESSPERMS) < 0 && errno != EEXIST)
			break;

		const int next = openat(*fd, name, FOLDER_FLAGS | O_NOFOLLOW);

		op_close(fd);
		*fd = next;
		if (next < 0)
			break;
	}
	return NULL;
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* The file that was read, or the one at the recorded path if another was read in its place. */
static bool is_source(int fd, const char *name, const char *path, const struct stat *read)
{
	struct stat there, original;

	return fstatat(fd, name, &there, AT_SYMLINK_NOFOLLOW) == 0 &&
	       ((read && is_same_file(&there, read)) ||
		(lstat(path, &original) == 0 && is_same_file(&there, &original)));
}

static int create(const char *folder, const char *path, const struct stat *read,
		  struct op_error *err)
{
	OP_AUTO_FREE char *names = strdup(path);

	if (!names)
		return op_nomem(err);

	OP_AUTO_FD int fd = op_open_folder(folder, O_PATH, ACCESSPERMS, err);

	if (fd < 0)
		return op_fail_within(err, "cannot create %s", folder);

	const char *name = descend(&fd, names);
	int created = -1;

	if (name && is_source(fd, name, path, read))
		return op_fail(
			err, EEXIST,
			"--output-dir=%s would overwrite the source %s; name an empty folder",
			folder, path);
	if (name && (unlinkat(fd, name, 0) == 0 || errno == ENOENT))
		created = openat(fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE);
	if (created < 0)
		return op_fail(err, errno, "cannot write %s under %s: %s; name an empty folder",
			       path, folder, strerror(errno));
	return created;
}

FILE *pp_create_under(const char *folder, const char *path, const struct stat *read,
		      struct op_error *err)
{
	int fd = create(folder, path, read, err);
	FILE *out = fd < 0 ? NULL : fdopen(fd, "w");

	if (fd >= 0 && !out) {
		op_set_errno_error(err, "cannot write under %s", folder);
		op_close(&fd);
	}
	return out;
}

int pp_flush_under(FILE *out, const char *folder, const char *path, struct op_error *err)
{
	if (fflush(out) != 0 || ferror(out))
		return op_fail_errno(err, "cannot write %s under %s", path, folder);
	return 0;
}

void pp_tell_of_folder(const struct pp_annotation *annotation, size_t nr_files)
{
	op_notice(annotation->log, "wrote %zu annotated file%s under %s", nr_files,
		  nr_files == 1 ? "" : "s", annotation->options->output_dir);
}
