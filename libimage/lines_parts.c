/* The files that a binary's debug data is spread over. */
#include <dwarf.h>
#include <fcntl.h>

#include <opscope/file.h>

#include "libimage/lines_state.h"

const struct opimg *opimg_lines_debug_file(const struct opimg_lines *lines)
{
	return lines->debug_file;
}

const struct opimg *opimg_lines_shared_file(const struct opimg_lines *lines)
{
	return lines->shared_file;
}

static int open_dwo(const char *base, const char *folder, const char *name)
{
	char path[PATH_MAX];

	if (name[0] == '/')
		return op_open_regular(AT_FDCWD, name, 0);
	if (op_path(path, "%s/%s/%s", folder[0] == '/' ? "" : base, folder, name) < 0)
		return -ENAMETOOLONG;
	return op_open_regular(AT_FDCWD, path, 0);
}

/* The name comes from the binary, and could be that of any file. */
static int open_if_dwo(const char *base, const char *folder, const char *name)
{
	OP_AUTO_FD int fd = open_dwo(base, folder, name);
	OP_AUTO(opimg_drop) struct opimg *file = NULL;
	struct op_error ignored;

	if (fd < 0 || opimg_open(&file, fd, &ignored) < 0 ||
	    !opimg_section_named(file, ".debug_info.dwo"))
		return -1;
	return op_take_fd(&fd);
}

int opimg_lines_each_dwo(const struct opimg_lines *lines,
			 int (*visit)(void *arg, const char *name, int fd), void *arg)
{
	op_vec_each(unit, &lines->units) {
		Dwarf_Attribute attribute;
		const char *folder =
			dwarf_formstring(dwarf_attr(&unit->die, DW_AT_comp_dir, &attribute));
		const char *name = dwarf_formstring(
			dwarf_attr(&unit->die, DW_AT_dwo_name, &attribute)
				?: dwarf_attr(&unit->die, DW_AT_GNU_dwo_name, &attribute));

		if (!name)
			continue;

		OP_AUTO_FD int fd = open_if_dwo(lines->folder, "", name);

		if (fd < 0 && folder)
			fd = open_if_dwo(lines->folder, folder, name);

		const int rc = visit(arg, name, fd);

		if (rc)
			return rc;
	}
	return 0;
}
