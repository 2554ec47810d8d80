/* What the source and assembly listings share. */
#ifndef LIBPP_ANNOTATE_STATE_H
#define LIBPP_ANNOTATE_STATE_H

#include "libpp/annotate_files.h"
#include "libpp/annotate_margin.h"

struct pp_annotation {
	const struct pp_annotate_options *options;
	const struct op_log *log;
	struct op_error *err;

	struct pp_selection selection;
	struct pp_profile profile; /* a row for each function */
	struct pp_lines lines;
	struct pp_sources sources;
	struct pp_margin margin;

	struct op_table by_offset; /* a ledger of images */
	struct op_table unshown;   /* likewise, all at position 0: what has no lines, or no code */
};

/* The comment with the command line and the preamble. Gives 0 or -ENOMEM. */
int pp_put_opening(struct pp_annotation *annotation, FILE *out);

/* A comment that lists the unshown samples, if there are any. */
void pp_put_unshown(struct pp_annotation *annotation, FILE *out, const char *title);

int pp_annotate_source(struct pp_annotation *annotation, FILE *out);
int pp_annotate_assembly(struct pp_annotation *annotation, FILE *out);

/*
 * Creates the file that stands for @path under @folder, and never anything outside that. @read, if
 * not NULL, is the file that was read for @path, which must not be overwritten.
 */
FILE *pp_create_under(const char *folder, const char *path, const struct stat *read,
		      struct op_error *err);
int pp_flush_under(FILE *out, const char *folder, const char *path, struct op_error *err);
void pp_tell_of_folder(const struct pp_annotation *annotation, size_t nr_files);

#endif
