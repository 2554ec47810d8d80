#include "utils/status.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "libop/memory_stream.h"

#define MAX_FOLDER_DEPTH 4

static uint64_t size_below(int parent, const char *folder, unsigned int depth)
{
	OP_AUTO_DIR DIR *dir = depth < MAX_FOLDER_DEPTH ? op_open_dir(parent, folder) : NULL;
	uint64_t size = 0;
	struct stat st;

	for (const char *name; dir && (name = op_next_name(dir));)
		if (fstatat(dirfd(dir), name, &st, AT_SYMLINK_NOFOLLOW) == 0)
			size += S_ISDIR(st.st_mode) ? size_below(dirfd(dir), name, depth + 1)
						    : (uint64_t)st.st_size;
	return size;
}

void status_measure(struct status *status, struct opd_collector *collector,
		    const struct opdb_session_dir *dir)
{
	struct statvfs disk;

	status->collector = collector;
	opd_collector_totals(collector, &status->totals);
	opd_collector_health(collector, &status->health);
	status->store_failure = opd_collector_store_failure(collector);
	status->session_bytes = opdb_dir_size(dir);
	status->stored_bytes = size_below(dir->samples_fd, ".", 0);
	if (fstatvfs(dir->samples_fd, &disk) == 0)
		status->free_bytes = (uint64_t)disk.f_bavail * disk.f_frsize;
}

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
	fputs("vmlinux file: ", out);
	op_put_printable(out, settings->vmlinux ?: "none");
	fprintf(out, "\nImage filter: %s", settings->images.count ? "" : "none");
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

static void print_totals(FILE *out, const struct opd_totals *totals)
{
	fprintf(out, "Kernel samples: %s\n", totals->has_kernel ? "yes" : "no");
	fprintf(out, "Samples: %" PRIu64 "\n", totals->samples);
	fprintf(out, "Lost: %" PRIu64 "\n", totals->lost);
	fprintf(out, "Throttled: %" PRIu64 "\n", totals->throttles);
	fprintf(out, "Without an image: %" PRIu64 "\n", totals->unmapped);
	for (size_t i = 0; i < totals->nr_causes; i++) {
		fputs(i ? ", " : "Missing by cause: ", out);
		op_put_printable(out, totals->causes[i].name);
		fprintf(out, " %" PRIu64 "%s", totals->causes[i].count,
			i + 1 == totals->nr_causes ? "\n" : "");
	}
}

static void print_health(FILE *out, const struct status *status)
{
	const struct opd_health *health = &status->health;
	char text[OP_SIZE_TEXT], more[OP_SIZE_TEXT];

	fprintf(out, "Each second: %.1f samples, %.1f spans, %.1f lost\n", health->sample_rate,
		health->span_rate, health->loss_rate);
	if (health->slowdown > 1)
		fprintf(out, "Sampling: at 1/%u of the rate, for the CPU budget\n",
			health->slowdown);
	fprintf(out, "Own CPU: %.2f%% of one CPU, %.2f s in all\n", 100 * health->cpu_share,
		(double)health->cpu_ns / OP_SEC);
	fprintf(out, "Own memory: %s\n", op_format_size(text, health->resident_bytes));
	fprintf(out, "Session size: %s\n", op_format_size(text, status->session_bytes));
	fprintf(out, "Disk: %s in all sessions, %s free\n",
		op_format_size(text, status->stored_bytes),
		op_format_size(more, status->free_bytes));
	if (status->store_failure) {
		fputs("Not storing: ", out);
		op_put_printable(out, status->store_failure);
		fputs("; samples are kept in memory meanwhile\n", out);
	}
}

static void print_text(FILE *out, const struct status *status)
{
	const struct op_settings *settings = status->settings;
	const struct opd_collector *collector = status->collector;

	if (collector) {
		fprintf(out, "Daemon %s: pid %d\n", status->totals.sampling ? "running" : "paused",
			getpid());
	} else {
		fputs("Daemon not running\n", out);
	}
	fputs("Session-dir: ", out);
	op_put_printable(out, status->dir);
	fputc('\n', out);
	if (collector)
		print_open_events(out, collector);
	else
		print_saved_events(out, &settings->events);
	print_settings(out, settings);
	if (collector) {
		print_totals(out, &status->totals);
		print_health(out, status);
		opd_collector_print_features(collector, out);
		return;
	}
	op_vec_each(feature, &settings->features)
		fprintf(out, "Feature %s: not running\n", *feature);
}

int status_print(FILE *out, const struct status *status, const char *format, struct op_error *err)
{
	if (!*format || strcasecmp(format, "text") == 0)
		print_text(out, status);
	else if (strcasecmp(format, "json") == 0)
		status_print_json(out, status);
	else if (strcasecmp(format, "prometheus") == 0)
		status_print_prometheus(out, status);
	else
		return op_fail(err, EINVAL, "--format: '%s' is none of text, json and prometheus",
			       format);
	return 0;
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
	FILE *out = dir ? op_open_memory(&option, &option_size) : NULL;

	if (out) {
		fputs(" --session-dir=", out);
		put_word(out, dir);
		fclose(out);
	}
	op_notice(log, "%s, %s in %s; next: opreport -l%s", status_format_totals(counts, totals),
		  op_format_size(bytes, size), dir ?: OPDB_LOCAL_DIR, option ?: "");
}
