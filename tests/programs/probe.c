/*
 * A plug-in that has every handler and calls every host function, on the anonymous pages of
 * pages.c. It writes a line to $PROBE_TRACE for each call. Its argument names a handler that is to
 * fail. It aborts where the host breaks a promise of <opscope/ext.h>.
 */
#include <assert.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <string.h>

#include <opscope/ext.h>

#include "pages.h"

enum counter {
	EVEN,
	ODD,
	GATHERED,
	NAMED,
	UNDECLARED,
	NR_COUNTERS
};

/* Pages that meet a fate of their own. */
enum {
	LOST_PAGE,
	DROPPED_PAGE,
	MOVED_PAGE
};

struct probe {
	struct opd_host *host;
	FILE *trace;
	char failing[32];
	int source, spans, gauges;
	uint64_t samples, born;
};

/* What is gathered for one binary between syncs. */
struct gathered {
	uint64_t offset, samples;
};

static int called(struct probe *probe, const char *handler, const char *about, struct op_error *err)
{
	fprintf(probe->trace, "%s %s\n", handler, about);
	fflush(probe->trace);
	if (err && strcmp(handler, probe->failing) == 0)
		return op_fail(err, EIO, "%s failed on purpose", handler);
	return 0;
}

/* Binaries can share a path, so an sfile is known by its address. */
static int called_on(struct probe *probe, const char *handler, const struct sfile *sfile,
		     struct op_error *err)
{
	char about[4200];

	snprintf(about, sizeof(about), "%s %p", sfile->image, (const void *)sfile);
	return called(probe, handler, about, err);
}

static int declare(struct probe *probe, struct opd_host *host, struct op_error *err)
{
	static const struct opd_field fields[] = {
		{ "count", OPD_UINT, "pages" },
		{ "change", OPD_INT, NULL },
		{ "label", OPD_TEXT, NULL },
		{ "share", OPD_REAL, NULL },
	};
	const struct opd_table spans = { sizeof(spans), OPD_SPANS, "probe-lives", "Tasks",
					 .nr_fields = 0 };
	const struct opd_table gauges = { sizeof(gauges), OPD_GAUGES, "probe-levels",
					  "Levels",	  fields,     .nr_fields = 4 };
	const struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_PAGE_FAULTS_MIN,
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_ADDR,
		.exclude_kernel = 1,
	};
	const struct opd_source source = { sizeof(source), "probe's faults", &attr,
					   .flags = OPD_SOURCE_DATA_MAPS };

	for (unsigned int counter = 0; counter < UNDECLARED; counter++)
		if (host->declare_event(host, counter, 1, err) < 0)
			return op_failure(err->code);
	probe->source = host->add_source(host, &source, err);
	probe->spans = host->declare_table(host, &spans, err);
	probe->gauges = host->declare_table(host, &gauges, err);
	if (probe->source < 0 || probe->spans < 0 || probe->gauges < 0)
		return op_failure(err->code);
	return host->declare_transient(host, sizeof(int), err);
}

static int probe_init(void **state, struct opd_host *host, const char *args, struct op_error *err)
{
	struct probe *probe = *state = calloc(1, sizeof(*probe));
	const char *trace = getenv("PROBE_TRACE");
	const struct opd_ext_request *request;

	assert(probe && OPD_HAS(host, log));
	*probe = (struct probe){ .host = host, .trace = fopen(trace ?: "/dev/null", "ae") };
	assert(probe->trace);
	snprintf(probe->failing, sizeof(probe->failing), "%s", args);
	for (size_t i = 0; (request = host->request(host, i)); i++)
		fprintf(probe->trace, "request %u %ju %d %s %d %d\n", request->counter,
			(uintmax_t)request->count, request->is_rate, request->mask, request->kernel,
			request->user);
	host->log(host, "the probe has %d events", NR_COUNTERS);
	return called(probe, "init", "", err) ?: declare(probe, host, err);
}

static void probe_deinit(void *state)
{
	struct probe *probe = state;

	called(probe, "deinit", "", NULL);
	fclose(probe->trace);
	free(probe);
}

static void probe_help(FILE *out)
{
	fputs("Usage: -x probe[:HANDLER]\n", out);
}

static void probe_print_stats(void *state, FILE *out)
{
	fprintf(out, "  probed: %ju\n", (uintmax_t)((struct probe *)state)->samples);
}

static int probe_attach(void *state, struct op_error *err)
{
	return called(state, "attach", "", err);
}

static void probe_detach(void *state)
{
	called(state, "detach", "", NULL);
}

static int probe_create(void *state, struct sfile *sfile, struct op_error *err)
{
	int rc = called_on(state, "create", sfile, err);

	assert(!sfile->ext_files);
	if (rc == 0)
		sfile->ext_files = calloc(1, sizeof(struct gathered));
	return rc;
}

static int probe_dup(void *state, struct sfile *to, const struct sfile *from, struct op_error *err)
{
	int rc = called_on(state, "dup", to, err);

	assert(from->ext_files && !to->ext_files);
	if (rc == 0)
		to->ext_files = calloc(1, sizeof(struct gathered));
	return rc;
}

static void probe_close(void *state, struct sfile *sfile)
{
	assert(sfile->ext_files);
	called_on(state, "close", sfile, NULL);
	free(sfile->ext_files);
}

static int probe_sync(void *state, struct sfile *sfile, struct op_error *err)
{
	struct opd_host *host = ((struct probe *)state)->host;
	struct gathered *gathered = sfile->ext_files;

	if (gathered->samples)
		host->count_at(host, sfile, gathered->offset, GATHERED, gathered->samples,
			       gathered->samples * 10);
	gathered->samples = 0;
	return called_on(state, "sync", sfile, err);
}

static int probe_get(void *state, struct sfile *sfile, const struct transient *trans,
		     unsigned int *counter, struct op_error *err)
{
	struct gathered *gathered = sfile->ext_files;
	int page = *(int *)trans->ext;

	if (*counter == EVEN) {
		gathered->offset = trans->offset;
		gathered->samples++;
		*counter = page % 2 ? ODD : EVEN;
	}
	return called_on(state, "get", sfile, err) ?: (page == DROPPED_PAGE ? OPD_DROP : OPD_KEEP);
}

static const struct opd_ext_event *probe_event(void *state, unsigned int counter)
{
	static const struct opd_ext_event events[NR_COUNTERS] = {
		{ .size = sizeof(events[0]),
		  .name = "probe-even",
		  .unit = "bytes",
		  .description = "Even pages" },
		{ .size = sizeof(events[0]),
		  .name = "probe-odd",
		  .unit = "bytes",
		  .description = "Odd pages" },
		{ .size = sizeof(events[0]),
		  .name = "probe-gathered",
		  .unit = "events",
		  .description = "Counted at a sync" },
		{ .size = sizeof(events[0]),
		  .name = "probe-named",
		  .unit = "ns",
		  .description = "Read from a file" },
		{ .size = sizeof(events[0]),
		  .name = "probe-undeclared",
		  .unit = "events",
		  .description = "Never recorded" },
	};

	(void)state;
	return counter < NR_COUNTERS ? &events[counter] : NULL;
}

static int probe_decode(void *state, struct transient *trans,
			const struct perf_event_header *record, struct op_error *err)
{
	struct probe *probe = state;
	struct opd_mapping mapping = { .size = sizeof(mapping) };
	int *page = trans->ext;

	if (record->type != PERF_RECORD_SAMPLE || anon_page(trans->addr) < 0)
		return OPD_DROP;
	assert(*page == 0 && trans->source == probe->source && trans->period == 1);
	assert(!probe->host->find_mapping(probe->host, trans->pid, 0, &mapping));
	assert(probe->host->find_mapping(probe->host, trans->pid, trans->addr, &mapping));
	assert(mapping.start == ANON_START && anon_page(mapping.end - 1) == ANON_PAGES - 1);
	assert(!mapping.name[0] && !mapping.executable);

	*page = anon_page(trans->addr);
	if (*page == MOVED_PAGE)
		trans->pc = 8;
	if (*page == LOST_PAGE)
		probe->host->lose(probe->host, "mislaid by the probe", 1);
	return called(probe, "decode", "", err) ?: (*page == LOST_PAGE ? OPD_DROP : OPD_KEEP);
}

static int probe_sample(void *state, const struct transient *trans, struct op_error *err)
{
	struct probe *probe = state;

	assert(!trans->event && *(int *)trans->ext == anon_page(trans->addr));
	probe->samples++;
	probe->host->count(probe->host, trans, EVEN, 4096);
	probe->host->count(probe->host, trans, UNDECLARED, 1);
	return called(probe, "sample", trans->app, err);
}

/* Keeps what the program's libraries do, and drops what it does itself. */
static int probe_observe(void *state, const struct transient *trans, struct op_error *err)
{
	assert(trans->source == -1);
	return called(state, "observe", trans->event, err)
		       ?: (strcmp(trans->image, trans->app) == 0 ? OPD_DROP : OPD_KEEP);
}

static int probe_task_start(void *state, uint32_t pid, uint32_t tid, uint64_t time,
			    struct op_error *err)
{
	(void)pid, (void)tid;
	((struct probe *)state)->born = time;
	return called(state, "task_start", "", err);
}

static int probe_task_exit(void *state, uint32_t pid, uint32_t tid, uint64_t time,
			   struct op_error *err)
{
	struct probe *probe = state;
	const struct opd_span span = { sizeof(span), probe->born, time, pid, tid, 77 };

	if (probe->born)
		probe->host->emit_span(probe->host, probe->spans, &span, NULL);
	probe->born = 0;
	return called(probe, "task_exit", "", err);
}

static int probe_tick(void *state, uint64_t now, struct op_error *err)
{
	struct probe *probe = state;
	const union opd_value row[] = {
		{ .u = probe->samples }, { .i = -3 }, { .text = "a \"b\", c" }, { .real = 0.25 }
	};

	probe->host->emit_gauge(probe->host, probe->gauges, now, row);
	return called(probe, "tick", "", err);
}

static bool probe_recognise(const char *path, const void *head, size_t head_size)
{
	(void)path;
	return head_size >= 6 && memcmp(head, "PROBE\n", 6) == 0;
}

/* After its first line, a file has lines of "CALLER LEAF SAMPLES". */
static int probe_read(void *state, const char *path, struct op_error *err)
{
	struct opd_host *host = ((struct probe *)state)->host;
	FILE *file = fopen(path, "re");
	char line[128], caller[32], leaf[32];
	const char *const symbols[] = { leaf, caller };
	struct opd_named_count count = { sizeof(count),	     NAMED,
					 .app = "/bin/game", .image = "/lib/engine.so",
					 .symbols = symbols, .depth = 2 };
	int rc = 0;

	assert(file && fgets(line, sizeof(line), file));
	while (rc == 0 && fgets(line, sizeof(line), file)) {
		if (sscanf(line, "%31s %31s %" SCNu64, caller, leaf, &count.samples) != 3) {
			rc = op_fail(err, EINVAL, "a line lacks a field");
		} else {
			count.weight = count.samples * 1000;
			host->count_named(host, &count);
		}
	}
	fclose(file);
	return rc;
}

static int highest(void *arg, const union opd_value *values)
{
	union opd_value *row = arg;

	assert(values[0].real == 0.25);
	if (values[1].u > row[0].u)
		row[0] = values[1];
	return 0;
}

static int add_weight(void *arg, const struct opd_report_count *count)
{
	assert(strcmp(count->event, "probe-odd") == 0 && strcmp(count->symbol, "touch_anon") == 0);
	*(uint64_t *)arg += count->weight;
	return 0;
}

static int view_summary(struct opd_report *report, struct op_error *err)
{
	static const char *const fields[] = { "share", "count", NULL };
	static const struct opd_field columns[] = { { "highest", OPD_UINT, NULL },
						    { "odd", OPD_UINT, "bytes" } };
	union opd_value row[2] = { 0 };

	return report->each_row(report, "probe-levels", fields, highest, row, err)
		       ?: report->each_count(report, "probe-odd", add_weight, &row[1].u, err)
		       ?: report->set_columns(report, columns, 2, err)
		       ?: report->add_row(report, row, err);
}

static const struct opd_ext_sfile_handlers sfile = {
	sizeof(sfile), probe_create, probe_dup, probe_close, probe_sync, probe_get, probe_event,
};
static const struct opd_ext_trans_handlers trans = {
	.size = sizeof(trans),
	.decode = probe_decode,
	.sample = probe_sample,
	.observe = probe_observe,
	.task_start = probe_task_start,
	.task_exit = probe_task_exit,
	.tick = probe_tick,
};
static const struct opd_ext_import_handlers import = { .size = sizeof(import),
						       .recognise = probe_recognise,
						       .read = probe_read };
static const struct opd_ext_view view = { sizeof(view), "probe-summary", "Sums",
					  .run = view_summary };
static const struct opd_ext_view *const views[] = { &view, NULL };
static const struct opd_ext_handlers handlers = {
	.size = sizeof(handlers),
	.ext_init = probe_init,
	.ext_deinit = probe_deinit,
	.ext_help = probe_help,
	.ext_print_stats = probe_print_stats,
	.ext_attach = probe_attach,
	.ext_detach = probe_detach,
	.ext_sfile = &sfile,
	.ext_trans = &trans,
	.ext_import = &import,
	.ext_views = views,
};

const struct opd_ext_options opd_ext_feature = { sizeof(opd_ext_feature), "probe",
						 "Calls everything", &handlers, NULL };
