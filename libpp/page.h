/*
 * What the HTML report and the flame graph show: every event's stacks over one forest of frames.
 * page/data.js has the layout, which these structs follow.
 */
#ifndef LIBPP_PAGE_H
#define LIBPP_PAGE_H

#include "libpp/compare.h"
#include "libpp/writers.h"

enum pp_code_kind {
	PP_PROGRAM_CODE,
	PP_USER_CODE,
	PP_LIBRARY_CODE,
	PP_KERNEL_CODE,
	PP_JIT_CODE,
	PP_NAMED_CODE,
	PP_UNKNOWN_CODE,
	PP_TRUNCATED_CODE,
	PP_NR_CODE_KINDS
};

enum {
	PP_SHARE_DIFFERS = 1,
	PP_WEIGHT_DIFFERS = 2,
};

struct pp_page_function {
	uint32_t id; /* a symbol, or a program's string; in a comparison, a code */
	uint32_t is_program;

	const char *name;
	uint32_t image; /* in the page's images */
	uint8_t kind, mark;
	bool is_inlined;
};

struct pp_page_frame {
	uint32_t parent; /* or PP_NONE */
	uint32_t function;
	uint8_t mark;
};

struct pp_page_stack {
	uint32_t frame;
	uint32_t zero; /* in place of padding */

	struct pp_amount amount;
};

struct pp_page_slice {
	uint32_t bucket, stack;

	struct pp_amount amount;
};

struct pp_page_event {
	const struct pp_selection *selection;
	uint32_t index; /* in its events */
	struct pp_amount total;
	uint64_t truncated;
	bool has_callers;
	struct op_table stacks, slices; /* once built, slices are in order and cannot be searched */
};

struct pp_page_bucket {
	uint64_t start, end; /* CLOCK_REALTIME */
};

/* A zeroed one can be freed. */
struct pp_page {
	struct pp_selection *selection;		/* in a comparison, the new side's */
	const struct pp_comparison *comparison; /* or NULL */
	struct pp_symbols symbols;
	struct pp_paths paths;

	struct op_pool images;
	struct op_table functions;
	OP_VEC(struct pp_page_frame) frames;
	OP_VEC(struct pp_page_event) events; /* those that have counts */
	struct pp_page_event old;

	uint64_t origin; /* CLOCK_REALTIME, in whole milliseconds: the page's time 0 */
	OP_VEC(struct pp_page_bucket) buckets;
	bool is_summarised;
};

/* Takes every event that is not hidden or, for a @still, the first one and no times. */
int pp_page_build(struct pp_page *page, struct pp_selection *selection, bool still,
		  struct op_error *err);
/* @comparison is of trees. */
int pp_page_compare(struct pp_page *page, const struct pp_comparison *comparison,
		    struct op_error *err);
void pp_page_free(struct pp_page *page);

/* For both of those. Each gives a function, or -ENOMEM. */
int pp_page_add_program(struct pp_page *page, uint32_t id, const char *name, const char *path);
int pp_page_add_function(struct pp_page *page, uint32_t id, const char *name,
			 const struct pp_selection *selection, const struct opdb_image *image);
struct pp_page_event pp_page_new_event(const struct pp_selection *selection, uint32_t index);
/* Gives the stack, or -ENOMEM. */
int pp_page_add_stack(struct pp_page_event *event, uint32_t frame, struct pp_amount amount);
void pp_page_take_cuts(struct pp_page_event *event, const struct pp_cuts *cuts);

/* The function with that id, or PP_NONE. */
uint32_t pp_page_find(const struct pp_page *page, uint32_t id);

/* Each function's own weight. Free it; NULL for want of memory. */
uint64_t *pp_page_own_weights(const struct pp_page *page, const struct pp_page_event *event);

/* "make, cc1 and 3 more". Gives 0 or -ENOMEM. */
#define PP_PAGE_TITLE 256
int pp_page_title(const struct pp_page *page, char title[PP_PAGE_TITLE]);
/* The words between a side's braces, or else "old" or "new". */
const char *pp_page_side_name(const struct pp_page *page, size_t side, char name[PP_PAGE_TITLE]);

static inline struct pp_page_function *pp_page_function(const struct pp_page *page, uint32_t id)
{
	return op_table_at(&page->functions, id);
}

static inline const struct pp_event *pp_page_counted(const struct pp_page_event *event)
{
	return &event->selection->events.at[event->index];
}

static inline uint8_t pp_page_mark(const struct pp_difference *difference)
{
	return (difference->share_differs ? PP_SHARE_DIFFERS : 0) |
	       (difference->weight_differs ? PP_WEIGHT_DIFFERS : 0);
}

/* The writers. Those of a comparison take a writer for each side. */
int pp_html_page(const struct pp_writer *writer, struct pp_selection *selection,
		 struct op_features *features);
int pp_html_comparison(const struct pp_writer *writers, const struct pp_comparison *comparison);
int pp_svg_page(const struct pp_writer *writer, struct pp_selection *selection,
		struct op_features *features);
int pp_svg_comparison(const struct pp_writer *writers, const struct pp_comparison *comparison);

#endif
