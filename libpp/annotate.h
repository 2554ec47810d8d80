/* Sources and instructions, with the samples of each line in a margin. */
#ifndef LIBPP_ANNOTATE_H
#define LIBPP_ANNOTATE_H

#include "libop/log.h"
#include "libpp/options.h"

/* A zeroed one asks for as much as can be shown. */
struct pp_annotate_options {
	struct pp_options report; /* what to select, merge, demangle and hide */
	bool source, assembly;

	const char *output_dir; /* borrowed, or NULL */
	struct pp_list search_dirs, base_dirs, include_files, exclude_files;

	bool has_objdump_params, raw_bytes, line_numbers;
	char syntax[128]; /* as objdump's -M */

	const char *const *command; /* for the opening comment; ends with NULL */
};

/* Takes the argument of --objdump-params. */
int pp_annotate_objdump_params(struct pp_annotate_options *options, const char *words,
			       struct op_error *err);
void pp_annotate_options_free(struct pp_annotate_options *options);

/* Settles what @options leave open, and writes to their folder or else to @out. */
int pp_annotate(struct pp_annotate_options *options, FILE *out, const struct op_log *log,
		struct op_error *err);

static inline bool pp_filters_files(const struct pp_annotate_options *options)
{
	return options->include_files.count || options->exclude_files.count;
}

/* By --include-file and --exclude-file. @path is NULL for code without a source. */
bool pp_wants_file(const struct pp_annotate_options *options, const char *path);

#endif
