#include "libpp/ratios.h"

#include "libpp/event_names.h"

static const struct rule {
	const char *name; /* scripts rely on it */
	enum pp_kind top, bottom;
	unsigned int scale;
	const char *description;
} rules[] = {
	{ "IPC", PP_INSTRUCTIONS, PP_CYCLES, 1, "instructions per cycle" },
	{ "br-miss%", PP_BRANCH_MISSES, PP_BRANCHES, 100, "share of branches mispredicted" },
	{ "cache-miss%", PP_CACHE_MISSES, PP_CACHE_REFERENCES, 100,
	  "share of cache references that miss" },
	{ "L1d-miss%", PP_L1D_MISSES, PP_L1D_LOADS, 100, "share of L1 data loads that miss" },
	{ "L1i-miss%", PP_L1I_MISSES, PP_L1I_LOADS, 100, "share of L1 code loads that miss" },
	{ "LLC-miss%", PP_LLC_MISSES, PP_LLC_LOADS, 100, "share of last-level loads that miss" },
	{ "dTLB-miss%", PP_DTLB_MISSES, PP_DTLB_LOADS, 100, "share of data TLB loads that miss" },
	{ "iTLB-miss%", PP_ITLB_MISSES, PP_ITLB_LOADS, 100, "share of code TLB loads that miss" },
	{ "br-MPKI", PP_BRANCH_MISSES, PP_INSTRUCTIONS, 1000,
	  "branch misses per thousand instructions" },
	{ "cache-MPKI", PP_CACHE_MISSES, PP_INSTRUCTIONS, 1000,
	  "cache misses per thousand instructions" },
	{ "L1d-MPKI", PP_L1D_MISSES, PP_INSTRUCTIONS, 1000,
	  "L1 data misses per thousand instructions" },
	{ "L1i-MPKI", PP_L1I_MISSES, PP_INSTRUCTIONS, 1000,
	  "L1 code misses per thousand instructions" },
	{ "LLC-MPKI", PP_LLC_MISSES, PP_INSTRUCTIONS, 1000,
	  "last-level misses per thousand instructions" },
	{ "dTLB-MPKI", PP_DTLB_MISSES, PP_INSTRUCTIONS, 1000,
	  "data TLB misses per thousand instructions" },
	{ "iTLB-MPKI", PP_ITLB_MISSES, PP_INSTRUCTIONS, 1000,
	  "code TLB misses per thousand instructions" },
	{ "fe-stall%", PP_FRONTEND_STALLS, PP_CYCLES, 100,
	  "share of cycles stalled in the front end" },
	{ "be-stall%", PP_BACKEND_STALLS, PP_CYCLES, 100,
	  "share of cycles stalled in the back end" },
};

struct candidate {
	uint32_t index;
	const struct pp_event *event;
	struct pp_event_name name;
};

struct finder {
	struct pp_ratios *ratios;
	const struct pp_selection *selection;
	OP_VEC(struct candidate) events; /* those that have a column */
	bool modes_differ;
};

static void drop_finder(struct finder *finder)
{
	op_vec_free(&finder->events);
}

static int list_candidates(struct finder *finder, const struct pp_profile *profile)
{
	op_vec_each(class, &profile->classes) {
		if (class != profile->classes.at && class->event == class[-1].event)
			continue;

		const struct pp_event *event = &finder->selection->events.at[class->event];
		const struct candidate candidate = {
			class->event, event, pp_parse_event_name(event->name, event->mask)
		};

		if (op_vec_push(&finder->events, candidate) < 0)
			return -ENOMEM;
		finder->modes_differ |= event->flags != finder->events.at[0].event->flags;
	}
	return 0;
}

static bool saw_same_work(const struct finder *finder, const struct candidate *a,
			  const struct candidate *b)
{
	return a != b && a->event->flags == b->event->flags && pp_same_scope(&a->name, &b->name) &&
	       pp_ran_together(finder->selection, a->index, b->index);
}

/* A name is given once, since it is a key in JSON. */
static int add_ratio(struct finder *finder, const struct rule *rule, const struct candidate *top,
		     const struct candidate *bottom, bool with_scope)
{
	struct pp_ratio ratio = { "", rule->description, top->index, bottom->index, rule->scale };
	const char *core = with_scope ? top->name.core : "", *mode = "";

	if (with_scope && finder->modes_differ && top->event->flags == OPDB_EVENT_USER)
		mode = ":u";
	if (with_scope && finder->modes_differ && top->event->flags == OPDB_EVENT_KERNEL)
		mode = ":k";
	snprintf(ratio.name, sizeof(ratio.name), "%.180s%s%s%s", rule->name, *core ? ":" : "", core,
		 mode);
	op_vec_each(other, finder->ratios)
		if (strcmp(other->name, ratio.name) == 0)
			return 0;
	return op_vec_push(finder->ratios, ratio);
}

static int derive(struct finder *finder, const struct rule *rule)
{
	op_vec_each(top, &finder->events)
		op_vec_each(bottom, &finder->events)
			if (top->name.kind == rule->top && bottom->name.kind == rule->bottom &&
			    saw_same_work(finder, top, bottom) &&
			    add_ratio(finder, rule, top, bottom, true) < 0)
				return -ENOMEM;
	return 0;
}

static bool is_named(const struct finder *finder, const char *word, const struct candidate *event)
{
	return pp_names_event(finder->selection, word, event->event->name);
}

static size_t count_named(const struct finder *finder, const char *word)
{
	size_t count = 0;

	op_vec_each(event, &finder->events)
		count += is_named(finder, word, event);
	return count;
}

/* Two events are divided whatever they are. Among more, each goes with its like. */
static int add_named(struct finder *finder, const char *text, const char *first, const char *second,
		     struct op_error *err)
{
	const struct rule rule = { text, .scale = 1, .description = "as asked" };
	const bool is_plain = count_named(finder, first) == 1 && count_named(finder, second) == 1;
	bool found = false;

	op_vec_each(top, &finder->events) {
		op_vec_each(bottom, &finder->events) {
			if (!is_named(finder, first, top) || !is_named(finder, second, bottom) ||
			    !(is_plain || saw_same_work(finder, top, bottom)))
				continue;
			if (add_ratio(finder, &rule, top, bottom, !is_plain) < 0)
				return op_nomem(err);
			found = true;
		}
	}
	return found ? 0
		     : op_fail(err, EINVAL,
			       "--ratio=%s fits several events, and no two ran together on one "
			       "kind "
			       "of core and in the same modes; give their full names",
			       text);
}

/* Names have slashes of their own, so each slash is tried as the one that divides. */
static int add_asked(struct finder *finder, const char *text, struct op_error *err)
{
	OP_AUTO_FREE char *first = strdup(text);
	struct pp_mention held = { 0 };

	if (!first)
		return op_nomem(err);
	for (char *slash = first; (slash = strchr(slash, '/')); *slash++ = '/') {
		*slash = '\0';
		if (count_named(finder, first) && count_named(finder, slash + 1))
			return add_named(finder, text, first, slash + 1, err);
	}
	op_vec_each(event, &finder->events)
		pp_mention(&held, event->event->name);
	return op_fail(err, EINVAL,
		       "--ratio takes EVENT/EVENT, '" PP_ALL_RATIOS "' or '" PP_NO_RATIOS
		       "', not '%s'; this report has %s",
		       text, held.text);
}

int pp_ratios_find(struct pp_ratios *ratios, const struct pp_profile *profile, struct op_error *err)
{
	const struct pp_options *options = profile->options;
	OP_AUTO(drop_finder) struct finder finder = { ratios, .selection = profile->selection };

	/* Other programs parse these two, and know every column. */
	if (options->callgraph || options->details)
		return 0;
	if (list_candidates(&finder, profile) < 0)
		return op_nomem(err);
	op_vec_each(text, &options->ratios)
		if (strcmp(*text, PP_NO_RATIOS) != 0 && strcmp(*text, PP_ALL_RATIOS) != 0 &&
		    add_asked(&finder, *text, err) < 0)
			return op_failure(err->code);
	if (pp_list_has(&options->ratios, PP_NO_RATIOS))
		return 0;
	for (size_t i = 0; i < OP_COUNT_OF(rules); i++)
		if (derive(&finder, &rules[i]) < 0)
			return op_nomem(err);
	return 0;
}

static struct pp_amount sum_of(const struct pp_profile *profile, uint32_t event,
			       const struct pp_row *row, const struct pp_class *within)
{
	struct pp_amount sum = { 0 };

	for (size_t i = 0; i < (row ? row->nr_cells : profile->classes.count); i++) {
		const struct pp_class *class = &profile->classes.at[row ? row->cells[i].class : i];
		const struct pp_amount amount = row ? row->cells[i].amount : class->total;

		if (class->event == event &&
		    (!within || (class->tgid == within->tgid && class->tid == within->tid &&
				 class->cpu == within->cpu)))
			pp_amount_add(&sum, amount.samples, amount.weight);
	}
	return sum;
}

/* A member of a group is read at each sample of its leader, which is declared before it. */
static uint32_t sampler_of(const struct pp_selection *selection, uint32_t event)
{
	while (event && !selection->events.at[event].recorded)
		event--;
	return event;
}

struct pp_quotient pp_ratio_of(const struct pp_profile *profile, const struct pp_ratio *ratio,
			       const struct pp_row *row, const struct pp_class *within)
{
	const struct pp_selection *selection = profile->selection;
	const uint64_t top = sum_of(profile, ratio->top, row, within).weight;
	const uint64_t bottom = sum_of(profile, ratio->bottom, row, within).weight;
	const uint64_t above =
		sum_of(profile, sampler_of(selection, ratio->top), row, within).samples;
	const uint64_t below =
		sum_of(profile, sampler_of(selection, ratio->bottom), row, within).samples;
	struct pp_quotient quotient = { .samples = OP_MIN(above, below) };

	quotient.is_known = bottom && quotient.samples >= PP_SAMPLES_FOR_A_RATIO;
	quotient.is_rough = quotient.samples < PP_SAMPLES_FOR_A_FIRM_RATIO;
	if (quotient.is_known)
		quotient.value = ratio->scale * (double)top / (double)bottom;
	return quotient;
}
