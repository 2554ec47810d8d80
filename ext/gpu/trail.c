/*
 * However fast the sampling, a thread leaves one row in each slot of time. A slot is a millisecond,
 * and longer in a process with many running threads, which so leaves about 4,000 rows a second.
 */
#include "trail.h"

#include "gpu.h"
#include "tables.h"

#define THREADS_PER_MSEC 4
/* Samples wait to be ordered and unwound, so they may come after the agent has stopped. */
#define LINGERING_TICKS 2

struct process {
	uint32_t pid;

	uint32_t nr_agents;
	uint32_t ticks_left;		      /* once it has no agent */
	uint32_t nr_threads, nr_last_threads; /* sampled since the last tick, and before that */
};

struct thread {
	uint32_t pid, tid;

	uint64_t slot; /* of its last row, from 1 */
};

static const struct opd_field sample_fields[] = { { "site", OPD_SITE, NULL } };

static const struct opd_table sample_table = {
	.size = sizeof(sample_table),
	.kind = OPD_SPANS,
	.name = GPU_TRAIL_TABLE,
	.description = "CPU samples of processes whose GPU work was traced, with their times",
	.fields = sample_fields,
	.nr_fields = OP_COUNT_OF(sample_fields),
	.roles = gpu_hidden_roles,
};

static const struct opd_table detach_table = {
	.size = sizeof(detach_table),
	.kind = OPD_SPANS,
	.name = GPU_DETACH_TABLE,
	.description = "Each time that GPU tracing left a running process",
	.roles = gpu_hidden_roles,
};

int gpu_trail_init(struct gpu_trail *trail, struct opd_host *host, struct op_error *err)
{
	*trail = (struct gpu_trail){ .host = host,
				     .processes = OP_MAP(struct process, nr_agents),
				     .threads = OP_MAP(struct thread, slot) };
	if (!host->is_live(host))
		return 0;
	trail->samples = host->declare_table(host, &sample_table, err);
	if (trail->samples < 0)
		return trail->samples;
	trail->detaches = host->declare_table(host, &detach_table, err);
	return OP_MIN(trail->detaches, 0);
}

void gpu_trail_free(struct gpu_trail *trail)
{
	op_table_free(&trail->processes);
	op_table_free(&trail->threads);
}

static void emit(const struct gpu_trail *trail, int table, uint32_t pid, uint32_t tid,
		 uint64_t time, uint32_t site)
{
	const struct opd_span span = { sizeof(span), time, time, pid, tid, 0 };

	trail->host->emit_span(trail->host, table, &span, &(union opd_value){ .u = site });
}

void gpu_trail_begin(struct gpu_trail *trail, uint32_t pid)
{
	struct process *process = op_table_get(&trail->processes, &pid);

	if (process)
		process->nr_agents++;
}

void gpu_trail_end(struct gpu_trail *trail, uint32_t pid, bool has_ended)
{
	struct process *process = op_table_find(&trail->processes, &pid);

	if (process && process->nr_agents) {
		process->nr_agents--;
		process->ticks_left = LINGERING_TICKS;
	}
	if (!has_ended)
		emit(trail, trail->detaches, pid, 0, op_now(), 0);
}

/* Misses, faults and stalls do not say where time went. */
static bool measures_time(const char *event)
{
	return event && !strcasestr(event, "stall") &&
	       (strcasestr(event, "clock") || strcasestr(event, "cycles") ||
		strcasestr(event, "clk"));
}

static bool is_due(struct gpu_trail *trail, struct process *process, const struct transient *trans)
{
	struct thread *thread = op_table_get(
		&trail->threads, &(struct thread){ .pid = trans->pid, .tid = trans->tid });

	if (!thread)
		return false;
	process->nr_threads += !thread->slot;

	const uint32_t running = OP_MAX(process->nr_threads, process->nr_last_threads);
	const uint64_t length = OP_MSEC * ((running + THREADS_PER_MSEC - 1) / THREADS_PER_MSEC);
	const uint64_t slot = trans->time / length + 1, last = thread->slot;

	thread->slot = slot;
	return slot != last;
}

static int observe(void *state, const struct transient *trans, struct op_error *err)
{
	struct gpu_trail *trail = &((struct gpu *)state)->trail;
	struct process *process = op_table_find(&trail->processes, &trans->pid);
	struct opd_host *host = trail->host;

	(void)err;
	if (!process || !measures_time(trans->event) || !is_due(trail, process, trans))
		return OPD_KEEP;

	const uint32_t site = host->hold_site(host, trans, OPD_SITE_NO_CALLERS);

	if (site) {
		emit(trail, trail->samples, trans->pid, trans->tid, trans->time, site);
		host->release_site(host, site);
	}
	return OPD_KEEP;
}

static int tick(void *state, uint64_t now, struct op_error *err)
{
	struct gpu_trail *trail = &((struct gpu *)state)->trail;

	(void)now;
	(void)err;
	op_table_clear(&trail->threads);
	for (uint32_t id = trail->processes.count; id--;) {
		struct process *process = op_table_at(&trail->processes, id);

		process->nr_last_threads = process->nr_threads;
		process->nr_threads = 0;
		if (!process->nr_agents && !--process->ticks_left)
			op_table_remove(&trail->processes, process);
	}
	return 0;
}

const struct opd_ext_trans_handlers gpu_trail_handlers = {
	.size = sizeof(gpu_trail_handlers),
	.observe = observe,
	.tick = tick,
};
