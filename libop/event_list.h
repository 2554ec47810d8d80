/* Every event that can be named, in groups, with whether this user can open it here. */
#ifndef LIBOP_EVENT_LIST_H
#define LIBOP_EVENT_LIST_H

#include "libop/event_cpu.h"
#include "libop/event_trial.h"

struct op_listed_event {
	struct op_event_entry entry;
	const char *other_name; /* may be NULL */
	bool available;
};

struct op_event_group {
	const char *title;
	OP_VEC(struct op_listed_event) events;
	struct op_pool obstacles; /* each distinct reason why one of them is not available */
};

/* A zeroed one is empty. */
struct op_event_list {
	const char *cpu_type; /* NULL for this machine; for another, nothing is tried */
	bool untried;	      /* set before it is made: names are enough, so nothing is tried */
	OP_VEC(struct op_event_group) groups;
	struct op_error kernel_obstacle; /* why only user space can be sampled; code 0 if not so */
	struct op_event_entries entries; /* what the groups' masks and text belong to */
	struct op_tried tried;
};

/* Loads every feature, with a notice for each that does not load. */
int op_event_list_make(struct op_event_list *list, struct op_features *features,
		       const struct op_log *log, struct op_error *err);

/* The kernel's events, OProfile's names for them and the events of @cpu, which must outlast it. */
int op_event_list_make_for(struct op_event_list *list, const struct op_cpu_type *cpu,
			   struct op_error *err);
void op_event_list_free(struct op_event_list *list);

/* In OProfile's two layouts. */
void op_event_list_print(const struct op_event_list *list, FILE *out);
void op_event_list_print_xml(const struct op_event_list *list, FILE *out);

#endif
