#include "libpp/losses.h"

#include <inttypes.h>

#include <opscope/text.h>

/* A few samples always land in code that has just been unmapped. Reports show them anyway. */
#define UNMAPPED_PERCENT_WORTH_A_WARNING 1.0
#define OPROFILE_PERCENT_WORTH_A_WARNING 0.01

#define BIGGER_BUFFER "sample less often, or give the kernel a larger buffer with --cpu-buffer-size"
#define PERF_BUFFER \
	"sample less often, or give the kernel a larger buffer with 'perf record -m PAGES'"
#define MISPLACED "some samples may be under the wrong program or image; "

enum effect {
	SAMPLES_LOST,
	SAMPLES_UNPLACED,
	SAMPLES_UNWANTED,
	SAMPLING_PAUSED,
	SAMPLING_SHARED,
	SAMPLING_SLOWED,
	RECORDS_LOST, /* this and the rest are of no one event */
	RECORDS_SKIPPED,
	RECORDING_CUT,
	FILES_UNREAD,
	DETAILS_LOST,
};

static const struct cause {
	const char *name;
	enum effect effect;
	const char *remedy;
	const char *perf_remedy; /* if it differs for what perf recorded */
} causes[] = {
	{ OPDB_LOST_OVERFLOW, SAMPLES_LOST, BIGGER_BUFFER, PERF_BUFFER },
	{ OPDB_LOST_TICKS, SAMPLES_LOST, "the timer cannot keep up, so sample less often", NULL },
	{ OPDB_LOST_MEMORY, SAMPLES_LOST, "give the collector more memory, or separate by less",
	  NULL },
	{ OPDB_LOST_SHORTAGE, DETAILS_LOST, "give it more", NULL },
	{ OPDB_LOST_WRITE, SAMPLES_LOST, "make room on the session's file system", NULL },
	{ OPDB_LOST_DAMAGED, RECORDS_LOST, "their files were damaged, so check the disk", NULL },
	{ OPDB_LOST_UNMAPPED, SAMPLES_UNPLACED,
	  "start recording before the programs do, with the right to read their /proc/PID/maps",
	  "perf recorded no mapping of that code, so start 'perf record' as root and before the "
	  "programs" },
	{ OPDB_LOST_FILTERED, SAMPLES_UNWANTED, "", NULL },
	{ OPDB_LOST_THROTTLED, SAMPLING_PAUSED,
	  "sample less often, or raise kernel.perf_event_max_sample_rate", NULL },
	{ OPDB_LOST_TRACKING, RECORDS_LOST, MISPLACED BIGGER_BUFFER, MISPLACED PERF_BUFFER },
	{ OPDB_LOST_UNKNOWN, RECORDS_SKIPPED, "a newer opscope may be able to import them all",
	  NULL },
	{ OPDB_LOST_CUT, RECORDING_CUT, "import a complete copy if there is one", NULL },
	{ OPDB_LOST_MULTIPLEXED, SAMPLING_SHARED, "for exact ones, record fewer events at once",
	  NULL },
	{ OPDB_LOST_BUDGET, SAMPLING_SLOWED, "for more detail, raise the budget", NULL },
	{ OPDB_LOST_MALFORMED, RECORDS_LOST, "their source wrote what could not be decoded", NULL },
	{ OPDB_LOST_AGENT, RECORDS_LOST,
	  "a program outran the collector; trace less, or see whether the feature has a "
	  "'lossless' option",
	  NULL },
	{ OPDB_LOST_UNFINISHED, RECORDS_LOST,
	  "a crash, a stop or a detach caught the writer midway", NULL },
	{ OPDB_LOST_UNREADABLE, FILES_UNREAD, "read a sound copy if there is one", NULL },
};

static const struct cause of_oprofile = { OPDB_LOST_BY_OPROFILE, SAMPLES_LOST,
					  "its log in samples/ says more", NULL };

static const struct cause *cause_of(const struct pp_selection *selection,
				    const struct pp_loss *loss)
{
	static const struct cause of_a_feature = {
		"", RECORDS_LOST, "a feature dropped them; its page of the manual gives its limits",
		NULL
	};

	for (size_t i = 0; i < OP_COUNT_OF(causes); i++)
		if (strcmp(causes[i].name, pp_text(selection, loss->cause)) == 0)
			return &causes[i];
	return op_starts_with(pp_text(selection, loss->cause), of_oprofile.name) ? &of_oprofile
										 : &of_a_feature;
}

/* What the collector drops under no event is rows of spans and gauges. */
static enum effect effect_of(const struct pp_selection *selection, const struct pp_loss *loss)
{
	const struct cause *cause = cause_of(selection, loss);

	if (cause->effect == SAMPLES_LOST && loss->event == PP_NONE && cause != &of_oprofile &&
	    strcmp(cause->name, OPDB_LOST_OVERFLOW) != 0)
		return RECORDS_LOST;
	return cause->effect;
}

/* Whether everything that the catalog knows is the one selected event. */
static bool has_sole_event(const struct pp_selection *selection)
{
	for (uint32_t id = 0; id < opdb_count_of(selection->catalog, OPDB_EVENTS); id++)
		if (selection->event_of[id] != 0)
			return false;
	return selection->events.count == 1;
}

static int add_loss(struct op_table *losses, const struct pp_selection *selection,
		    const struct opdb_loss *stored)
{
	struct pp_loss key = { .event = PP_NONE, .cause = stored->cause };

	if (stored->event != OPDB_ALL) {
		key.event = selection->event_of[stored->event];
		if (key.event == PP_NONE)
			return 0;
	} else if (effect_of(selection, &key) < RECORDS_LOST && has_sole_event(selection)) {
		key.event = 0;
	}

	struct pp_loss *loss = op_table_get(losses, &key);

	if (!loss)
		return -ENOMEM;
	loss->count += stored->count;
	return 0;
}

int pp_losses_sum(struct op_table *losses, const struct pp_selection *selection,
		  struct op_error *err)
{
	const struct opdb_reader *reader = selection->reader;

	*losses = OP_MAP(struct pp_loss, count);
	op_vec_each(commit, &reader->commits) {
		if (!selection->commits[commit - reader->commits.at])
			continue;
		for (size_t i = 0; i < commit->nr_losses; i++) {
			const struct opdb_loss *stored = &reader->losses.at[commit->first_loss + i];

			if (stored->count && add_loss(losses, selection, stored) < 0)
				return op_nomem(err);
		}
	}
	return 0;
}

uint64_t pp_lost_samples(const struct op_table *losses, const struct pp_selection *selection,
			 uint32_t event)
{
	uint64_t lost = 0;

	op_table_each(struct pp_loss, loss, losses)
		if (loss->event == event && effect_of(selection, loss) == SAMPLES_LOST)
			lost += loss->count;
	return lost;
}

/* Whether one sample may have counted under several events, as those of one feature may. */
static bool events_overlap(const struct opdb_catalog *catalog)
{
	op_table_each(struct opdb_event, a, &catalog->parts[OPDB_EVENTS])
		op_table_each(struct opdb_event, b, &catalog->parts[OPDB_EVENTS])
			if (a->feature && a->feature == b->feature && a->name != b->name)
				return true;
	return false;
}

/* The samples stored of the event with that id in the catalog, or of all for PP_NONE. */
static uint64_t stored_samples(const struct pp_selection *selection, uint32_t id)
{
	uint64_t stored = 0;

	op_vec_each(extent, &selection->reader->extents)
		if (pp_selects(selection, extent, OPDB_BLOCK_COUNTS) &&
		    (id == PP_NONE || id == extent->event))
			stored += extent->items;
	return stored;
}

/*
 * The samples that were taken of an event, or of all events for PP_NONE. If those overlap, their
 * sum would make any loss look small, so this gives the least that there can have been.
 */
static uint64_t taken_samples(const struct op_table *losses, const struct pp_selection *selection,
			      uint32_t event)
{
	const uint64_t lost = pp_lost_samples(losses, selection, event);
	uint64_t most = 0;

	if (event != PP_NONE)
		return lost + selection->events.at[event].recorded;
	if (!events_overlap(selection->catalog))
		return lost + stored_samples(selection, PP_NONE);
	for (uint32_t id = 0; id < opdb_count_of(selection->catalog, OPDB_EVENTS); id++) {
		const uint64_t stored = stored_samples(selection, id);

		most = OP_MAX(most, stored);
	}
	return lost + most;
}

double pp_counted_percent(const struct op_table *losses, const struct pp_selection *selection,
			  uint32_t event)
{
	const uint64_t taken = taken_samples(losses, selection, event);

	op_table_each(struct pp_loss, loss, losses)
		if (loss->event == event && effect_of(selection, loss) == SAMPLING_SHARED)
			return pp_percent(taken, taken + loss->count);
	return 100;
}

static void warn_of_loss(const struct op_table *losses, const struct pp_selection *selection,
			 const struct pp_loss *loss, const struct op_log *log)
{
	const struct cause *cause = cause_of(selection, loss);
	const char *event =
		loss->event == PP_NONE ? "all events" : selection->events.at[loss->event].name;
	const uint64_t taken = taken_samples(losses, selection, loss->event);
	const double percent = pp_percent(loss->count, taken);
	const bool is_bound = loss->event == PP_NONE && events_overlap(selection->catalog);
	const char *least = is_bound ? "at least " : "", *most = is_bound ? "at most " : "";
	const char *plural = loss->count == 1 ? "" : "s";
	const char *remedy = cause->perf_remedy && pp_is_imported(selection, loss->event)
				     ? cause->perf_remedy
				     : cause->remedy;

	switch (effect_of(selection, loss)) {
	case SAMPLES_LOST:
		if (cause == &of_oprofile && !log->topics &&
		    pp_percent(pp_lost_samples(losses, selection, loss->event), taken) <=
			    OPROFILE_PERCENT_WORTH_A_WARNING)
			break;
		op_notice(log,
			  "warning: lost %" PRIu64 " of %s%" PRIu64
			  " samples (%s%.3g%%) of %s: %s; %s",
			  loss->count, least, taken, most, percent, event,
			  pp_text(selection, loss->cause), remedy);
		break;
	case SAMPLES_UNPLACED:
		if (percent >= UNMAPPED_PERCENT_WORTH_A_WARNING || log->topics)
			op_notice(log,
				  "warning: %" PRIu64 " of %s%" PRIu64
				  " samples (%s%.3g%%) of %s had no mapping and show as %s; %s",
				  loss->count, least, taken, most, percent, event, OPDB_UNKNOWN,
				  remedy);
		break;
	case SAMPLES_UNWANTED:
		op_debug(log, OP_TOPIC_MISC, "%" PRIu64 " sample%s of %s filtered out on request",
			 loss->count, plural, event);
		break;
	case SAMPLING_PAUSED:
		op_notice(log,
			  "warning: the kernel throttled %s %" PRIu64 " time%s in %s%" PRIu64
			  " samples, so an unknown share is missing; %s",
			  event, loss->count, plural, least, taken, remedy);
		break;
	case SAMPLING_SHARED:
		op_notice(log,
			  "%s took turns at a counter and was counted %.3g%% of the time, so its "
			  "weights are estimates, scaled up to the whole; %s",
			  event, pp_counted_percent(losses, selection, loss->event), remedy);
		break;
	case SAMPLING_SLOWED:
		op_notice(
			log,
			"--cpu-budget had %s sampled at %.3g%% of its rate on average; each sample "
			"weighs that much more, so go by weights and not by samples; %s",
			event, pp_percent(taken, taken + loss->count), remedy);
		break;
	case RECORDS_SKIPPED:
		op_notice(log,
			  "warning: the import skipped %" PRIu64 " record%s of an unknown type; %s",
			  loss->count, plural, remedy);
		break;
	case RECORDING_CUT:
		op_notice(log,
			  "warning: %" PRIu64
			  " imported recording%s cut off, so the later samples are missing; %s",
			  loss->count, loss->count == 1 ? " was" : "s were", remedy);
		break;
	case FILES_UNREAD:
		op_notice(log, "warning: %" PRIu64 " of OProfile's files could not be read; %s",
			  loss->count, remedy);
		break;
	case DETAILS_LOST:
		op_notice(log,
			  "warning: the collector ran out of memory in %" PRIu64
			  " sync%s, so names, stacks and features' data may have gaps; %s",
			  loss->count, plural, remedy);
		break;
	case RECORDS_LOST:
		op_notice(log, "warning: lost %" PRIu64 " record%s: %s; %s", loss->count, plural,
			  pp_text(selection, loss->cause), remedy);
		break;
	}
}

void pp_tell_notices(const struct opdb_catalog *catalog, const struct op_log *log)
{
	op_table_each(struct opdb_fact, fact, &catalog->parts[OPDB_FACTS])
		if (strcmp(opdb_text(catalog, fact->key), OPDB_NOTICE) == 0)
			op_notice(log, "%s", opdb_text(catalog, fact->value));
}

void pp_losses_warn(const struct op_table *losses, const struct pp_selection *selection,
		    const struct op_log *log)
{
	pp_tell_notices(selection->catalog, log);
	op_table_each(struct pp_loss, loss, losses)
		warn_of_loss(losses, selection, loss, log);
	op_vec_each(damage, &selection->reader->damage) {
		if (damage->samples)
			op_notice(log,
				  "warning: %s %s; reporting the rest, without %" PRIu64 " samples",
				  damage->path, damage->problem, damage->samples);
		else
			op_notice(log, "warning: %s %s; reporting the rest", damage->path,
				  damage->problem);
	}
}
