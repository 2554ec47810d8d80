/*
 * The part of some sessions that a profile spec selects. Everything else in libpp reads through it.
 *
 * The spec is matched once against each commit, event, image and context, so a file that it rules
 * out is never opened and a count costs two array look-ups.
 */
#ifndef LIBPP_SELECTION_H
#define LIBPP_SELECTION_H

#include "libdb/reader.h"
#include "libpp/options.h"
#include "libpp/window.h"

#define PP_NONE UINT32_MAX

struct pp_amount {
	uint64_t samples, weight;
};

static inline void pp_amount_add(struct pp_amount *sum, uint64_t samples, uint64_t weight)
{
	sum->samples += samples;
	sum->weight += weight;
}

static inline bool pp_amount_any(struct pp_amount amount)
{
	return amount.samples || amount.weight;
}

/*
 * Events of the catalog whose weights may be added: one event, recorded with one period after
 * another. Two that ran at the same time saw the same work twice, and stay apart.
 */
struct pp_event {
	const char *name, *mask, *unit, *description;
	uint32_t flags;		  /* OPDB_EVENT_KERNEL and OPDB_EVENT_USER */
	struct pp_mention counts; /* "1000000", or "1000000, 997hz"; "" if it has no period */
	uint64_t recorded;	  /* samples in the selected commits, in any image or context */
	bool is_detail, has_mean, is_net;
	bool has_arcs;	/* pairs of a caller and a callee, which are no stacks: see pp_each_arc() */
	bool is_amount; /* a feature's time or bytes, whose samples differ too much to compare */
	bool is_hidden; /* see details.h */
};

/* A member of a group that is read at its leader's samples has none of its own. */
static inline bool pp_shows_weight(const struct pp_event *event)
{
	return event->is_amount || !event->recorded;
}

/* What a column of counts shows. */
static inline uint64_t pp_shown_count(const struct pp_event *event, struct pp_amount amount)
{
	return pp_shows_weight(event) ? amount.weight : amount.samples;
}

static inline const char *pp_count_title(const struct pp_event *event)
{
	if (event->is_amount)
		return event->unit;
	return event->recorded ? "samples" : "weight";
}

/* What pp_shown_count() counts, for a message. */
static inline const char *pp_count_unit(const struct pp_event *event)
{
	return pp_shows_weight(event) ? event->unit : "samples";
}

struct pp_selection {
	const struct pp_options *options;
	struct opdb_reader *reader;
	const struct opdb_catalog *catalog;
	struct pp_list sessions; /* their paths */
	OP_VEC(struct pp_event) events;

	/* Only of a fleet. */
	size_t nr_hosts;
	double host_seconds; /* each host's recorded time, added up */
	uint32_t *origins;   /* strings, by context: the host or label that it is grouped by */
	struct pp_window window;

	/* By index in the reader, or by id in its catalog. */
	bool *commits;
	uint32_t *event_of; /* index in events, or PP_NONE */
	uint8_t *images, *contexts;
	uint32_t *groups; /* strings, by context; NULL without --group-by */

	uint32_t commit_read; /* whose counts are being visited */

	/* Borrowed, and NULL unless the report has set them. */
	struct pp_lines *lines;
	struct pp_filter *filter;
	int (*keeps)(struct pp_filter *filter, const struct opdb_count *count); /* or -ENOMEM */
};

/* @options must outlast it. Free it even after a failure. */
int pp_select(struct pp_selection *selection, const struct pp_options *options,
	      struct op_error *err);
/* For views. The reader also lists the commits outside the window, for their spans and levels. */
int pp_select_with_rows(struct pp_selection *selection, const struct pp_options *options,
			struct op_error *err);
void pp_selection_free(struct pp_selection *selection);

/*
 * Visits the selected counts of events[@event], or of all for PP_NONE. Stops at, and returns, the
 * first non-zero result. @visit must not read from the selection itself. The changes of a net event
 * come added up, and only where the sum is positive.
 */
int pp_each_count(struct pp_selection *selection, uint32_t event,
		  int (*visit)(void *arg, const struct opdb_count *count), void *arg,
		  struct op_error *err);

/* Likewise, but commit after commit, and with the changes of a net event as they are stored. */
int pp_each_stored_count(struct pp_selection *selection, uint32_t event,
			 int (*visit)(void *arg, const struct opdb_count *count), void *arg,
			 struct op_error *err);

/*
 * Likewise for the arcs of OProfile's call graphs. Each is the callee's code, with the caller's as
 * a stack of one frame, and neither address is adjusted. They are no samples, and no sum has them.
 * Load the reader's stacks first.
 */
int pp_each_arc(struct pp_selection *selection, uint32_t event,
		int (*visit)(void *arg, const struct opdb_count *arc), void *arg,
		struct op_error *err);
bool pp_has_arcs(const struct pp_selection *selection);

/* Leaves out the samples of every other image from now on. */
void pp_select_image(struct pp_selection *selection, uint32_t image);

/* Whether the spec allows the application and the image of @count. */
bool pp_selects_code(const struct pp_selection *selection, const struct opdb_count *count);

/* A word names the events that are spelt so, or if the sessions have none, those like it. */
bool pp_names_event(const struct pp_selection *selection, const char *word, const char *name);
/* Whether the profile spec has no event: tag, or one that names it. */
bool pp_allows_event(const struct pp_selection *selection, const char *name);

/* Whether some commit has counts of both events[@a] and events[@b]. */
bool pp_ran_together(const struct pp_selection *selection, uint32_t a, uint32_t b);

/* Whether perf recorded events[@event], or all for PP_NONE. Remedies then name its options. */
bool pp_is_imported(const struct pp_selection *selection, uint32_t event);

/* The remedy for missing stacks, likewise. */
const char *pp_how_to_record_stacks(const struct pp_selection *selection, uint32_t event);

/* Fails with a message that says what the sessions do hold. */
int pp_nothing_matches(const struct pp_selection *selection, struct op_error *err);
/* Likewise, but only if the spec names a process, a program or an owner that they lack. */
int pp_check_terms(const struct pp_selection *selection, struct op_error *err);

static inline const char *pp_text(const struct pp_selection *selection, uint32_t string)
{
	return opdb_text(selection->catalog, string);
}

/* The string that a context's samples are filed under: its application, or its group. */
static inline uint32_t pp_app_of(const struct pp_selection *selection, uint32_t context)
{
	return selection->groups ? selection->groups[context]
				 : opdb_context(selection->catalog, context)->app;
}

static inline bool pp_selects(const struct pp_selection *selection,
			      const struct opdb_extent *extent, enum opdb_block_type type)
{
	return extent->type == type && selection->commits[extent->commit];
}

/* Whole numbers of percent come out exact, so a row that is just at a threshold reaches it. */
static inline double pp_percent(uint64_t part, uint64_t whole)
{
	return whole ? 100 * (double)part / (double)whole : 0;
}

#endif
