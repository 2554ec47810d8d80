/*
 * Files from the servers in DEBUGINFOD_URLS, through libdebuginfod and its cache. That library
 * brings libcurl and thirty others with it, so it is loaded at the first fetch.
 */
#ifndef LIBIMAGE_DEBUGINFOD_H
#define LIBIMAGE_DEBUGINFOD_H

#include <opscope/base.h>
#include <opscope/error.h>

enum opimg_fetch {
	OPIMG_FETCH_DEBUGINFO,
	OPIMG_FETCH_EXECUTABLE,
	OPIMG_FETCH_SOURCE,
};

/* Whether the user has named a server. */
bool opimg_debuginfod_is_set(void);

/*
 * Gives a descriptor of a regular file, which the caller closes, and must check: a server may send
 * anything. @build_id is in hex, and @source_path is absolute, or NULL for the other two kinds.
 * Blocks for as long as DEBUGINFOD_TIMEOUT and DEBUGINFOD_MAXTIME allow.
 *
 * Fails with ENOENT if no server has the file, and with ENOSYS if there is no libdebuginfod.
 */
int opimg_debuginfod_fetch(enum opimg_fetch what, const char *build_id, const char *source_path,
			   struct op_error *err);

#endif
