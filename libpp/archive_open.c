#include "libpp/archive_open.h"

#include <fcntl.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "libpp/tar.h"

static bool has_sessions(const char *folder)
{
	char path[PATH_MAX];

	return op_path(path, "%s" OPDB_SYSTEM_DIR "/samples", folder) == 0 &&
	       access(path, F_OK) == 0;
}

/* Whoever runs tar on an archive's folder usually gets that folder as the only member on top. */
static bool find_top(char folder[PATH_MAX])
{
	OP_AUTO_DIR DIR *dir = op_open_dir(AT_FDCWD, folder);
	const char *name = dir ? op_next_name(dir) : NULL;
	char inner[PATH_MAX];

	if (has_sessions(folder))
		return true;
	return name && op_path(inner, "%s/%s", folder, name) == 0 && !op_next_name(dir) &&
	       has_sessions(inner) && op_copy_text(folder, PATH_MAX, inner);
}

/* Messages show by its name which archive a path is in. Lists of folders are split at colons. */
static int choose_folder(char folder[PATH_MAX], struct pp_scratch **unpacked, const char *name,
			 struct op_error *err)
{
	const char *temporary = getenv("TMPDIR");

	/* /tmp is often in memory, and debug files are large. */
	if (!temporary || !*temporary)
		temporary = access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
	if (pp_scratch_new(unpacked, temporary, err) < 0)
		return op_fail_within(err, "TMPDIR must name a folder that you can write in");
	if (name[0] == ':' || name[0] == '.')
		name = "archive";
	if (op_path(folder, "%s/%.*s", (*unpacked)->path, (int)strcspn(name, ":/"), name) < 0)
		return op_fail_errno(err, "cannot write in %s", temporary);
	return 0;
}

static int use_folder(char folder[PATH_MAX], struct pp_scratch **link, const char *path,
		      struct op_error *err)
{
	char real[PATH_MAX];

	if (!strchr(path, ':') && op_path(folder, "%s", path) == 0)
		return 0;
	if (choose_folder(folder, link, op_basename(path), err) < 0)
		return op_fail_within(err, "cannot read archive %s", path);
	if (!realpath(path, real) || symlink(real, folder) < 0)
		return op_fail_errno(err, "cannot open archive %s", path);
	return 0;
}

static int unpack(char folder[PATH_MAX], struct pp_scratch **unpacked, int fd, const char *name,
		  struct op_error *err)
{
	if (choose_folder(folder, unpacked, name, err) < 0 || op_make_dirs(folder, 0700, err) < 0)
		return op_failure(err->code);

	OP_AUTO_FD int dir_fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (dir_fd < 0)
		return op_fail_errno(err, "cannot open %s", folder);
	if (pp_tar_unpack(fd, dir_fd, err) < 0)
		return op_failure(err->code);
	if (!find_top(folder))
		return op_fail(err, EINVAL, "it has no %s/samples; name what 'oparchive -o' made",
			       &OPDB_SYSTEM_DIR[1]);
	return 0;
}

int pp_archive_open(char folder[PATH_MAX], struct pp_scratch **unpacked, const char *path,
		    struct op_error *err)
{
	OP_AUTO_FD int fd = op_open_regular(AT_FDCWD, path, 0);

	if (fd == -EINVAL)
		return use_folder(folder, unpacked, path, err);
	if (fd < 0)
		return op_fail(err, -fd, "cannot open archive %s: %s; %s", path, strerror(-fd),
			       fd == -EACCES ? "an archive is private to whoever made it"
					     : "name what 'oparchive -o' made");
	if (unpack(folder, unpacked, fd, op_basename(path), err) < 0)
		return op_fail_within(err, "cannot read archive %s", path);
	return 0;
}
