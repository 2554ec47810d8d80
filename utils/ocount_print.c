/*
 * ocount's two layouts. The table has a title and the columns [CPU or Thread,] Event, Count and
 * % time counted. The brief one has no header, and its lines are
 *
 *	timestamp,SECONDS			before each interval
 *	[CPU or TID,]EVENT,COUNT,PERCENT	EVENT is in quotes if it has a comma
 *
 * In both, an event that never had a counter has the words "not counted" for its count.
 */
#include "utils/ocount.h"

#include <inttypes.h>

#include <opscope/text.h>

#define COUNT_SIZE sizeof("18,446,744,073,709,551,615")
#define COUNT_WIDTH 19
#define SUBJECT_WIDTH 7

struct layout {
	FILE *out;
	bool brief;
	const char *subject_title; /* NULL if they are added up */
	int event_width;
};

static const char *format_count(char text[COUNT_SIZE], const struct opd_total *total, bool grouped)
{
	uint64_t rest = opd_total_count(total);
	char *at = text + COUNT_SIZE;

	if (!opd_total_is_known(total))
		return "not counted";
	*--at = '\0';
	for (unsigned int digits = 0; rest || !digits; digits++, rest /= 10) {
		if (grouped && digits && digits % 3 == 0)
			*--at = ',';
		*--at = (char)('0' + rest % 10);
	}
	return at;
}

static void put_field(FILE *out, const char *text)
{
	if (!strpbrk(text, ",\"")) {
		fputs(text, out);
		return;
	}
	fputc('"', out);
	for (; *text; text++) {
		if (*text == '"')
			fputc('"', out);
		fputc(*text, out);
	}
	fputc('"', out);
}

static void print_row(const struct layout *layout, const struct opd_counts *counts, size_t subject,
		      size_t event)
{
	const struct opd_total total = opd_counts_total(counts, subject, event);
	const unsigned int share = opd_total_share(&total);
	char label[OP_EVENT_SPEC_SIZE], digits[COUNT_SIZE];
	const char *count = format_count(digits, &total, !layout->brief);

	opd_count_label(label, &counts->events->at[event].spec);
	if (layout->brief) {
		if (layout->subject_title)
			fprintf(layout->out, "%d,", counts->subjects.at[subject]);
		put_field(layout->out, label);
		fprintf(layout->out, ",%s,%u.%02u\n", count, share / 100, share % 100);
		return;
	}
	if (layout->subject_title)
		fprintf(layout->out, "  %-*d", SUBJECT_WIDTH, counts->subjects.at[subject]);
	fprintf(layout->out, "  %-*s  %*s  %11u.%02u\n", layout->event_width, label, COUNT_WIDTH,
		count, share / 100, share % 100);
}

static void print_target(FILE *out, const struct ocount_options *options)
{
	static const char *const nouns[][2] = {
		[OPD_COUNT_PROCESSES] = { "process", "processes" },
		[OPD_COUNT_THREADS] = { "thread", "threads" },
		[OPD_COUNT_CPUS] = { "CPU", "CPUs" },
	};
	const struct opd_pids *ids = &options->target.ids;

	if (options->command) {
		op_put_printable(out, options->command[0]);
	} else if (options->target_option == 's') {
		fputs("the whole system", out);
	} else {
		fputs(nouns[options->target.kind][ids->count > 1], out);
		op_vec_each(id, ids)
			fprintf(out, "%c%d", id == ids->at ? ' ' : ',', *id);
	}
}

static void print_head(const struct layout *layout, const struct ocount_options *options,
		       uint64_t elapsed)
{
	FILE *out = layout->out;
	const time_t now = time(NULL);
	char clock[sizeof("23:59:59")];
	struct tm local;

	if (layout->brief) {
		if (options->interval)
			fprintf(out, "timestamp,%jd\n", (intmax_t)now);
		return;
	}
	fputs("\nEvent counts for ", out);
	print_target(out, options);
	fprintf(out, "%s, over %.3f seconds", options->events.lacks_kernel ? " in user space" : "",
		(double)elapsed / OP_SEC);
	if (options->interval && localtime_r(&now, &local) &&
	    strftime(clock, sizeof(clock), "%T", &local))
		fprintf(out, " to %s", clock);
	fputs(":\n", out);
	if (layout->subject_title)
		fprintf(out, "  %-*s", SUBJECT_WIDTH, layout->subject_title);
	fprintf(out, "  %-*s  %*s  %% time counted\n", layout->event_width, "Event", COUNT_WIDTH,
		"Count");
}

void ocount_print(FILE *out, const struct ocount_options *options, const struct opd_counts *counts,
		  uint64_t elapsed)
{
	struct layout layout = { out, options->brief, .event_width = (int)strlen("Event") };
	char label[OP_EVENT_SPEC_SIZE];

	if (options->separate_cpu || options->separate_thread)
		layout.subject_title = options->separate_cpu ? "CPU" : "Thread";
	op_vec_each(event, counts->events) {
		const int width = (int)strlen(opd_count_label(label, &event->spec));

		layout.event_width = OP_MAX(layout.event_width, width);
	}
	print_head(&layout, options, elapsed);
	for (size_t i = 0; i < (layout.subject_title ? counts->subjects.count : 1); i++)
		for (size_t event = 0; event < counts->events->count; event++)
			print_row(&layout, counts, layout.subject_title ? i : OPD_ALL_SUBJECTS,
				  event);
}
