/* What --format can name: our own formats, and those of features. */
#ifndef LIBPP_FORMATS_H
#define LIBPP_FORMATS_H

#include "libpp/compare.h"
#include "libpp/export.h"
#include "libpp/writers.h"

/* A writer for each shape of report that it has. Only the shape that is written is built. */
struct pp_format {
	const char *name, *description;
	int (*profile)(const struct pp_writer *writer, struct pp_profile *profile);
	int (*stacks)(const struct pp_writer *writer, const struct pp_stacks *stacks);
	int (*view)(const struct pp_writer *writer, struct pp_view *view);
	int (*tree)(const struct pp_writer *writer, const struct pp_tree *tree);
	int (*comparison)(const struct pp_writer *writers, const struct pp_comparison *comparison);
	int (*page)(const struct pp_writer *writer, struct pp_selection *selection,
		    struct op_features *features);
	int (*export)(const struct pp_writer *writer, const struct pp_export *export);
	int (*trace)(const struct pp_writer *writer, struct pp_selection *selection);
	double tree_threshold; /* unless one is given */
	bool is_for_people, is_binary, needs_symbols;
	bool nests_inlines; /* its readers can fold them away, so they are always given */
	const struct opd_ext_format *foreign; /* a feature's, which reads for itself */
	const char *args;
};

/* A NULL @word is text. Plug-ins are loaded only for a name that is not one of ours. */
int pp_choose_format(struct pp_format *chosen, const char *word, struct op_features *features,
		     const struct op_log *log, struct op_error *err);
int pp_list_formats(struct op_features *features, const char *path, FILE *out,
		    const struct op_log *log, struct op_error *err);

#endif
