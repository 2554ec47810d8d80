/*
 * An archive is a folder, or a tar of one:
 *
 *	.oparchive			a line that says so, and a line for each file
 *	var/lib/oprofile/		a session directory
 *	PATH				each binary and source, at the path that it was recorded by
 *	var/lib/oprofile/builds/KEY/PATH	the vdso, and further builds of one path
 *	FOLDER/.debug/LINK		the debug file of a binary that has a debug link
 *	usr/lib/debug/.build-id/	other debug files, and those that dwz made
 *
 * KEY is the image's digest, or without one its build-id. Readers do not need .oparchive.
 */
#ifndef LIBPP_ARCHIVE_OPEN_H
#define LIBPP_ARCHIVE_OPEN_H

#include "libdb/session.h"
#include "libpp/scratch.h"

#define PP_ARCHIVE_LIST ".oparchive"
#define PP_ARCHIVE_BUILDS OPDB_SYSTEM_DIR "/builds"

/*
 * Sets @folder to where the archive at @path can be read. One file is unpacked into *unpacked,
 * which is the caller's to free even after a failure.
 */
int pp_archive_open(char folder[PATH_MAX], struct pp_scratch **unpacked, const char *path,
		    struct op_error *err);

#endif
