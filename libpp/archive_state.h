/* What the parts of oparchive share. */
#ifndef LIBPP_ARCHIVE_STATE_H
#define LIBPP_ARCHIVE_STATE_H

#include "libpp/annotate_files.h"
#include "libpp/archive.h"
#include "libpp/archive_open.h"

#define PP_ARCHIVE_SAMPLES OPDB_SYSTEM_DIR "/samples"

struct pp_archived_image {
	char *place; /* absolute within the archive, whether or not its file was found */
	bool is_copied;
	time_t mtime;
};

struct pp_archiving {
	const struct pp_archive_options *options;
	const struct op_log *log;
	struct op_error *err;
	FILE *list; /* if it is set, nothing is written */
	int fd;	    /* of the draft, or -1 */

	struct pp_selection selection;
	struct pp_lines lines;
	struct pp_archived_image *images; /* by id */
	struct op_pool taken;		  /* places in the archive */
	struct op_table places;		  /* of struct pp_code_place */
	uint64_t samples;
	size_t nr_binaries, nr_debug_files, nr_sources, nr_missing;
};

/* Code that a sample, a stack or a row refers to. */
struct pp_code_place {
	uint64_t image, offset;
};

static inline bool pp_is_arc(const struct pp_selection *selection, const struct opdb_count *count)
{
	return opdb_event(selection->catalog, count->event)->flags & OPDB_EVENT_ARCS;
}

/* All give 0, or fail with the message in @archiving->err. */

/* Sets the place of a session's folder, and lists it. Two sessions cannot share a name. */
int pp_archive_session(struct pp_archiving *archiving, const char *dir, char place[PATH_MAX]);

/*
 * Copies the file at @fd, or with -1 writes @bytes, with the times of @st. It is listed as @origin.
 * Gives 1, or 0 if the place is taken or cannot be in an archive.
 */
int pp_archive_put(struct pp_archiving *archiving, const char *place, const char *origin, int fd,
		   const void *bytes, const struct stat *st);
/* Likewise, for a whole file that is open. */
int pp_archive_copy(struct pp_archiving *archiving, const char *place, int fd);

/* Gives the image a place, and copies its binary and debug files, once. */
int pp_archive_image(struct pp_archiving *archiving, uint32_t id);
/* Notes the place for pp_archive_sources() too. */
int pp_archive_code(struct pp_archiving *archiving, uint32_t image, uint64_t offset);
int pp_archive_sources(struct pp_archiving *archiving);

/* The file of a kernel module with the image's build-id, or NULL. */
struct opimg *pp_find_module(const struct pp_selection *selection, uint32_t id,
			     char place[PATH_MAX]);

int pp_archive_as_oprofile(struct pp_archiving *archiving);

#endif
