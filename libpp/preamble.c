#include "libpp/preamble.h"

#include <inttypes.h>

#include <opscope/text.h>

static const struct {
	const char *tag, *sentence;
} axis_words[] = {
	[PP_AXIS_TGID] = { "tgid", "Processes with a thread group ID of" },
	[PP_AXIS_TID] = { "tid", "Processes with a thread ID of" },
	[PP_AXIS_CPU] = { "cpu", "Samples on CPU" },
};

static uint32_t value_on(const struct pp_class *class, enum pp_axis axis)
{
	const uint32_t values[] = { class->event, class->tgid, class->tid, class->cpu };

	return values[axis];
}

struct pp_axes pp_profile_axes(const struct pp_profile *profile)
{
	bool varies[PP_NR_AXES] = { 0 }, threaded = false;
	struct pp_axes axes = { 0 };

	op_vec_each(class, &profile->classes) {
		for (enum pp_axis axis = 0; axis < PP_NR_AXES; axis++)
			varies[axis] |=
				value_on(class, axis) != value_on(profile->classes.at, axis);
		threaded |= class->tid != class->tgid;
	}
	/* A thread implies its process, and processes with one thread each need not name it. */
	if (varies[PP_AXIS_TGID] && varies[PP_AXIS_TID])
		varies[threaded ? PP_AXIS_TGID : PP_AXIS_TID] = false;
	for (enum pp_axis axis = 0; axis < PP_NR_AXES; axis++)
		if (varies[axis])
			axes.at[axes.count++] = axis;
	if (!axes.count)
		axes.at[axes.count++] = PP_AXIS_EVENT;
	return axes;
}

void pp_class_title(char title[PP_TITLE_SIZE], const struct pp_profile *profile,
		    const struct pp_class *class, enum pp_axis axis)
{
	const struct pp_event *event = &profile->selection->events.at[class->event];
	const char *count = event->counts.text;
	char id[16];

	if (axis != PP_AXIS_EVENT)
		snprintf(title, PP_TITLE_SIZE, "%s:%s", axis_words[axis].tag,
			 opdb_format_id(id, value_on(class, axis)));
	else if (!*count || strchr(count, ',') || !event->recorded)
		snprintf(title, PP_TITLE_SIZE, "%.96s", event->name);
	else
		snprintf(title, PP_TITLE_SIZE, "%.96s:%.24s", event->name, count);
}

static void put_between(FILE *out, const char *before, const char *text, const char *after)
{
	fputs(before, out);
	op_put_printable(out, text);
	fputs(after, out);
}

static void put_cpu(FILE *out, const struct opdb_catalog *catalog)
{
	const char *cpu = opdb_fact(catalog, "cpu") ?: opdb_fact(catalog, "cpuid");
	const char *mhz = opdb_fact(catalog, "mhz");

	put_between(out, "CPU: ", cpu && *cpu ? cpu : "unknown", "");
	if (mhz && *mhz)
		put_between(out, ", speed ", mhz, " MHz (estimated)");
	fputc('\n', out);
}

/* Without bounds there is no line about time, since scripts know OProfile's lines. */
static void put_scope(FILE *out, const struct pp_selection *selection)
{
	char text[PP_WINDOW_TEXT];

	put_cpu(out, selection->catalog);
	if (selection->nr_hosts)
		fprintf(out, "Hosts: %zu\n", selection->nr_hosts);
	if (pp_window_is_bounded(&selection->window) || selection->nr_hosts)
		fprintf(out, "Window: %s\n", pp_window_text(text, &selection->window));
}

/* Whether only kernel and user mode tell @event from another. */
static bool has_twin(const struct pp_selection *selection, const struct pp_event *event)
{
	op_vec_each(other, &selection->events)
		if (other->name == event->name && other->flags != event->flags)
			return true;
	return false;
}

void pp_put_event(FILE *out, const struct pp_selection *selection, const struct pp_event *event)
{
	uint64_t mask;

	put_between(out, "Counted ", event->name, " events");
	put_between(out, " (", *event->description ? event->description : event->name, ")");
	if (pp_same_mask(event->mask, "0"))
		fputs(" with a unit mask of 0x00 (No unit mask)", out);
	else if (op_parse_uint(event->mask, &mask))
		fprintf(out, " with a unit mask of 0x%02" PRIx64, mask);
	else
		put_between(out, " with a unit mask of ", event->mask, "");
	if (event->counts.text[0] && event->recorded)
		fprintf(out, " count %s", event->counts.text);
	if (event->flags == OPDB_EVENT_USER && has_twin(selection, event))
		fputs(" in user mode", out);
	if (event->flags == OPDB_EVENT_KERNEL && has_twin(selection, event))
		fputs(" in kernel mode", out);
	if (!event->recorded && !event->is_net)
		fputs(", read with its group's leader: its counts are weights, not samples", out);
	fputc('\n', out);
}

/* Whether a summary of several events has no room for the name of @class's. */
static bool is_name_cut(const struct pp_profile *profile, const struct pp_class *class)
{
	char title[PP_TITLE_SIZE];

	pp_class_title(title, profile, class, PP_AXIS_EVENT);
	return !profile->options->by_symbol && profile->classes.count > 1 &&
	       strlen(title) > PP_TITLE_WIDTH &&
	       strlen(profile->selection->events.at[class->event].name) >
		       PP_TITLE_WIDTH - strlen("...");
}

static void put_class(FILE *out, const struct pp_profile *profile, const struct pp_axes *axes,
		      const struct pp_class *class)
{
	char text[PP_TITLE_SIZE];

	if (axes->count == 1 && axes->at[0] != PP_AXIS_EVENT) {
		fprintf(out, "%s %s\n", axis_words[axes->at[0]].sentence,
			opdb_format_id(text, value_on(class, axes->at[0])));
		return;
	}
	if (axes->count == 1 &&
	    (pp_may_be_parsed(profile->options) || !is_name_cut(profile, class)))
		return;
	fprintf(out, "Column %td:", class - profile->classes.at + 1);
	for (size_t i = 0; i < axes->count; i++) {
		pp_class_title(text, profile, class, axes->at[i]);
		put_between(out, " ", text, "");
	}
	fputc('\n', out);
}

void pp_put_preamble(FILE *out, const struct pp_profile *profile)
{
	const struct pp_selection *selection = profile->selection;
	const struct pp_axes axes = pp_profile_axes(profile);

	put_scope(out, selection);
	op_vec_each(class, &profile->classes)
		if (class == profile->classes.at || class->event != class[-1].event)
			pp_put_event(out, selection, &selection->events.at[class->event]);
	op_vec_each(class, &profile->classes)
		put_class(out, profile, &axes, class);
}

void pp_put_event_preamble(FILE *out, const struct pp_selection *selection, uint32_t event)
{
	put_scope(out, selection);
	pp_put_event(out, selection, &selection->events.at[event]);
}

void pp_put_counted(FILE *out, const struct pp_selection *selection, uint32_t event)
{
	put_cpu(out, selection->catalog);
	pp_put_event(out, selection, &selection->events.at[event]);
}

void pp_put_view_preamble(FILE *out, const struct pp_view *view)
{
	put_scope(out, view->selection);
	put_between(out, "View ", view->name, *view->description ? ": " : "");
	put_between(out, "", view->description, "\n");
	op_vec_each(note, &view->notes)
		put_between(out, "", *note, "\n");
}
