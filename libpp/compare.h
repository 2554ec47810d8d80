/*
 * Two selections side by side, for one event, with threads and CPUs added up. OProfile's layout
 * also has classes: every event that both sides have, on each CPU. Only the first event is judged.
 *
 * Each side is read on its own (compare_side.c), its images and functions are paired with the
 * other's into codes (compare_codes.c), both are summed into one forest of differences and judged
 * (compare.c), and the rows to show are picked (compare_order.c).
 */
#ifndef LIBPP_COMPARE_H
#define LIBPP_COMPARE_H

#include "libpp/noise.h"
#include "libpp/profile.h"
#include "libpp/sides.h"

enum pp_compared {
	PP_COMPARE_IMAGES,  /* a root for each image of each application */
	PP_COMPARE_SYMBOLS, /* and for each function */
	PP_COMPARE_CALLS,   /* the same, with a total, callers and callees for children */
	PP_COMPARE_TREE,    /* as in tree.h */
	PP_COMPARE_STACKS,  /* top-down and by label; the rows are the nodes at which stacks end */
};

/* An image or a function, as both sides know it. */
struct pp_code {
	uint32_t image;				      /* a code; an image's is itself */
	const char *names[PP_NR_SIDES];		      /* paths or labels; NULL if a side lacks it */
	const struct pp_symbol *symbols[PP_NR_SIDES]; /* NULL for an image, or for gathered code */
	bool is_group;				      /* it takes the place of an application */
	bool is_guess;				      /* the pairing is */
};

/* Known by its index. Parents come before their children. */
struct pp_difference {
	uint32_t parent; /* or PP_NONE */
	uint32_t app,
		code;	   /* codes; trees and stacks have programs as nodes, and PP_NONE for app */
	uint32_t relation; /* enum pp_relation */

	struct pp_tally tallies[PP_NR_SIDES]; /* what is compared: in a top-down tree, the total */
	struct pp_amount self[PP_NR_SIDES];   /* in a tree: of the stacks that end here */
	struct pp_chances chances;
	bool share_differs, weight_differs; /* beyond sampling noise */
	double class_peak;		    /* its largest percentage of a class on either side */
	uint32_t depth;
	bool is_first, is_last; /* of the siblings that are shown */
	uint32_t last_leaf;	/* that was added, so that recursion counts once */
};

struct pp_leaf {
	uint32_t app, image; /* strings */
	uint32_t place;	     /* a node of the paths, a symbol, or 0, as the shape needs */
	uint32_t class;	     /* index in the classes, or 0 if there are none */

	struct pp_tally tally; /* zero unless it is of the first event */
	struct pp_amount amount;
};

struct pp_compared_class {
	uint32_t events[PP_NR_SIDES];
	uint32_t cpu; /* or OPDB_ALL */
	struct pp_amount totals[PP_NR_SIDES];
};

/* A difference's part of a class. */
struct pp_compared_cell {
	uint32_t difference, class;

	struct pp_amount amounts[PP_NR_SIDES];
};

struct pp_compared_side {
	struct pp_selection *selection;
	uint32_t event; /* index in its events */
	double seconds; /* that its windows add up to */

	struct pp_symbols symbols;
	struct pp_paths paths;
	struct op_table leaves;
	uint32_t *code_of_path, *code_of_symbol; /* by string and by symbol */
};

enum pp_change_key {
	PP_BY_CHANGE,
	PP_BY_SHARE,
	PP_BY_SAMPLE,
	PP_BY_IMAGE,
	PP_BY_APP,
	PP_BY_SYMBOL,
	PP_BY_DEBUG,
	PP_BY_VMA,
	PP_NR_CHANGE_KEYS
};

struct pp_comparison {
	const struct pp_options *options;
	enum pp_compared shape;
	bool wants_classes;
	struct pp_compared_side sides[PP_NR_SIDES];
	OP_VEC(struct pp_code) codes;
	/* By event and CPU. There are none unless there are several. */
	OP_VEC(struct pp_compared_class) classes;
	struct op_table cells;

	bool per_second;
	double scale; /* brings an old weight to the new side's length; 1 unless per_second */
	struct pp_difference total;
	struct op_table differences;
	size_t nr_tests, nr_judged, nr_marked;

	OP_VEC(uint32_t) rows; /* the differences to show, in order, each before its children */
	bool pruned;	       /* the threshold hid something */
};

/* Whether text has OProfile's columns and no more. */
static inline bool pp_is_plain_diff(const struct pp_comparison *comparison)
{
	const struct pp_options *options = comparison->options;

	return !options->fleet && comparison->shape == PP_COMPARE_SYMBOLS && !options->changes &&
	       !pp_list_has(&options->sort_columns, "change") &&
	       !pp_list_has(&options->sort_columns, "share");
}

/*
 * @options say how to compare, and each selection's own what is compared. All must outlast it. Free
 * it even after a failure; a zeroed one can be freed.
 */
int pp_compare(struct pp_comparison *comparison, const struct pp_options *options,
	       enum pp_compared shape, bool is_text,
	       struct pp_selection *const selections[PP_NR_SIDES], struct op_error *err);
void pp_comparison_free(struct pp_comparison *comparison);

/* Fills the rows. Those under @threshold percent on both sides are left out. */
int pp_comparison_order(struct pp_comparison *comparison, enum pp_change_key usual,
			double threshold, struct op_error *err);

/* The steps of pp_compare(). The second gives 0 or -ENOMEM. */
int pp_compare_read(struct pp_comparison *comparison, struct op_error *err);
int pp_compare_codes(struct pp_comparison *comparison);

static inline struct pp_difference *pp_difference(const struct pp_comparison *comparison,
						  uint32_t id)
{
	return op_table_at(&comparison->differences, id);
}

static inline bool pp_compares_stacks(const struct pp_comparison *comparison)
{
	return comparison->shape >= PP_COMPARE_CALLS;
}

static inline const struct pp_event *pp_compared_event(const struct pp_comparison *comparison,
						       size_t side)
{
	return &comparison->sides[side].selection->events.at[comparison->sides[side].event];
}

/* These go by the new side, if it has the code. */
static inline const char *pp_code_name(const struct pp_comparison *comparison, uint32_t code)
{
	return comparison->codes.at[code].names[PP_NEW] ?: comparison->codes.at[code].names[PP_OLD];
}

static inline const struct pp_symbol *pp_code_symbol(const struct pp_comparison *comparison,
						     uint32_t code)
{
	return comparison->codes.at[code].symbols[PP_NEW]
		       ?: comparison->codes.at[code].symbols[PP_OLD];
}

static inline const char *pp_code_image(const struct pp_comparison *comparison, uint32_t code)
{
	return pp_code_name(comparison, comparison->codes.at[code].image);
}

static inline bool pp_code_is_image(const struct pp_comparison *comparison, uint32_t code)
{
	return comparison->codes.at[code].image == code;
}

/* As reports show it. */
static inline const char *pp_code_label(const struct pp_comparison *comparison, uint32_t code)
{
	const char *name = pp_code_name(comparison, code);

	if (!pp_code_is_image(comparison, code) || comparison->codes.at[code].is_group)
		return name;
	return pp_shown_path(comparison->options, name);
}

static inline bool pp_is_on(const struct pp_difference *difference, size_t side)
{
	return pp_amount_any(difference->tallies[side].amount);
}

/* In percent of the side's whole. */
static inline double pp_share_on(const struct pp_comparison *comparison,
				 const struct pp_difference *difference, size_t side)
{
	return pp_percent(difference->tallies[side].amount.weight,
			  comparison->total.tallies[side].amount.weight);
}

/* As if the side were as long as the new one. */
static inline double pp_weight_on(const struct pp_comparison *comparison,
				  const struct pp_difference *difference, size_t side)
{
	return (double)difference->tallies[side].amount.weight *
	       (side == PP_OLD ? comparison->scale : 1);
}

/* In percent of the old figure. Not finite if that is 0. */
double pp_change(double old, double new);
double pp_share_change(const struct pp_comparison *comparison,
		       const struct pp_difference *difference);
double pp_weight_change(const struct pp_comparison *comparison,
			const struct pp_difference *difference);

#endif
