/* What a report is asked to show, and how. */
#ifndef LIBPP_OPTIONS_H
#define LIBPP_OPTIONS_H

#include "libpp/demangle.h"
#include "libpp/spec.h"

enum {
	PP_MERGE_CPU = 1 << 0,
	PP_MERGE_TID = 1 << 1,
	PP_MERGE_TGID = 1 << 2,
	PP_MERGE_LIB = 1 << 3, /* an image is its own application, whoever ran it */
	PP_MERGE_MASK = 1 << 4,
};

/* In the order in which they break ties. */
enum pp_sort_key {
	PP_SORT_SAMPLE,
	PP_SORT_IMAGE,
	PP_SORT_APP,
	PP_SORT_SYMBOL,
	PP_SORT_DEBUG,
	PP_SORT_VMA,
	PP_NR_SORT_KEYS
};

enum pp_group_key {
	PP_GROUP_APP,
	PP_GROUP_CGROUP,
	PP_GROUP_CONTAINER,
	PP_GROUP_POD,
	PP_GROUP_UNIT,
	PP_GROUP_HOST,
	PP_GROUP_LABEL,
	PP_NR_GROUP_KEYS
};

/* Of a comparison. */
enum pp_side {
	PP_OLD,
	PP_NEW,
	PP_NR_SIDES
};

/* The terminal that a text report is shown on. */
struct pp_screen {
	size_t columns; /* 0 if there is none */
	bool has_colour;
};

/* A zeroed one asks for the image summary of the current session, as text. */
struct pp_options {
	struct pp_spec spec;
	unsigned int merge;
	struct pp_list include_symbols, exclude_symbols;
	struct pp_list focus, ignore;
	struct pp_list ratios; /* "EVENT/EVENT", "all" or "none" */
	enum pp_demangling demangling;
	enum pp_group_key group_keys[PP_NR_GROUP_KEYS];
	size_t nr_group_keys;
	char group_label[256]; /* the key of PP_GROUP_LABEL */

	enum pp_sort_key sort_keys[PP_NR_SORT_KEYS];
	size_t nr_sort_keys;
	struct pp_list sort_columns; /* in their place, for a view */
	bool reverse;
	size_t limit;	  /* of rows, or 0 */
	double threshold; /* percent */
	uint32_t depth;
	bool has_threshold, has_depth;

	bool by_symbol, show_address, accumulated, long_names, no_header, global_percent;
	bool callgraph, details; /* each needs by_symbol */
	bool debug_info, inlines, bottom_up, no_source;

	struct pp_list sides[PP_NR_SIDES]; /* the words between braces; see sides.h */
	unsigned int nr_braces;
	bool changes;

	struct pp_screen screen;

	/* Borrowed, and NULL unless given. */
	const char *const *command; /* its words, ending with NULL */
	const char *per;
	const struct pp_fleet *fleet;
	const char *format, *view, *output;
};

/* Each takes the argument of its command-line option. */
int pp_options_merge(struct pp_options *options, const char *list, struct op_error *err);
int pp_options_sort(struct pp_options *options, const char *list, struct op_error *err);
int pp_options_threshold(struct pp_options *options, const char *text, struct op_error *err);
int pp_options_depth(struct pp_options *options, const char *text, struct op_error *err);
int pp_options_limit(struct pp_options *options, const char *text, struct op_error *err);
int pp_options_demangle(struct pp_options *options, const char *mode, struct op_error *err);
void pp_options_free(struct pp_options *options);

static inline size_t pp_row_limit(const struct pp_options *options)
{
	return options->limit ?: SIZE_MAX;
}

bool pp_sorts_by(const struct pp_options *options, enum pp_sort_key key);

/* Whether a text report may be read by a script that knows only OProfile's lines and columns. */
static inline bool pp_may_be_parsed(const struct pp_options *options)
{
	return !options->screen.columns && !options->ratios.count;
}

/* An application's or image's path as reports show it. */
const char *pp_shown_path(const struct pp_options *options, const char *path);

/* Whether groups take the place of applications. */
static inline bool pp_is_grouped(const struct pp_options *options)
{
	return options->nr_group_keys > (options->group_keys[0] == PP_GROUP_APP);
}

static inline const char *pp_shown_app(const struct pp_options *options, const char *app)
{
	return pp_is_grouped(options) ? app : pp_shown_path(options, app);
}

#endif
