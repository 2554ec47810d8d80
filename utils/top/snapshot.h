/* The last few seconds of a session, by event, application and call path. It holds no file open. */
#ifndef UTILS_TOP_SNAPSHOT_H
#define UTILS_TOP_SNAPSHOT_H

#include "libpp/paths.h"

struct top_event {
	const char *name, *unit; /* no two have one name */
	bool is_net;		 /* its weights are growth within the window */
	struct pp_amount total;
	uint64_t lost;
};

/* Strings. Unlike a symbol's id, their text means the same in the next snapshot. */
struct top_function {
	uint32_t name, image;
};

struct top_stack {
	uint32_t event, app; /* an index and a string */
	uint32_t leaf;	     /* a node */
	uint32_t zero;	     /* in place of padding */

	struct pp_amount amount;
};

/* A zeroed one is empty. */
struct top_snapshot {
	uint64_t length;		 /* of the time that it covers */
	uint64_t other_losses;		 /* of no one event */
	size_t nr_damaged;		 /* files */
	OP_VEC(struct top_event) events; /* those with samples, the details last */
	struct op_pool strings;
	OP_VEC(struct top_function) functions;
	struct op_table nodes; /* struct pp_node, of those functions */
	struct op_table stacks;
};

/* Reads the last @window ns of the session directory @dir. Free @snapshot even after a failure. */
int top_snapshot_take(struct top_snapshot *snapshot, const char *dir, uint64_t window,
		      struct op_error *err);
void top_snapshot_free(struct top_snapshot *snapshot);

static inline const struct pp_node *top_node(const struct top_snapshot *snapshot, uint32_t node)
{
	return op_table_at(&snapshot->nodes, node - 1);
}

#endif
