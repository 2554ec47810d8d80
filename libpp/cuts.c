#include "libpp/cuts.h"

#include <inttypes.h>
#include <limits.h>

#define IMAGES_NAMED 3
/* A few samples fall in a stack's root, which has no callers either. */
#define BARE_PERCENT_WORTH_A_NOTICE 5

static const struct pp_cut_reason reasons[] = {
	[OPDB_CUT_UNKNOWN] = { "unknown", "could not be read from the session",
			       "restore its damaged files, or read it with a newer opreport",
			       NULL },
	[OPDB_CUT_COPY] = { "copy", "outran the copy of the stack",
			    "build with frame pointers, or raise --stack-size if it was under 64k, "
			    "the default and the most",
			    "build with frame pointers and use 'perf record -g', or copy more with "
			    "'perf record --call-graph dwarf,65528'" },
	[OPDB_CUT_SIGNAL_STACK] = { "signal-stack", "ended at a signal handler's own stack",
				    "build with frame pointers, since the kernel does not copy the "
				    "stack that was interrupted",
				    NULL },
	[OPDB_CUT_NO_RULES] = { "no-rules", "met code without unwind rules",
				"build it with unwind tables or frame pointers (for Java, "
				"-XX:+PreserveFramePointer)",
				"import again with the binaries under --root or --image-path, or "
				"build with unwind tables or frame pointers" },
	[OPDB_CUT_CHAIN] = { "chain", "met a break in the chain of frame pointers",
			     "record with --unwind=dwarf",
			     "record with 'perf record --call-graph dwarf'" },
	[OPDB_CUT_DEPTH] = { "depth", "reached the limit on depth",
			     "raise --callgraph=DEPTH, or the sysctl kernel.perf_event_max_stack",
			     "raise the sysctl kernel.perf_event_max_stack before running perf" },
	[OPDB_CUT_BACKLOG] = { "backlog", "came before their unwind rules had been read",
			       "sample less often", NULL },
};

const struct pp_cut_reason *pp_cut_reason(uint32_t reason)
{
	return &reasons[reason];
}

const char *pp_cut_remedy(const struct pp_selection *selection, const struct pp_cut *cut)
{
	const struct pp_cut_reason *reason = &reasons[cut->reason];

	return reason->perf_remedy && pp_is_imported(selection, cut->event) ? reason->perf_remedy
									    : reason->remedy;
}

struct pp_stack_state pp_state_after(const struct pp_selection *selection,
				     struct pp_stack_state callers, const struct opdb_frame *frame)
{
	const struct opdb_image *image = opdb_image(selection->catalog, frame->image);
	struct pp_stack_state state = callers;

	if (image->kind == OPDB_IMAGE_MARKER &&
	    strcmp(pp_text(selection, image->path), OPDB_TRUNCATED) == 0) {
		state.is_cut = true;
		state.reason = frame->offset < OP_COUNT_OF(reasons) ? (uint8_t)frame->offset
								    : OPDB_CUT_UNKNOWN;
	} else if (state.is_cut && !state.image) {
		state.image = image->path;
	}
	state.is_guessed |= frame->flags & OPDB_FRAME_GUESSED;
	return state;
}

int pp_cuts_init(struct pp_cuts *cuts, const struct pp_selection *selection, struct op_error *err)
{
	*cuts = (struct pp_cuts){
		.selection = selection,
		.totals = calloc(selection->events.count + 1, sizeof(*cuts->totals)),
		.places = OP_MAP(struct pp_cut, amount),
	};
	return cuts->totals ? 0 : op_nomem(err);
}

void pp_cuts_free(struct pp_cuts *cuts)
{
	free(cuts->totals);
	op_table_free(&cuts->places);
}

int pp_cuts_add(struct pp_cuts *cuts, struct pp_stack_state callers, const struct opdb_count *count)
{
	const struct pp_selection *selection = cuts->selection;
	const uint32_t event = selection->event_of[count->event];
	struct pp_stack_totals *totals = &cuts->totals[event];

	pp_amount_add(&totals->all, count->samples, count->weight);
	if (!count->callers)
		pp_amount_add(&totals->bare, count->samples, count->weight);
	if (callers.is_guessed)
		pp_amount_add(&totals->guessed, count->samples, count->weight);
	if (!callers.is_cut)
		return 0;

	const struct pp_cut key = {
		.event = event,
		.reason = callers.reason,
		.image = callers.image ?: opdb_image(selection->catalog, count->image)->path,
	};
	struct pp_cut *cut = op_table_get(&cuts->places, &key);

	if (!cut)
		return -ENOMEM;
	pp_amount_add(&cut->amount, count->samples, count->weight);
	pp_amount_add(&totals->truncated, count->samples, count->weight);
	return 0;
}

static int heaviest_first(const void *a, const void *b)
{
	const struct pp_cut *x = a, *y = b;

	return OP_COMPARE(y->amount.weight, x->amount.weight) ?: OP_COMPARE(x->event, y->event)
		       ?: OP_COMPARE(x->reason, y->reason)    ?: OP_COMPARE(x->image, y->image);
}

void pp_cuts_finish(struct pp_cuts *cuts)
{
	if (cuts->places.count)
		qsort(cuts->places.entries, cuts->places.count, sizeof(struct pp_cut),
		      heaviest_first);
}

/* One line for all the places that have @first's event and reason. */
static void warn_of_reason(const struct pp_cuts *cuts, const struct pp_cut *first,
			   const struct op_log *log)
{
	const struct pp_selection *selection = cuts->selection;
	const uint64_t whole = cuts->totals[first->event].all.weight;
	char images[IMAGES_NAMED * (NAME_MAX + 32)];
	size_t used = 0, count = 0;
	uint64_t weight = 0;

	op_table_each(struct pp_cut, cut, &cuts->places) {
		if (cut->event != first->event || cut->reason != first->reason)
			continue;
		weight += cut->amount.weight;
		if (count++ >= IMAGES_NAMED)
			continue;
		used += (size_t)snprintf(
			images + used, sizeof(images) - used, "%s%.*s (%.3g%%)", used ? ", " : "",
			NAME_MAX, pp_shown_path(selection->options, pp_text(selection, cut->image)),
			pp_percent(cut->amount.weight, whole));
	}
	if (count > IMAGES_NAMED)
		snprintf(images + used, sizeof(images) - used, " and %zu more",
			 count - IMAGES_NAMED);
	op_notice(log, "  %.3g%% %s, in %s; %s", pp_percent(weight, whole),
		  reasons[first->reason].cause, images, pp_cut_remedy(selection, first));
}

static void warn_of_event(const struct pp_cuts *cuts, uint32_t event, const struct op_log *log)
{
	const struct pp_stack_totals *totals = &cuts->totals[event];
	const struct pp_event *counted = &cuts->selection->events.at[event];
	const char *name = counted->name, *how = pp_how_to_record_stacks(cuts->selection, event);
	const uint64_t all = pp_shown_count(counted, totals->all);
	const double bare = pp_percent(totals->bare.weight, totals->all.weight);
	bool told[OP_COUNT_OF(reasons)] = { 0 };

	if (counted->has_arcs && cuts->shows_arcs && pp_shown_count(counted, totals->bare) == all)
		return;
	if (counted->has_arcs && pp_shown_count(counted, totals->bare) == all)
		op_notice(log,
			  "this shows the sampled functions of %s without callers, since OProfile "
			  "kept only pairs of them and no stacks; 'opreport -c' and "
			  "--format=callgrind show the pairs",
			  name);
	else if (pp_shown_count(counted, totals->bare) == all)
		op_notice(log, "%s was recorded without call stacks; for callers, %s", name, how);
	else if (bare >= BARE_PERCENT_WORTH_A_NOTICE)
		op_notice(log, "%.3g%% of %s has no call stack; for all callers, %s", bare, name,
			  how);
	if (pp_amount_any(totals->truncated))
		op_notice(log,
			  "warning: %.3g%% of %s (%" PRIu64 " of %" PRIu64
			  " %s) has truncated stacks, shown under " OPDB_TRUNCATED ":",
			  pp_percent(totals->truncated.weight, totals->all.weight), name,
			  pp_shown_count(counted, totals->truncated), all, pp_count_unit(counted));
	op_table_each(struct pp_cut, cut, &cuts->places) {
		if (cut->event != event || told[cut->reason])
			continue;
		told[cut->reason] = true;
		warn_of_reason(cuts, cut, log);
	}
	if (pp_amount_any(totals->guessed))
		op_notice(log,
			  "%.3g%% of %s (%" PRIu64 " of %" PRIu64
			  " %s) has a caller guessed from a frame pointer, where unwind "
			  "rules are missing or stacks were switched, or from a late interrupt; "
			  "--view=tree marks them",
			  pp_percent(totals->guessed.weight, totals->all.weight), name,
			  pp_shown_count(counted, totals->guessed), all, pp_count_unit(counted));
}

void pp_cuts_warn(const struct pp_cuts *cuts, const struct op_log *log)
{
	for (uint32_t event = 0; event < cuts->selection->events.count; event++)
		if (pp_amount_any(cuts->totals[event].all))
			warn_of_event(cuts, event, log);
}
