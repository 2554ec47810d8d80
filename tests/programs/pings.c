/* A feature whose agent is in pinger.c. It counts each ping at its stack, under its text. */
#include <stdlib.h>
#include <string.h>

#include <opscope/ext.h>

struct ping {
	uint64_t stack, text;
};

struct pings {
	struct opd_host *host;
	bool is_lossless;
	int table;
	unsigned int started, detached, ended, gaps;
};

static int pings_init(void **state, struct opd_host *host, const char *args, struct op_error *err)
{
	static const struct opd_field fields[] = { { "noise", OPD_UINT, NULL } };
	static const struct opd_table table = { .size = sizeof(table),
						.kind = OPD_GAUGES,
						.name = "pings",
						.fields = fields,
						.nr_fields = 1 };
	struct pings *pings = *state = calloc(1, sizeof(*pings));

	if (!pings)
		return op_nomem(err);
	pings->host = host;
	pings->is_lossless = strcmp(args, "lossless") == 0;
	pings->table = host->declare_table(host, &table, err);
	return pings->table < 0 ? pings->table : host->declare_event(host, 0, 1, err);
}

static void pings_stats(void *state, FILE *out)
{
	const struct pings *pings = state;

	fprintf(out, "started %u, detached %u, ended %u, gaps %u\n", pings->started,
		pings->detached, pings->ended, pings->gaps);
}

static const struct opd_ext_event *pings_event(void *state, unsigned int counter)
{
	static const struct opd_ext_event event = { .size = sizeof(event), .name = "pings" };

	(void)state;
	return counter ? NULL : &event;
}

static int pings_environment(struct opd_environment *environment, const char *args,
			     struct op_error *err)
{
	(void)err;
	if (environment->set(environment, "PINGS", args ? "awake" : "dormant") < 0)
		return -ENOMEM;
	return environment->prepend(environment, "PINGS_LIST", "ours");
}

static int pings_start(void *state, struct opd_agent *agent, struct op_error *err)
{
	struct pings *pings = state;

	(void)err;
	pings->started++;
	agent->is_lossless = pings->is_lossless;
	agent->settings[3] = 42;
	return OPD_KEEP;
}

static int pings_record(void *state, struct opd_agent *agent, unsigned int type, const void *body,
			size_t size, struct op_error *err)
{
	const struct pings *pings = state;
	struct opd_host *host = pings->host;
	const struct ping *ping = body;

	(void)err;
	if (type != 1 || size < sizeof(*ping))
		return OPD_DROP;

	const uint32_t site =
		host->hold_named_site(host, host->agent_site(host, agent, ping->stack, agent->pid),
				      "[pings]", host->agent_text(host, agent, ping->text) ?: "?");

	host->count_site(host, site, 0, 1, 1);
	host->release_site(host, site);
	host->emit_gauge(host, pings->table, 1, &(union opd_value){ .u = size });
	return OPD_KEEP;
}

static void pings_gap(void *state, struct opd_agent *agent)
{
	(void)agent;
	((struct pings *)state)->gaps++;
}

static void pings_stop(void *state, struct opd_agent *agent, bool has_ended)
{
	struct pings *pings = state;

	(void)agent;
	++*(has_ended ? &pings->ended : &pings->detached);
}

static const struct opd_ext_sfile_handlers sfile = { .size = sizeof(sfile),
						     .find_counter_event = pings_event };
static const struct opd_ext_agent_handlers agent = {
	.size = sizeof(agent),
	.environment = pings_environment,
	.start = pings_start,
	.record = pings_record,
	.gap = pings_gap,
	.stop = pings_stop,
};
static const struct opd_ext_handlers handlers = {
	.size = sizeof(handlers),
	.ext_init = pings_init,
	.ext_deinit = free,
	.ext_print_stats = pings_stats,
	.ext_sfile = &sfile,
	.ext_agent = &agent,
};
const struct opd_ext_options opd_ext_feature = { .size = sizeof(opd_ext_feature),
						 .name = "pings",
						 .handlers = &handlers };
