/*
 * The time that a report is about. Counts have no times of their own, so a stored window that
 * reaches into the time asked for counts whole, and the report says what that comes to.
 */
#ifndef LIBPP_WINDOW_H
#define LIBPP_WINDOW_H

#include "libdb/reader.h"
#include "libop/log.h"
#include "libpp/spec.h"

/* All by CLOCK_REALTIME. */
struct pp_window {
	uint64_t since, until;	/* as asked; 0 for no bound */
	uint64_t start, end;	/* of the chosen stored windows, and the idle time asked for */
	uint64_t recorded;	/* the lengths of those, added up */
	uint64_t dropped_spans; /* that those had */
};

/* Takes the bounds from since: and until:, and fails if they leave no time. */
int pp_window_ask(struct pp_window *window, const struct pp_spec *spec, struct op_error *err);

static inline bool pp_window_is_bounded(const struct pp_window *window)
{
	return window->since || window->until;
}

/* Whether the time from @start to @end, which may be an instant, reaches into what was asked. */
static inline bool pp_window_meets(const struct pp_window *window, uint64_t start, uint64_t end)
{
	return (end > window->since || start >= window->since) &&
	       (!window->until || start < window->until);
}

struct pp_stretch {
	uint64_t start, end;
};

static inline struct pp_stretch pp_stretch_of(const struct opdb_commit *commit)
{
	return (struct pp_stretch){ opdb_wall_start(&commit->window), commit->window.wall_end };
}

/* What was asked for of the idle time before @commit. There is none unless start < end. */
struct pp_stretch pp_window_idle_before(const struct pp_window *window,
					const struct opdb_commit *commit);

/*
 * Sets @chosen for each of the reader's commits. Fails if the bounds leave none, unless the reader
 * shows that the collector ran then, and had nothing to store.
 */
int pp_window_choose(struct pp_window *window, const struct opdb_reader *reader, bool *chosen,
		     struct op_error *err);

/* Tells of what was asked for and has been dropped; of spans only if the report @reads_rows. */
void pp_window_note_dropped(const struct pp_window *window, const struct opdb_reach *reach,
			    bool reads_rows, const struct op_log *log);

/* "2024-05-17 03:09:58 +0200 to 2024-05-17 03:20:03 +0200 (10m5s)". Gives @text. */
#define PP_WINDOW_TEXT 256
const char *pp_window_text(char text[PP_WINDOW_TEXT], const struct pp_window *window);

#endif
