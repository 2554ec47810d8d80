#include "feature.h"

#include <inttypes.h>
#include <linux/perf_event.h>

#include "census.h"
#include "records.h"
#include "view.h"

struct sched {
	struct opd_host *host;
	struct sched_sources sources;
	struct sched_machine machine;
	struct sched_ledger ledger;
	struct sched_reader reader;
	bool is_live, is_declared;
	uint64_t overdue; /* the first ticket issued since the last sync */
	uint64_t synced;
};

static const struct opd_ext_request *find_request(struct opd_host *host, unsigned int counter)
{
	const struct opd_ext_request *request;

	for (size_t i = 0; (request = host->request(host, i)); i++)
		if (request->counter == counter)
			break;
	return request;
}

static int sched_check(struct opd_host *host, const char *args, struct op_error *err)
{
	const struct opd_ext_request *request;
	struct sched_options options;

	for (size_t i = 0; (request = host->request(host, i)); i++) {
		const char *name = sched_events[request->counter].name;

		if (*request->mask || !request->kernel || !request->user)
			return op_fail(
				err, EINVAL,
				"%s takes no mask, and is counted in every mode; write -e %s", name,
				name);
		if (request->count && request->counter != SCHED_WALL_TIME)
			return op_fail(err, EINVAL, "%s is measured, not sampled; write -e %s",
				       name, name);
	}
	return sched_options_parse(&options, args, err);
}

/* The events that --event names, or else all. */
static bool is_wanted(struct opd_host *host, unsigned int counter)
{
	return !host->request(host, 0) || find_request(host, counter);
}

static int declare(struct sched *sched, struct op_error *err)
{
	struct opd_host *host = sched->host;

	sched->is_declared = true;
	for (unsigned int counter = 0; counter < SCHED_NR_COUNTERS; counter++)
		if (is_wanted(host, counter) && host->declare_event(host, counter, 0, err) < 0)
			return op_failure(err->code);
	return sched_ledger_declare(&sched->ledger, err);
}

static int sched_init(void **state, struct opd_host *host, const char *args, struct op_error *err)
{
	static const struct opd_ext_request usual_clock = { .size = sizeof(usual_clock) };
	struct sched_options options;

	if (sched_check(host, args, err) < 0 || sched_options_parse(&options, args, err) < 0)
		return op_failure(err->code);

	struct sched *sched = *state = calloc(1, sizeof(*sched));

	if (!sched)
		return op_nomem(err);
	sched->host = host;
	sched->is_live = host->is_live(host);
	sched->reader = (struct sched_reader){ .host = host,
					       .sources = &sched->sources,
					       .machine = &sched->machine,
					       .ledger = &sched->ledger };
	sched_ledger_init(&sched->ledger, host, options.keeps_swaps);
	sched_machine_init(&sched->machine, &sched->ledger.output);
	sched_reader_reset(&sched->reader);
	if (host->declare_transient(host, sizeof(struct sched_sample), err) < 0)
		return op_failure(err->code);
	if (!sched->is_live)
		return 0;

	const struct opd_ext_request *clock = find_request(host, SCHED_WALL_TIME) ?: &usual_clock;

	return declare(sched, err)
		       ?: sched_sources_open(&sched->sources, host, &options,
					     is_wanted(host, SCHED_WALL_TIME) ? clock : NULL, err);
}

static void sched_deinit(void *state)
{
	struct sched *sched = state;

	sched_reader_reset(&sched->reader);
	sched_machine_free(&sched->machine);
	sched_ledger_free(&sched->ledger);
	sched_sources_clear(&sched->sources);
	free(sched);
}

static int sched_attach(void *state, struct op_error *err)
{
	struct sched *sched = state;

	(void)err;
	if (sched->is_live)
		sched_take_census(&sched->ledger, &sched->machine);
	return 0;
}

static void sync_up_to(struct sched *sched, uint64_t now, uint64_t overdue)
{
	if (sched_sees_switches(&sched->sources))
		sched_ledger_sync(&sched->ledger, &sched->machine, now, overdue,
				  sched_level_name(&sched->sources));
}

/* Nothing is known of the time until the next attach, or the next file. */
static void sched_detach(void *state)
{
	struct sched *sched = state;

	if (sched->ledger.parked.count)
		sync_up_to(sched, sched->synced, UINT64_MAX);
	sched_machine_free(&sched->machine);
	sched_machine_init(&sched->machine, &sched->ledger.output);
	sched_reader_reset(&sched->reader);
	if (!sched->is_live)
		sched_sources_clear(&sched->sources);
}

static int sched_tick(void *state, uint64_t now, struct op_error *err)
{
	struct sched *sched = state;

	(void)err;
	if (sched->is_live)
		sched_check_census(&sched->ledger, &sched->machine, now);
	sync_up_to(sched, now, sched->overdue);
	sched_reader_tidy(&sched->reader);
	sched->overdue = sched->reader.last_ticket + 1;
	sched->synced = now;
	return 0;
}

static int sched_poll(void *state, uint64_t now, struct op_error *err)
{
	struct sched *sched = state;

	(void)err;
	sched_describe_long_waits(&sched->ledger, &sched->machine, now);
	return 0;
}

static int sched_decode(void *state, struct transient *trans,
			const struct perf_event_header *record, struct op_error *err)
{
	struct sched *sched = state;

	(void)err;
	sched->machine.knows_cpus = sched->is_live || trans->attr->sample_type & PERF_SAMPLE_CPU;
	return sched_sees_switches(&sched->sources)
		       ? sched_read_record(&sched->reader, trans, record)
		       : OPD_DROP;
}

static int sched_sample(void *state, const struct transient *trans, struct op_error *err)
{
	(void)err;
	sched_read_stack(&((struct sched *)state)->reader, trans);
	return OPD_KEEP;
}

static void sched_gap(void *state, int source, uint32_t cpu, uint64_t start, uint64_t end)
{
	sched_read_gap(&((struct sched *)state)->reader, source, cpu, start, end);
}

/* Live, births and exits come among our own records. perf makes up some, without a time. */
static int sched_task_start(void *state, uint32_t pid, uint32_t tid, uint64_t time,
			    struct op_error *err)
{
	struct sched *sched = state;

	(void)err;
	if (!sched->is_live && time && sched_sees_switches(&sched->sources))
		sched_born(&sched->machine, pid, tid, time);
	return 0;
}

/* Without switch records, a thread's last switch says that it is the last. */
static int sched_task_exit(void *state, uint32_t pid, uint32_t tid, uint64_t time,
			   struct op_error *err)
{
	struct sched *sched = state;
	const struct sched_thread *thread = sched_find(&sched->machine, tid);

	(void)err;
	if (!sched->is_live && thread && sched->sources.has_records)
		sched_switch_out(&sched->machine,
				 &(struct sched_switch){ time, pid, tid, thread->cpu },
				 SCHED_EXITED);
	return 0;
}

/* A recording that shows no switches gets no tables or events from us. */
static int sched_adopt(void *state, const struct opd_recorded_event *event, struct op_error *err)
{
	struct sched *sched = state;
	const int source = sched_sources_adopt(&sched->sources, sched->host, event, err);

	if (source >= 0 && sched_sees_switches(&sched->sources) && !sched->is_declared &&
	    declare(sched, err) < 0)
		return op_failure(err->code);
	return source;
}

static void sched_print_stats(void *state, FILE *out)
{
	const struct sched *sched = state;

	fprintf(out,
		"  Level: %s\n  Threads: %u\n  Swaps: %" PRIu64 "\n  Dropped after losses: %" PRIu64
		"\n",
		sched_level_name(&sched->sources), sched->machine.threads.count,
		sched->ledger.nr_swaps, sched->ledger.nr_dropped + sched->machine.dropped);
}

static const struct opd_ext_event *sched_event(void *state, unsigned int counter)
{
	(void)state;
	return counter < SCHED_NR_COUNTERS ? &sched_events[counter] : NULL;
}

static const struct opd_ext_sfile_handlers sfile_handlers = {
	.size = sizeof(sfile_handlers),
	.find_counter_event = sched_event,
};

static const struct opd_ext_trans_handlers trans_handlers = {
	.size = sizeof(trans_handlers),
	.decode = sched_decode,
	.sample = sched_sample,
	.task_start = sched_task_start,
	.task_exit = sched_task_exit,
	.tick = sched_tick,
	.gap = sched_gap,
	.poll = sched_poll,
};

static const struct opd_ext_import_handlers import_handlers = {
	.size = sizeof(import_handlers),
	.claims = sched_claims,
	.adopt = sched_adopt,
};

static const struct opd_ext_handlers handlers = {
	.size = sizeof(handlers),
	.ext_init = sched_init,
	.ext_deinit = sched_deinit,
	.ext_help = sched_help,
	.ext_print_stats = sched_print_stats,
	.ext_attach = sched_attach,
	.ext_detach = sched_detach,
	.ext_sfile = &sfile_handlers,
	.ext_trans = &trans_handlers,
	.ext_import = &import_handlers,
	.ext_views = sched_views,
	.ext_check = sched_check,
};

const struct opd_ext_options sched_feature = {
	.size = sizeof(sched_feature),
	.name = "sched",
	.description = "Context swaps, blocked time and run-queue delays",
	.handlers = &handlers,
	.joint = ",",
};
