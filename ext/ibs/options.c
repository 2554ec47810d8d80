/*
 *	args    = [section] { "|" [section] }
 *	section = ("fetch" | "op") [":" [EVENT { "," EVENT }] [":" [COUNT] [":" mask]]]
 *	mask    = [word { "+" word }]
 *
 * That is OProfile's grammar, with more that may be left out. As there, sections may repeat, their
 * events add up, the last count and mask win, a number in a mask is hexadecimal, and an empty mask
 * is 0. A word is such a number or the name of a setting.
 */
#include "options.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>

#include <opscope/text.h>

#define LOWEST_LATENCY 128

static const struct unit_rules {
	const char *name, *example, *masks;
	uint64_t lowest_count, default_count;
	unsigned int default_mask, mask_bits, highest_latency;
} rules[IBS_NR_UNITS] = {
	[IBS_FETCH] = { "fetch", "IBS_FETCH_ALL",
			"0, random, norandom, l3miss, latency=CYCLES, user and kernel", 16,
			IBS_FETCH_COUNT, 0, 0, 1920 },
	[IBS_OP] = { "op", "IBS_OP_ALL",
		     "0 to 7, ops (1), cycles, memlog (2), branchlog (4), l3miss, latency=CYCLES, "
		     "user and kernel",
		     144, IBS_OP_COUNT, IBS_MASK_COUNT_OPS,
		     IBS_MASK_COUNT_OPS | IBS_MASK_MEMORY_LOG | IBS_MASK_BRANCH_LOG, 2048 },
};

static bool is(const char *word, const char *name)
{
	return strcasecmp(word, name) == 0;
}

static bool parse_digits(const char *text, int base, const char *suffix, uint64_t *value)
{
	char *end;

	errno = 0;
	*value = strtoull(text, &end, base);
	return isdigit((unsigned char)*text) && !errno && is(end, suffix);
}

/* While a mask is read, kernel and user say which of the two it has named. */
static void reset_mask(struct ibs_unit_options *unit, enum ibs_unit kind)
{
	*unit = (struct ibs_unit_options){ .is_on = unit->is_on,
					   .wants_all = unit->wants_all,
					   .is_rate = unit->is_rate,
					   .count = unit->count,
					   .mask = rules[kind].default_mask,
					   .randomise = kind == IBS_FETCH };
}

static bool take_op_word(struct ibs_unit_options *unit, const char *word)
{
	if (is(word, "ops") || is(word, "cycles")) {
		unit->insists_on_ops = is(word, "ops");
		unit->mask &= ~(unsigned int)IBS_MASK_COUNT_OPS;
		unit->mask |= unit->insists_on_ops ? IBS_MASK_COUNT_OPS : 0;
	} else if (is(word, "memlog")) {
		unit->mask |= IBS_MASK_MEMORY_LOG;
	} else if (is(word, "branchlog")) {
		unit->mask |= IBS_MASK_BRANCH_LOG;
	} else {
		return false;
	}
	return true;
}

static int take_latency(struct ibs_unit_options *unit, enum ibs_unit kind, const char *text,
			struct op_error *err)
{
	uint64_t cycles;

	if (!parse_digits(text, 10, "", &cycles) || cycles < LOWEST_LATENCY ||
	    cycles > rules[kind].highest_latency)
		return op_fail(err, EINVAL, "the %s latency '%.40s' is not from %d to %u cycles",
			       rules[kind].name, text, LOWEST_LATENCY, rules[kind].highest_latency);
	unit->min_latency = (unsigned int)cycles;
	return 0;
}

static int take_word(struct ibs_unit_options *unit, enum ibs_unit kind, const char *word,
		     struct op_error *err)
{
	static const char latency[] = "latency=";
	uint64_t bits;

	if (strncasecmp(word, latency, strlen(latency)) == 0)
		return take_latency(unit, kind, word + strlen(latency), err);
	if (parse_digits(word, 16, "", &bits) && !(bits & ~(uint64_t)rules[kind].mask_bits)) {
		/* A number replaces the default, but not what an earlier word asked for. */
		if (!unit->insists_on_ops)
			unit->mask &= ~(unsigned int)IBS_MASK_COUNT_OPS;
		unit->mask |= (unsigned int)bits;
		unit->insists_on_ops = unit->mask & IBS_MASK_COUNT_OPS;
	} else if (is(word, "l3miss")) {
		unit->l3_miss_only = true;
	} else if (is(word, "user")) {
		unit->user = true;
	} else if (is(word, "kernel")) {
		unit->kernel = true;
	} else if (kind == IBS_FETCH && (is(word, "random") || is(word, "norandom"))) {
		unit->randomise = is(word, "random");
	} else if (kind != IBS_OP || !take_op_word(unit, word)) {
		return op_fail(err, EINVAL,
			       "there is no %s mask '%.40s'; the choices, joined with '+', are %s",
			       rules[kind].name, word, rules[kind].masks);
	}
	return 0;
}

/* Replaces all that a mask can say. With NULL, by the defaults. */
static int take_mask(struct ibs_unit_options *unit, enum ibs_unit kind, char *words,
		     struct op_error *err)
{
	reset_mask(unit, kind);
	while (words)
		if (take_word(unit, kind, op_trim(strsep(&words, "+")), err) < 0)
			return op_failure(err->code);
	if (!unit->kernel && !unit->user)
		unit->kernel = unit->user = true;
	return 0;
}

static int set_count(struct ibs_unit_options *unit, enum ibs_unit kind, uint64_t count,
		     bool is_rate, struct op_error *err)
{
	const uint64_t lowest = is_rate ? 1 : rules[kind].lowest_count;

	if (count < lowest || count > INT64_MAX)
		return op_fail(err, EINVAL,
			       "the %s count %" PRIu64 " is out of range; give from %" PRIu64
			       " to 2^63 - 1, such as %" PRIu64 ", or a rate such as 1000hz",
			       rules[kind].name, count, rules[kind].lowest_count,
			       rules[kind].default_count);
	unit->count = count;
	unit->is_rate = is_rate;
	return 0;
}

static int take_count(struct ibs_unit_options *unit, enum ibs_unit kind, const char *text,
		      struct op_error *err)
{
	uint64_t count;
	const bool is_rate = parse_digits(text, 10, "hz", &count);

	if (!is_rate && !parse_digits(text, 10, "", &count))
		return op_fail(err, EINVAL,
			       "'%.40s' is no count; give a decimal number such as %" PRIu64
			       ", or a rate such as 1000hz",
			       text, rules[kind].default_count);
	return set_count(unit, kind, count, is_rate, err);
}

static int refuse_event(enum ibs_unit kind, const char *name, struct op_error *err)
{
	struct op_nearest nearest = { .word = name };

	for (unsigned int counter = 0; counter < ibs_nr_events; counter++)
		if (ibs_events[counter].unit == kind)
			op_nearest_offer(&nearest, ibs_events[counter].about.name);
	return op_fail(
		err, EINVAL,
		"there is no %s event '%.80s'; %s %s%s 'oprofiled --ext-help=ibs' lists them",
		rules[kind].name, name, *nearest.best ? "did you mean" : "one is",
		*nearest.best ? nearest.best : rules[kind].example, *nearest.best ? "?" : ", and");
}

static int take_events(struct ibs_options *options, enum ibs_unit kind, char *names,
		       struct op_error *err)
{
	while (names) {
		const char *name = op_trim(strsep(&names, ","));
		const int counter = ibs_event_find(name);

		if (counter < 0)
			return refuse_event(kind, name, err);
		if (ibs_events[counter].unit != kind)
			return op_fail(err, EINVAL, "%s belongs in the %s section, not in '%s'",
				       name, rules[ibs_events[counter].unit].name,
				       rules[kind].name);
		options->is_named[counter] = true;
	}
	return 0;
}

/* NULL after the last. */
static char *next_field(char **rest)
{
	return *rest ? op_trim(strsep(rest, ":")) : NULL;
}

static int take_section(struct ibs_options *options, char *rest, struct op_error *err)
{
	const char *name = next_field(&rest);
	char *events = next_field(&rest);
	const char *count = next_field(&rest);
	char *mask = next_field(&rest), zero[] = "0";
	const enum ibs_unit kind = is(name, rules[IBS_OP].name) ? IBS_OP : IBS_FETCH;
	struct ibs_unit_options *unit = &options->units[kind];

	if (!is(name, rules[kind].name))
		return op_fail(err, EINVAL,
			       "there is no section '%.40s'; write fetch:EVENTS:COUNT:MASK or "
			       "op:EVENTS:COUNT:MASK, with '|' between them",
			       name);
	if (rest)
		return op_fail(err, EINVAL,
			       "the %s section has too many fields; write %s:EVENTS:COUNT:MASK, "
			       "with '|' before the next",
			       name, name);
	unit->is_on = true;
	if (!events || !*events)
		unit->wants_all = true;
	else if (take_events(options, kind, events, err) < 0)
		return op_failure(err->code);
	if (count && *count && take_count(unit, kind, count, err) < 0)
		return op_failure(err->code);
	return mask ? take_mask(unit, kind, *mask ? mask : zero, err) : 0;
}

static int take_sections(struct ibs_options *options, const char *args, struct op_error *err)
{
	OP_AUTO_FREE char *copy = strdup(args);

	if (!copy)
		return op_nomem(err);
	for (char *rest = copy; rest;) {
		char *section = op_trim(strsep(&rest, "|"));

		if (*section && take_section(options, section, err) < 0)
			return op_failure(err->code);
	}
	return 0;
}

static bool have_same_mask(const struct ibs_unit_options *a, const struct ibs_unit_options *b)
{
	return a->mask == b->mask && a->kernel == b->kernel && a->user == b->user &&
	       a->randomise == b->randomise && a->l3_miss_only == b->l3_miss_only &&
	       a->min_latency == b->min_latency;
}

/* Changes @unit, which holds what the sections say, to what @request says. */
static int apply_request(struct ibs_unit_options *unit, enum ibs_unit kind,
			 const struct opd_ext_request *request, struct op_error *err)
{
	OP_AUTO_FREE char *mask = strdup(request->mask);

	if (!mask)
		return op_nomem(err);
	if ((*mask && take_mask(unit, kind, mask, err) < 0) ||
	    (request->count && set_count(unit, kind, request->count, request->is_rate, err) < 0))
		return op_failure(err->code);
	unit->is_on = true;
	unit->kernel &= request->kernel;
	unit->user &= request->user;
	if (!unit->kernel && !unit->user)
		return op_fail(err, EINVAL,
			       "its mask and its flags leave out both kernel and user");
	return 0;
}

/* All the events of a unit come from the same samples, so they must ask for the same. */
static int take_requests(struct ibs_options *options, enum ibs_unit kind, struct opd_host *host,
			 struct op_error *err)
{
	const struct ibs_unit_options sections = options->units[kind];
	struct ibs_unit_options *unit = &options->units[kind];
	const struct opd_ext_request *request;
	bool is_first = true;

	for (size_t i = 0; (request = host->request(host, i)); i++) {
		const struct ibs_event *event = &ibs_events[request->counter];
		struct ibs_unit_options asked = sections;

		if (event->unit != kind)
			continue;
		asked.count = unit->count;
		asked.is_rate = unit->is_rate;
		if (apply_request(&asked, kind, request, err) < 0)
			return op_fail_within(err, "event %s", event->about.name);
		if ((unit->count &&
		     (asked.count != unit->count || asked.is_rate != unit->is_rate)) ||
		    (!is_first && !have_same_mask(&asked, unit)))
			return op_fail(err, EINVAL,
				       "%s differs from the %s events before it; they share their "
				       "samples, so give all the same count, mask and flags",
				       event->about.name, rules[kind].name);
		*unit = asked;
		options->is_named[request->counter] = true;
		is_first = false;
	}
	return 0;
}

int ibs_options_parse(struct ibs_options *options, struct opd_host *host, const char *args,
		      struct op_error *err)
{
	*options = (struct ibs_options){ 0 };
	for (enum ibs_unit kind = 0; kind < IBS_NR_UNITS; kind++)
		take_mask(&options->units[kind], kind, NULL, err);
	if (take_sections(options, args, err) < 0 ||
	    take_requests(options, IBS_FETCH, host, err) < 0 ||
	    take_requests(options, IBS_OP, host, err) < 0)
		return op_failure(err->code);

	const bool is_bare = !options->units[IBS_FETCH].is_on && !options->units[IBS_OP].is_on;

	for (enum ibs_unit kind = 0; kind < IBS_NR_UNITS; kind++) {
		struct ibs_unit_options *unit = &options->units[kind];

		unit->is_on |= is_bare;
		unit->wants_all |= is_bare;
		if (!unit->count)
			unit->count = ibs_is_filtered(unit) ? IBS_FILTERED_COUNT
							    : rules[kind].default_count;
		if (!host->is_live(host) && (ibs_is_filtered(unit) || unit->kernel != unit->user))
			return op_fail(err, EINVAL,
				       "l3miss, latency, user and kernel act while sampling, and "
				       "cannot filter a recording; leave them out");
	}
	return 0;
}

void ibs_format_mask(char text[IBS_MASK_SIZE], const struct ibs_unit_options *unit,
		     enum ibs_unit kind)
{
	const char *counted = unit->mask & IBS_MASK_COUNT_OPS ? "+ops" : "+cycles";
	char latency[20] = "", words[IBS_MASK_SIZE + 8];

	if (unit->min_latency)
		snprintf(latency, sizeof(latency), "+latency=%u", unit->min_latency);
	snprintf(words, sizeof(words), "%s%s%s", kind == IBS_OP ? counted : "",
		 unit->l3_miss_only ? "+l3miss" : "", latency);
	op_copy_text(text, IBS_MASK_SIZE, words + (*words == '+'));
}
