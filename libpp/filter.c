/* Patterns are tried once on each symbol, and each stored frame is judged once. */
#include "libpp/filter.h"

#include <inttypes.h>

#include <opscope/text.h>

enum {
	FOCUSED = 1,
	IGNORED = 2,
	JUDGED = 4,
};

struct pp_pattern {
	const char *word, *glob;
	bool on_symbols, on_images;
	uint8_t mark;
	bool matched;
};

/* A C++ name may begin with "image::". */
static bool take_tag(const char **glob, const char *tag)
{
	if (!op_starts_with(*glob, tag) || (*glob)[strlen(tag)] == ':')
		return false;
	*glob += strlen(tag);
	return true;
}

static int add_patterns(struct pp_filter *filter, const struct pp_list *words, uint8_t mark)
{
	op_vec_each(word, words) {
		struct pp_pattern pattern = { .word = *word, .glob = *word, .mark = mark };

		pattern.on_images = !take_tag(&pattern.glob, "symbol:");
		pattern.on_symbols = !pattern.on_images || !take_tag(&pattern.glob, "image:");
		if (op_vec_push(&filter->patterns, pattern) < 0)
			return -ENOMEM;
	}
	return 0;
}

/* The length of a C++ function's name without its parameters. */
static size_t bare_length(const char *label)
{
	const char *at = strrchr(label, ')');

	for (long depth = 0; at && at > label; at--) {
		depth += (*at == ')') - (*at == '(');
		if (!depth)
			return (size_t)(at - label);
	}
	return strlen(label);
}

static bool matches(const struct pp_filter *filter, const struct pp_pattern *pattern,
		    const struct pp_symbol *symbol, const char *bare)
{
	const char *glob = pattern->glob;

	if (pattern->on_images &&
	    pp_glob_matches_path(glob, pp_symbol_image(&filter->symbols, symbol)))
		return true;
	return pattern->on_symbols &&
	       (pp_glob_matches(glob, symbol->label) || pp_glob_matches(glob, bare) ||
		(symbol->raw && pp_glob_matches(glob, symbol->raw)));
}

/* These three give marks, or -ENOMEM. */
static int judge_symbol(struct pp_filter *filter, uint32_t id)
{
	while (filter->symbol_marks.count <= id)
		if (op_vec_push(&filter->symbol_marks, 0) < 0)
			return -ENOMEM;

	uint8_t *marks = &filter->symbol_marks.at[id];

	if (*marks)
		return *marks;

	const struct pp_symbol *symbol = pp_symbol(&filter->symbols, id);
	OP_AUTO_FREE char *bare = strndup(symbol->label, bare_length(symbol->label));

	if (!bare)
		return -ENOMEM;
	*marks = JUDGED;
	op_vec_each(pattern, &filter->patterns) {
		if (matches(filter, pattern, symbol, bare)) {
			pattern->matched = true;
			*marks |= pattern->mark;
		}
	}
	return *marks;
}

static int judge_address(struct pp_filter *filter, uint32_t image, uint64_t offset)
{
	const uint32_t *ids;
	const int depth = pp_symbols_chain(&filter->symbols, image, offset, &ids);
	int marks = 0;

	for (int i = 0; i < depth; i++) {
		const int more = judge_symbol(filter, ids[i]);

		if (more < 0)
			return more;
		marks |= more;
	}
	return depth < 0 ? depth : marks;
}

static int judge_stack(struct pp_filter *filter, uint32_t stack)
{
	const struct opdb_reader *reader = filter->selection->reader;
	uint8_t *known = filter->stack_marks;

	for (uint32_t at = stack; at && !known[at]; at = opdb_frame(reader, at)->parent)
		if (op_vec_push(&filter->pending, at) < 0)
			return -ENOMEM;
	while (filter->pending.count) {
		const uint32_t at = filter->pending.at[--filter->pending.count];
		const struct opdb_frame *frame = opdb_frame(reader, at);
		const int marks = judge_address(filter, frame->image, frame->offset);

		if (marks < 0)
			return marks;
		known[at] = (uint8_t)(marks | known[frame->parent]);
	}
	return known[stack];
}

static int keeps(struct pp_filter *filter, const struct opdb_count *count)
{
	const int callers = judge_stack(filter, count->callers);
	const int leaf = judge_address(filter, count->image, count->offset);

	if (callers < 0 || leaf < 0)
		return -ENOMEM;
	if ((callers | leaf) & IGNORED)
		return false;
	return (callers | leaf) & FOCUSED || !filter->selection->options->focus.count;
}

struct survey {
	struct pp_filter *filter;
	struct op_error *err;
};

static int weigh_count(void *arg, const struct opdb_count *count)
{
	const struct survey *survey = arg;
	struct pp_filter *filter = survey->filter;
	struct pp_share *share = &filter->shares[filter->selection->event_of[count->event]];
	const int kept = keeps(filter, count);

	if (kept < 0)
		return op_nomem(survey->err);
	filter->saw_callers |= count->callers != 0;
	pp_amount_add(&share->offered, count->samples, count->weight);
	if (kept)
		pp_amount_add(&share->kept, count->samples, count->weight);
	return 0;
}

/* Fails with what to try in place of a pattern that matched nothing. */
static int explain_miss(const struct pp_filter *filter, const struct pp_pattern *pattern,
			struct op_error *err)
{
	const struct pp_options *options = filter->selection->options;
	const char *option = pattern->mark == FOCUSED ? "--focus" : "--ignore";
	struct op_nearest nearest = { .word = pattern->glob };

	op_table_each(struct pp_symbol, symbol, &filter->symbols.table) {
		if (pattern->on_symbols)
			op_nearest_offer(&nearest, symbol->label);
		if (pattern->on_images)
			op_nearest_offer(
				&nearest,
				pp_shown_path(options, pp_symbol_image(&filter->symbols, symbol)));
	}
	if (nearest.best[0])
		return op_fail(err, ENOENT, "%s: '%s' is on no stack; did you mean '%s'?", option,
			       pattern->word, nearest.best);
	return op_fail(err, ENOENT,
		       "%s: '%s' is on no stack; give whole names or globs, such as '*alloc*', "
		       "with commas between them%s",
		       option, pattern->word,
		       options->inlines ? "" : ", and --inlines for an inlined function");
}

static int explain_empty(const struct pp_filter *filter, struct op_error *err)
{
	op_vec_each(pattern, &filter->patterns)
		if (!pattern->matched && pattern->mark == FOCUSED)
			return explain_miss(filter, pattern, err);
	return op_fail(err, ENOENT, "--ignore leaves no samples; narrow its patterns");
}

void pp_filter_tell_misses(const struct pp_filter *filter, const struct op_log *log)
{
	struct op_error miss;

	op_vec_each(pattern, &filter->patterns)
		if (!pattern->matched && explain_miss(filter, pattern, &miss) < 0)
			op_notice(log, "%s", miss.text);
}

static void tell_shares(const struct pp_filter *filter, const struct op_log *log)
{
	const struct pp_selection *selection = filter->selection;
	const struct pp_options *options = selection->options;
	const char *which = options->focus.count ? "--focus" : "--ignore";

	if (options->focus.count && options->ignore.count)
		which = "--focus and --ignore";
	pp_filter_tell_misses(filter, log);
	for (size_t event = 0; event < selection->events.count; event++) {
		const struct pp_share *share = &filter->shares[event];
		const struct pp_event *counted = &selection->events.at[event];

		if (pp_amount_any(share->offered))
			op_notice(log,
				  "%s kept %.4g%% of %s (%" PRIu64 " of %" PRIu64
				  " %s); percentages are of that part",
				  which, pp_percent(share->kept.weight, share->offered.weight),
				  counted->name, pp_shown_count(counted, share->kept),
				  pp_shown_count(counted, share->offered), pp_count_unit(counted));
	}
}

static int prepare(struct pp_filter *filter, struct pp_selection *selection, struct op_error *err)
{
	*filter = (struct pp_filter){ .selection = selection };
	if (opdb_reader_load_stacks(selection->reader, err) < 0 ||
	    pp_symbols_init(&filter->symbols, selection, err) < 0)
		return op_failure(err->code);
	filter->symbols.with_lines = false;
	filter->stack_marks = calloc(selection->reader->frames.count + 1, 1);
	if (!filter->stack_marks || add_patterns(filter, &selection->options->focus, FOCUSED) < 0 ||
	    add_patterns(filter, &selection->options->ignore, IGNORED) < 0)
		return op_nomem(err);
	return 0;
}

int pp_filter_attach(struct pp_filter *filter, struct pp_selection *selection, struct op_error *err)
{
	selection->filter = filter;
	selection->keeps = keeps;
	return prepare(filter, selection, err);
}

int pp_filter_apply(struct pp_filter *filter, struct pp_selection *selection,
		    const struct op_log *log, struct op_error *err)
{
	struct survey survey = { filter, err };
	bool offered = false, kept = false;

	if (prepare(filter, selection, err) < 0)
		return op_failure(err->code);
	filter->shares = calloc(selection->events.count + 1, sizeof(*filter->shares));
	if (!filter->shares)
		return op_nomem(err);
	if (pp_each_count(selection, PP_NONE, weigh_count, &survey, err) < 0)
		return op_failure(err->code);
	for (size_t event = 0; event < selection->events.count; event++) {
		offered |= pp_amount_any(filter->shares[event].offered);
		kept |= pp_amount_any(filter->shares[event].kept);
	}
	if (!offered)
		return pp_nothing_matches(selection, err);
	if (!filter->saw_callers)
		op_notice(log,
			  "these samples were recorded without call stacks, so --focus and "
			  "--ignore see only the sampled function; %s",
			  pp_how_to_record_stacks(selection, PP_NONE));
	filter->left_nothing = !kept;
	if (!kept)
		return explain_empty(filter, err);
	tell_shares(filter, log);
	selection->filter = filter;
	selection->keeps = keeps;
	return 0;
}

void pp_filter_free(struct pp_filter *filter)
{
	free(filter->shares);
	pp_symbols_free(&filter->symbols);
	op_vec_free(&filter->patterns);
	op_vec_free(&filter->symbol_marks);
	free(filter->stack_marks);
	op_vec_free(&filter->pending);
}
