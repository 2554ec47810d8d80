/* Source files: found, checked against the build, and made safe to print. */
#ifndef LIBPP_ANNOTATE_FILES_H
#define LIBPP_ANNOTATE_FILES_H

#include <sys/stat.h>

#include "libpp/annotate.h"
#include "libpp/lines.h"

#define PP_MAX_SOURCE_SIZE (256 << 20)

struct pp_source_file {
	const char *path; /* from struct pp_lines */

	uint64_t offset; /* of some code that was made from it */
	uint32_t image;
	uint32_t last_line; /* the highest that has been asked about */

	bool sought;
	const char *problem; /* a clause, if it is missing or may not be what was built */
	char *text;	     /* NULL if it is missing */
	OP_VEC(const char *) lines;
	struct stat stat;
	char *bytes; /* as it was read, if the sources keep that */
};

struct pp_sources {
	const struct pp_annotate_options *options;
	struct pp_lines *lines;
	struct op_table table;
	unsigned int nr_problems;
	bool keeps_bytes; /* in place of text and lines */
};

void pp_sources_init(struct pp_sources *sources, const struct pp_annotate_options *options,
		     struct pp_lines *lines);
void pp_sources_free(struct pp_sources *sources);

/* Gives the id of the file that pp_lines_find() named for an offset, or -ENOMEM. */
int pp_sources_note(struct pp_sources *sources, const struct pp_place *place, uint32_t image,
		    uint64_t offset);

/* The pointer lasts until the next pp_sources_note(). */
static inline struct pp_source_file *pp_source_file(const struct pp_sources *sources, uint32_t id)
{
	return op_table_at(&sources->table, id);
}

/* Reads it, once, with a notice if there is a problem. Gives 0 or -ENOMEM. */
int pp_source_load(struct pp_sources *sources, struct pp_source_file *source);

/* NULL if it has no such line. */
static inline const char *pp_source_line(const struct pp_source_file *source, uint64_t line)
{
	return line && line <= source->lines.count ? source->lines.at[line - 1] : NULL;
}

/* Only the first few problems get a notice of their own. This counts the rest. */
void pp_sources_sum_up(const struct pp_sources *sources);

#endif
