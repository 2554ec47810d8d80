/*
 * What optop shows, and where the user is in it. It knows of no terminal.
 *
 * Places are kept as text, so they outlast the snapshot in which they were chosen.
 */
#ifndef UTILS_TOP_MODEL_H
#define UTILS_TOP_MODEL_H

#include "utils/top/snapshot.h"

#define TOP_FILTER_SIZE 128

enum top_kind {
	TOP_APPS,
	TOP_SYMBOLS,
	TOP_CALLERS,
};

/* An application has no name and image. Where a stack ends, the caller has none either. */
struct top_row {
	const char *app, *name, *image;
	struct pp_amount amount;
};

struct top_list {
	struct top_row *at; /* heaviest first */
	size_t count, room;
	enum top_kind kind;
	bool has_many_apps;
	struct pp_amount total; /* with the rows that the filter hides */
};

/* A list on the way down. The row that is chosen in one leads to the next. */
struct top_level {
	char *app, *name, *image; /* NULL while the cursor just stays on the first row */
	char filter[TOP_FILTER_SIZE];
};

/* Set the first three, then call top_model_init(). */
struct top_model {
	const char *target;
	bool skips_apps;      /* the first level is the symbols of all applications */
	char event_name[256]; /* "" for whichever comes first */

	const char *state; /* of the collector, unless all is well */
	char problem[sizeof(struct op_error)];
	bool is_paused, is_typing, shows_help;

	struct top_snapshot snapshot;
	OP_VEC(struct top_level) levels; /* never empty */

	/* These follow from the above, by top_model_update(). */
	const struct top_event *event; /* NULL if it has no samples */
	struct top_list list;
	size_t cursor;
	struct top_list preview; /* the symbols of the application at the cursor */
};

/* Those that give an int give 0 or -ENOMEM. */
int top_model_init(struct top_model *model);
void top_model_free(struct top_model *model);

/* Call it after any change. */
int top_model_update(struct top_model *model);

/* Takes over @snapshot. */
void top_model_set_snapshot(struct top_model *model, struct top_snapshot *snapshot);

int top_model_move(struct top_model *model, long rows);
int top_model_enter(struct top_model *model);
void top_model_leave(struct top_model *model);
void top_model_switch_lists(struct top_model *model);
void top_model_switch_event(struct top_model *model, bool backwards);

static inline struct top_level *top_level(const struct top_model *model)
{
	return &model->levels.at[model->levels.count - 1];
}

#endif
