/* The status for programs. One list of figures gives both the JSON keys and the metrics. */
#include <inttypes.h>

#include <opscope/text.h>

#include "utils/status.h"

struct figure {
	const char *name, *help;
	double value;
	bool is_counter;
};

typedef void put_figure(FILE *out, const struct figure *figure);

static void put_figures(FILE *out, const struct status *status, put_figure *put)
{
	const struct opd_totals *totals = &status->totals;
	const struct opd_health *health = &status->health;
	const struct figure figures[] = {
		{ "samples", "Samples taken.", (double)totals->samples, true },
		{ "spans", "Spans taken.", (double)totals->spans, true },
		{ "lost", "Samples and records lost.", (double)totals->lost, true },
		{ "cpu_seconds", "CPU time of the daemon and its helpers.",
		  (double)health->cpu_ns / OP_SEC, true },
		{ "samples_per_second", "Recent rate of samples.", health->sample_rate, false },
		{ "spans_per_second", "Recent rate of spans.", health->span_rate, false },
		{ "lost_per_second", "Recent rate of losses.", health->loss_rate, false },
		{ "cpu_ratio", "Recent share of one CPU used.", health->cpu_share, false },
		{ "cpu_budget_ratio", "Share of one CPU allowed; 0 for no limit.",
		  status->settings->cpu_budget / 1e6, false },
		{ "slowdown", "How many times less often the budget has events sampled.",
		  health->slowdown, false },
		{ "resident_bytes", "Memory of the daemon and its helpers.",
		  (double)health->resident_bytes, false },
		{ "session_bytes", "Size of the current session.", (double)status->session_bytes,
		  false },
		{ "stored_bytes", "Size of all sessions and the log.", (double)status->stored_bytes,
		  false },
		{ "disk_free_bytes", "Room on their file system.", (double)status->free_bytes,
		  false },
	};

	for (size_t i = 0; i < OP_COUNT_OF(figures); i++)
		put(out, &figures[i]);
}

/* As op_put_printable() writes it, in the quotes that JSON and Prometheus have in common. */
static void put_string(FILE *out, const char *text)
{
	fputc('"', out);
	while (*text) {
		const unsigned char first = (unsigned char)*text;
		const size_t size = first < ' ' ? 0 : op_utf8_length(text);

		if (first == '"' || first == '\\')
			fputc('\\', out);
		if (size)
			fwrite(text, 1, size, out);
		else
			fprintf(out, "\\\\x%02x", first);
		text += size ?: 1;
	}
	fputc('"', out);
}

static void put_member(FILE *out, const struct figure *figure)
{
	fprintf(out, ",\n \"%s\": %.15g", figure->name, figure->value);
}

static void put_events(FILE *out, const struct opd_collector *collector)
{
	const struct op_event_spec *spec;

	fputs(",\n \"events\": [", out);
	for (size_t i = 0; (spec = opd_collector_event(collector, i)); i++) {
		fputs(i ? ", {\"name\": " : "{\"name\": ", out);
		put_string(out, spec->name);
		fprintf(out, ", \"%s\": %" PRIu64 "}", spec->is_rate ? "hz" : "period",
			spec->count);
	}
	fputc(']', out);
}

static void put_running(FILE *out, const struct status *status)
{
	const struct opd_totals *totals = &status->totals;

	fprintf(out, ",\n \"pid\": %d,\n \"kernel_samples\": %s,\n \"store_error\": ", getpid(),
		totals->has_kernel ? "true" : "false");
	if (status->store_failure)
		put_string(out, status->store_failure);
	else
		fputs("null", out);
	put_events(out, status->collector);
	put_figures(out, status, put_member);
	fputs(",\n \"losses\": [", out);
	for (size_t i = 0; i < totals->nr_causes; i++) {
		fputs(i ? ", {\"cause\": " : "{\"cause\": ", out);
		put_string(out, totals->causes[i].name);
		fprintf(out, ", \"count\": %" PRIu64 "}", totals->causes[i].count);
	}
	fputc(']', out);
}

void status_print_json(FILE *out, const struct status *status)
{
	const char *activity = status->totals.sampling ? "running" : "paused";

	fprintf(out, "{\"version\": 1,\n \"state\": \"%s\",\n \"session_dir\": ",
		status->collector ? activity : "stopped");
	put_string(out, status->dir);
	if (status->collector)
		put_running(out, status);
	fputs("}\n", out);
}

static void put_metric(FILE *out, const struct figure *figure)
{
	const char *name = figure->name, *suffix = figure->is_counter ? "_total" : "";

	fprintf(out, "# HELP opscope_%s%s %s\n", name, suffix, figure->help);
	fprintf(out, "# TYPE opscope_%s%s %s\n", name, suffix,
		figure->is_counter ? "counter" : "gauge");
	fprintf(out, "opscope_%s%s %.15g\n", name, suffix, figure->value);
}

static void put_flag(FILE *out, const char *name, const char *help, bool is_set)
{
	put_metric(out, &(struct figure){ name, help, is_set, false });
}

void status_print_prometheus(FILE *out, const struct status *status)
{
	const struct opd_totals *totals = &status->totals;

	put_flag(out, "up", "Whether the daemon is there.", status->collector);
	if (!status->collector)
		return;
	put_flag(out, "sampling", "Whether it is sampling.", totals->sampling);
	put_flag(out, "kernel_samples", "Whether the kernel is sampled.", totals->has_kernel);
	put_flag(out, "store_failing", "Whether samples are waiting in memory for the disk.",
		 status->store_failure);
	put_figures(out, status, put_metric);
	fputs("# HELP opscope_losses_total What is missing from the profile, by cause.\n"
	      "# TYPE opscope_losses_total counter\n",
	      out);
	for (size_t i = 0; i < totals->nr_causes; i++) {
		fputs("opscope_losses_total{cause=", out);
		put_string(out, totals->causes[i].name);
		fprintf(out, "} %" PRIu64 "\n", totals->causes[i].count);
	}
}
