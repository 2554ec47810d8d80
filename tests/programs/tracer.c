/*
 * A plug-in that lists the hits of the tracepoint $POINT, with the value of its field $FIELD, and
 * the gaps between them. $FILTER and $FLAGS are the source's, and $ADOPT is added to its number.
 */
#include <linux/perf_event.h>
#include <stdlib.h>

#include <opscope/ext.h>

enum {
	HITS,
	GAPS
};

static const struct opd_field hit_fields[] = { { "pid", OPD_UINT, NULL },
					       { "value", OPD_INT, NULL },
					       { "site", OPD_SITE, NULL } };
static const struct opd_field gap_fields[] = { { "start", OPD_UINT, NULL },
					       { "end", OPD_UINT, NULL },
					       { "cpu", OPD_UINT, NULL } };
static const struct opd_table tables[] = {
	{ sizeof(*tables), OPD_GAUGES, "hits", "Hits", hit_fields, .nr_fields = 3 },
	{ sizeof(*tables), OPD_GAUGES, "gaps", "Gaps, at the newest record", gap_fields,
	  .nr_fields = 3 },
};

static struct opd_host *host;
static const struct opd_raw_field *field;
static uint64_t newest;

static const char *setting(const char *name)
{
	return getenv(name) ?: "";
}

static const struct opd_tracepoint *look_up(struct op_error *err)
{
	const struct opd_tracepoint *point = host->find_tracepoint(host, setting("POINT"), err);

	field = opd_find_raw_field(point, setting("FIELD"));
	if (point)
		host->log(host, "prints %s", point->print_format);
	return point;
}

static int add_source(struct op_error *err)
{
	const struct opd_tracepoint *point = look_up(err);
	const struct perf_event_attr attr = { .type = PERF_TYPE_TRACEPOINT,
					      .size = sizeof(attr),
					      .config = point ? point->id : 0,
					      .sample_period = 1,
					      .sample_type = PERF_SAMPLE_RAW };
	const struct opd_source source = { .size = sizeof(source),
					   .attr = &attr,
					   .flags =
						   (unsigned int)strtoul(setting("FLAGS"), NULL, 0),
					   .filter = getenv("FILTER") };

	return point ? host->add_source(host, &source, err) : op_failure(err->code);
}

static int tracer_init(void **state, struct opd_host *given, const char *args, struct op_error *err)
{
	(void)state;
	(void)args;
	host = given;
	if (host->declare_table(host, &tables[HITS], err) < 0 ||
	    host->declare_table(host, &tables[GAPS], err) < 0 ||
	    host->declare_transient(host, sizeof(uint64_t), err) < 0)
		return op_failure(err->code);
	return host->is_live(host) ? add_source(err) : 0;
}

#pragma GCC diagnostic ignored "-Wunused-parameter"

static int decode(void *state, struct transient *trans, const struct perf_event_header *record,
		  struct op_error *err)
{
	newest = trans->time;
	*(uint64_t *)trans->ext = opd_raw_number(trans, field);
	return OPD_KEEP;
}

static int sample(void *state, const struct transient *trans, struct op_error *err)
{
	const union opd_value cells[] = {
		{ .u = trans->pid },
		{ .u = *(const uint64_t *)trans->ext },
		{ .u = host->hold_site(host, trans, OPD_SITE_PAST_SCHEDULER) },
	};

	host->emit_gauge(host, HITS, trans->time, cells);
	return 0;
}

static int task_start(void *state, uint32_t pid, uint32_t tid, uint64_t time, struct op_error *err)
{
	newest = time;
	return 0;
}

static void gap(void *state, int source, uint32_t cpu, uint64_t start, uint64_t end)
{
	const union opd_value cells[] = { { .u = start }, { .u = end }, { .u = cpu } };

	host->emit_gauge(host, GAPS, newest, cells);
}

static bool claims(const struct opd_recorded_event *event)
{
	return strcmp(event->name, setting("POINT")) == 0;
}

static int adopt(void *state, const struct opd_recorded_event *event, struct op_error *err)
{
	return look_up(err) ? (int)strtol(setting("ADOPT"), NULL, 0) : op_failure(err->code);
}

static const struct opd_ext_trans_handlers trans = {
	sizeof(trans), decode, sample, .task_start = task_start, .gap = gap,
};
static const struct opd_ext_import_handlers import = { sizeof(import), .claims = claims,
						       .adopt = adopt };
static const struct opd_ext_handlers handlers = { sizeof(handlers), tracer_init,
						  .ext_trans = &trans, .ext_import = &import };

const struct opd_ext_options opd_ext_feature = {
	sizeof(opd_ext_feature),
	"tracer",
	"The hits of one tracepoint",
	.handlers = &handlers,
};
