#include "utils/status.h"

#include <ctype.h>
#include <inttypes.h>

#include <opscope/text.h>

/* With all five fields, as OProfile's scripts expect. */
static void print_event(FILE *out, size_t index, const struct op_event_spec *spec)
{
	fprintf(out, "Event %zu: %s:", index, spec->name);
	if (spec->count)
		fprintf(out, "%" PRIu64 "%s", spec->count, spec->is_rate ? "hz" : "");
	fprintf(out, ":%s:%d:%d\n", *spec->mask ? spec->mask : "0", spec->kernel, spec->user);
}

static void print_open_events(FILE *out, const struct opd_collector *collector)
{
	const struct op_event_spec *spec;

	for (size_t i = 0; (spec = opd_collector_event(collector, i)); i++)
		print_event(out, i, spec);
}

static void print_saved_events(FILE *out, const struct op_strings *events)
{
	struct op_event_spec spec;
	struct op_error err;

	for (size_t i = 0; i < events->count; i++) {
		if (op_event_parse(&spec, events->at[i], &err) == 0)
			print_event(out, i, &spec);
		else
			fprintf(out, "Event %zu: %s\n", i, events->at[i]);
	}
	if (!events->count)
		fputs("Event 0: default\n", out);
}

/* The lines that OProfile always printed, then whatever else is set. */
static void print_settings(FILE *out, const struct op_settings *settings)
{
	fprintf(out, "Separate options: library kernel%s%s\n",
		settings->separate_thread ? " thread" : "", settings->separate_cpu ? " cpu" : "");
	fputs("vmlinux file: none\n", out);
	fprintf(out, "Image filter: %s", settings->images.count ? "" : "none");
	op_settings_put_value(out, settings, OP_SETTING(images));
	fprintf(out, "\nCall-graph depth: %u\n", settings->callgraph);
	for (const struct op_setting *row = op_setting_table; row->key; row++) {
		if (!row->label || op_settings_is_default(settings, row))
			continue;
		fprintf(out, "%s: ", row->label);
		op_settings_put_value(out, settings, row);
		fputc('\n', out);
	}
	if (settings->pid)
		fprintf(out, "Target: process %d%s\n", settings->pid,
			op_settings_pid_exists(settings) ? "" : " (ended)");
	else if (settings->cgroup)
		fprintf(out, "Target: cgroup %s\n", settings->cgroup);
	else
		fputs("Target: whole system\n", out);
}

static void print_totals(FILE *out, const struct opd_totals *totals, uint64_t size)
{
	char text[OP_SIZE_TEXT];

	fprintf(out, "Kernel samples: %s\n", totals->has_kernel ? "yes" : "no");
	fprintf(out, "Samples: %" PRIu64 "\n", totals->samples);
	fprintf(out, "Lost: %" PRIu64 "\n", totals->lost);
	fprintf(out, "Throttled: %" PRIu64 "\n", totals->throttles);
	fprintf(out, "Without an image: %" PRIu64 "\n", totals->unmapped);
	fprintf(out, "Session size: %s\n", op_format_size(text, size));
}

void status_print(FILE *out, const char *dir, const struct op_settings *settings,
		  struct opd_collector *collector, uint64_t size)
{
	struct opd_totals totals;

	if (collector) {
		opd_collector_totals(collector, &totals);
		fprintf(out, "Daemon %s: pid %d\n", totals.sampling ? "running" : "paused",
			getpid());
	} else {
		fputs("Daemon not running\n", out);
	}
	fputs("Session-dir: ", out);
	op_put_printable(out, dir);
	fputc('\n', out);
	if (collector)
		print_open_events(out, collector);
	else
		print_saved_events(out, &settings->events);
	print_settings(out, settings);
	if (collector) {
		print_totals(out, &totals, size);
		opd_collector_print_features(collector, out);
		return;
	}
	op_vec_each(feature, &settings->features)
		fprintf(out, "Feature %s: not running\n", *feature);
}

const char *status_format_totals(char text[STATUS_TOTALS_SIZE], const struct opd_totals *totals)
{
	char samples[32] = "", spans[32] = "";

	/* A trace has spans alone, and "0 samples" would read as a failure. */
	if (totals->samples || !totals->spans)
		snprintf(samples, sizeof(samples), "%" PRIu64 " sample%s, ", totals->samples,
			 totals->samples == 1 ? "" : "s");
	if (totals->spans)
		snprintf(spans, sizeof(spans), "%" PRIu64 " span%s, ", totals->spans,
			 totals->spans == 1 ? "" : "s");

	int size = snprintf(text, STATUS_TOTALS_SIZE, "%s%s%" PRIu64 " lost", samples, spans,
			    totals->lost);

	if (totals->throttles)
		snprintf(text + size, STATUS_TOTALS_SIZE - (size_t)size,
			 ", throttled %" PRIu64 " time%s", totals->throttles,
			 totals->throttles == 1 ? "" : "s");
	return text;
}

/* As a shell reads it back. */
static void put_word(FILE *out, const char *word)
{
	const char *at = word;

	while (isalnum((unsigned char)*at) || (*at && strchr("/._-+,:@", *at)))
		at++;
	if (!*at) {
		fputs(word, out);
		return;
	}
	fputc('\'', out);
	for (at = word; *at; at++) {
		if (*at == '\'')
			fputs("'\\'", out);
		fputc(*at, out);
	}
	fputc('\'', out);
}

void status_summarise(const struct op_log *log, const char *dir, const struct opd_totals *totals,
		      uint64_t size)
{
	char counts[STATUS_TOTALS_SIZE], bytes[OP_SIZE_TEXT];
	OP_AUTO_FREE char *option = NULL;
	size_t option_size;
	FILE *out = dir ? open_memstream(&option, &option_size) : NULL;

	if (out) {
		fputs(" --session-dir=", out);
		put_word(out, dir);
		fclose(out);
	}
	op_notice(log, "%s, %s in %s; next: opreport -l%s", status_format_totals(counts, totals),
		  op_format_size(bytes, size), dir ?: OPDB_LOCAL_DIR, option ?: "");
}
