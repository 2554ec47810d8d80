/*
 * Where opscope's own files are. They are found from the running program, not from the prefix
 * that it was built for, so an installed tree can be staged or moved.
 */
#ifndef LIBOP_INSTALL_H
#define LIBOP_INSTALL_H

enum op_install_dir {
	OP_DIR_BIN,	/* a name gets the prefix and suffix that configure was given */
	OP_DIR_LIB,	/* plug-ins are in its ext/ */
	OP_DIR_LIBEXEC, /* programs that only opscope runs */
	OP_DIR_DATA,	/* event tables are in its events/ */
};

/* Puts the path of @name in @dir into @path, of PATH_MAX bytes. Returns 0 or -ENAMETOOLONG. */
int op_install_path(char *path, enum op_install_dir dir, const char *name);

#endif
