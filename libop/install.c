#include "libop/install.h"

#include <limits.h>

#include <opscope/file.h>

/* Moves @dir from the configured bindir to the one that this program is in. */
static int relocate(char *path, const char *dir, const char *name)
{
	const char *bindir = OP_BINDIR "/";
	char root[PATH_MAX];
	ssize_t size = readlink("/proc/self/exe", root, sizeof(root) - 1);
	size_t shared = 0;

	if (size <= 0)
		return -ENOENT;
	root[size] = '\0';
	for (size_t i = 0; bindir[i] && bindir[i] == dir[i]; i++)
		if (bindir[i] == '/')
			shared = i;
	/* One step up for the program's name, and one for each folder that the two do not share. */
	for (const char *at = bindir + shared; at; at = strchr(at + 1, '/')) {
		char *slash = strrchr(root, '/');

		if (!slash)
			return -ENOENT;
		*slash = '\0';
	}
	return op_path(path, "%s%s%s", root, dir + shared, name);
}

int op_install_path(char *path, enum op_install_dir dir, const char *name)
{
	static const char *const configured[] = {
		[OP_DIR_BIN] = OP_BINDIR "/",
		[OP_DIR_LIB] = OP_LIBDIR "/",
		[OP_DIR_LIBEXEC] = OP_LIBEXECDIR "/",
		[OP_DIR_DATA] = OP_DATADIR "/",
	};
	char command[PATH_MAX];

	if (dir == OP_DIR_BIN) {
		if (op_path(command, OP_COMMAND_PREFIX "%s" OP_COMMAND_SUFFIX, name) < 0)
			return -ENAMETOOLONG;
		name = command;
	}
	if (relocate(path, configured[dir], name) == 0 && access(path, F_OK) == 0)
		return 0;
	return op_path(path, "%s%s", configured[dir], name);
}
