/*
 * An opscope plug-in: page faults, split by the kind of mapping that was touched.
 *
 *	cc -shared -fPIC $(pkg-config --cflags opscope) faults.c -o faults.so
 *	operf --ext-path=. -x faults COMMAND
 *	opreport --ext-path=. --view=fault-kinds
 */
#include <inttypes.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <string.h>

#include <opscope/ext.h>

/* These are also the counter numbers. */
enum kind {
	HEAP,
	STACK,
	ANON,
	MAPPED,
	OTHER,
	NR_KINDS
};

#define EVENT(its_name, text)                                                    \
	{                                                                        \
		.size = sizeof(events[0]), .name = (its_name), .unit = "faults", \
		.description = (text)                                            \
	}

static const struct opd_ext_event events[NR_KINDS] = {
	[HEAP] = EVENT("heap-faults", "Page faults in the brk heap"),
	[STACK] = EVENT("stack-faults", "Page faults in the main stack"),
	[ANON] = EVENT("anon-faults", "Page faults in anonymous memory"),
	[MAPPED] = EVENT("file-faults", "Page faults in mapped files"),
	[OTHER] = EVENT("other-faults", "Page faults anywhere else"),
};

struct faults {
	struct opd_host *host;
	int gauge;
	uint64_t totals[NR_KINDS];
};

/* ---- Starting ---- */

static void faults_help(FILE *out)
{
	fputs("Usage: -x faults[:period=N]\n"
	      "Counts page faults in user code, by the kind of mapping touched.\n"
	      "  period=N  take one sample for every N faults (default 1)\n"
	      "To record only some kinds, name them: -e heap-faults:N\n",
	      out);
}

static int parse_period(const char *args, uint64_t *period, struct op_error *err)
{
	static const char key[] = "period=";
	char *end = NULL;
	long long value = 0;

	if (!*args)
		return 0;
	if (strncmp(args, key, strlen(key)) == 0)
		value = strtoll(args + strlen(key), &end, 10);
	if (value < 1 || value > INT32_MAX || *end)
		return op_fail(err, EINVAL, "cannot use '%s'; write period=N, with N from 1 to %d",
			       args, INT32_MAX);
	*period = (uint64_t)value;
	return 0;
}

/* Declares the events that --event named, or else all. They share their samples, so one period. */
static int declare_events(struct opd_host *host, uint64_t *period, struct op_error *err)
{
	const struct opd_ext_request *request;
	unsigned int named = 0;
	int rc = 0;

	for (size_t i = 0; (request = host->request(host, i)); i++) {
		if (request->is_rate || (request->count && *period && request->count != *period))
			return op_fail(err, EINVAL, "give all fault events one count, and no rate");
		if (request->count)
			*period = request->count;
		named |= 1U << request->counter;
	}
	if (!*period)
		*period = 1;
	for (unsigned int kind = 0; kind < NR_KINDS && rc == 0; kind++)
		if (!named || (named & 1U << kind))
			rc = host->declare_event(host, kind, *period, err);
	return rc;
}

static int add_source(struct opd_host *host, const char *name, uint64_t config, uint64_t period,
		      struct op_error *err)
{
	const struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = config,
		.sample_period = period,
		.sample_type = PERF_SAMPLE_ADDR,
		.exclude_kernel = 1,
	};
	const struct opd_source source = { sizeof(source), name, &attr,
					   .flags = OPD_SOURCE_DATA_MAPS };

	return host->add_source(host, &source, err);
}

static int faults_init(void **state, struct opd_host *host, const char *args, struct op_error *err)
{
	static const struct opd_field fields[] = { { "kind", OPD_TEXT, NULL },
						   { "faults", OPD_UINT, NULL } };
	static const struct opd_table table = {
		.size = sizeof(table),
		.kind = OPD_GAUGES,
		.name = "fault-totals",
		.description = "Page faults so far",
		.fields = fields,
		.nr_fields = 2,
		.keys = 1 << 0,
	};
	struct faults *faults = *state = calloc(1, sizeof(*faults));
	uint64_t period = 0;

	if (!faults)
		return op_fail(err, ENOMEM, "out of memory");
	faults->host = host;

	/* Unlike plain page-faults, these two fire afterwards, when a stack has already grown. */
	if (parse_period(args, &period, err) < 0 || declare_events(host, &period, err) < 0 ||
	    add_source(host, "minor faults", PERF_COUNT_SW_PAGE_FAULTS_MIN, period, err) < 0 ||
	    add_source(host, "major faults", PERF_COUNT_SW_PAGE_FAULTS_MAJ, period, err) < 0 ||
	    host->declare_transient(host, sizeof(enum kind), err) < 0)
		return op_failure(err->code);
	faults->gauge = host->declare_table(host, &table, err);
	return faults->gauge < 0 ? faults->gauge : 0;
}

static const struct opd_ext_event *faults_event(void *state, unsigned int counter)
{
	(void)state;
	return counter < NR_KINDS ? &events[counter] : NULL;
}

/* ---- Collecting ---- */

static enum kind classify(struct opd_host *host, uint32_t pid, uint64_t address)
{
	struct opd_mapping mapping = { .size = sizeof(mapping) };

	if (!host->find_mapping(host, pid, address, &mapping))
		return OTHER;
	if (strcmp(mapping.name, "[heap]") == 0)
		return HEAP;
	if (strcmp(mapping.name, "[stack]") == 0)
		return STACK;
	if (!mapping.name[0])
		return ANON;
	return mapping.name[0] == '/' ? MAPPED : OTHER;
}

/* Only here are the mappings sure to be those of the moment of the fault. */
static int faults_decode(void *state, struct transient *trans,
			 const struct perf_event_header *record, struct op_error *err)
{
	struct faults *faults = state;
	enum kind *kind = trans->ext;

	(void)err;
	if (record->type != PERF_RECORD_SAMPLE)
		return OPD_DROP;
	*kind = classify(faults->host, trans->pid, trans->addr);
	return OPD_KEEP;
}

static int faults_sample(void *state, const struct transient *trans, struct op_error *err)
{
	struct faults *faults = state;
	const enum kind *kind = trans->ext;

	(void)err;
	faults->totals[*kind] += trans->period;
	faults->host->count(faults->host, trans, *kind, trans->period);
	return 0;
}

static int faults_tick(void *state, uint64_t now, struct op_error *err)
{
	struct faults *faults = state;

	(void)err;
	for (int kind = 0; kind < NR_KINDS; kind++) {
		union opd_value row[] = { { .text = events[kind].name },
					  { .u = faults->totals[kind] } };

		faults->host->emit_gauge(faults->host, faults->gauge, now, row);
	}
	return 0;
}

static void faults_print_stats(void *state, FILE *out)
{
	const struct faults *faults = state;

	for (int kind = 0; kind < NR_KINDS; kind++)
		fprintf(out, "  %s: %" PRIu64 "\n", events[kind].name, faults->totals[kind]);
}

/* ---- Reporting ---- */

static int add_up(void *arg, const struct opd_report_count *count)
{
	uint64_t *totals = arg;

	for (int kind = 0; kind < NR_KINDS; kind++)
		if (strcmp(count->event, events[kind].name) == 0)
			totals[kind] += count->weight;
	return 0;
}

static int view_kinds(struct opd_report *report, struct op_error *err)
{
	static const struct opd_field columns[] = { { "kind", OPD_TEXT, NULL },
						    { "faults", OPD_UINT, NULL } };
	uint64_t totals[NR_KINDS] = { 0 };
	int rc = report->each_count(report, NULL, add_up, totals, err);

	if (rc == 0)
		rc = report->set_columns(report, columns, 2, err);
	for (int kind = 0; kind < NR_KINDS && rc == 0; kind++) {
		union opd_value row[] = { { .text = events[kind].name }, { .u = totals[kind] } };

		rc = report->add_row(report, row, err);
	}
	return rc;
}

/* ---- The tables ---- */

static const struct opd_ext_sfile_handlers sfile = {
	.size = sizeof(sfile),
	.find_counter_event = faults_event,
};

static const struct opd_ext_trans_handlers trans = {
	.size = sizeof(trans),
	.decode = faults_decode,
	.sample = faults_sample,
	.tick = faults_tick,
};

static const struct opd_ext_view view = {
	.size = sizeof(view),
	.name = "fault-kinds",
	.description = "Page faults of each kind",
	.run = view_kinds,
};

static const struct opd_ext_view *const views[] = { &view, NULL };

static const struct opd_ext_handlers handlers = {
	.size = sizeof(handlers),
	.ext_init = faults_init,
	.ext_deinit = free,
	.ext_help = faults_help,
	.ext_print_stats = faults_print_stats,
	.ext_sfile = &sfile,
	.ext_trans = &trans,
	.ext_views = views,
};

const struct opd_ext_options opd_ext_feature = {
	.size = sizeof(opd_ext_feature),
	.name = "faults",
	.description = "Page faults by the kind of mapping touched",
	.handlers = &handlers,
};
