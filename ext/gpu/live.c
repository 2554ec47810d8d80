/* The collector's end of wire.h. Nothing in a body is trusted. */
#include <inttypes.h>

#include <opscope/base.h>
#include <opscope/trace_records.h>

#include "gpu.h"
#include "tables.h"
#include "wire.h"

/* A longer one is nonsense, and would swamp other programs' shares. */
#define LONGEST_KERNEL (OP_SEC * 86400 * 30)
#define NR_OPERATIONS 8

static const char *const operations[GPU_NR_KINDS][NR_OPERATIONS] = {
	[GPU_COPY] = { [OPTRACE_COPY_HOST_TO_HOST] = GPU_HOST_TO_HOST,
		       [OPTRACE_COPY_HOST_TO_DEVICE] = GPU_HOST_TO_DEVICE,
		       [OPTRACE_COPY_DEVICE_TO_HOST] = GPU_DEVICE_TO_HOST,
		       [OPTRACE_COPY_DEVICE_TO_DEVICE] = GPU_DEVICE_TO_DEVICE,
		       [OPTRACE_COPY_FILL] = "fill",
		       [OPTRACE_COPY_MAP] = "map",
		       [OPTRACE_COPY_UNMAP] = "unmap" },
	[GPU_MIGRATION] = { [OPTRACE_MIGRATION_MOVE] = "migrate",
			    [OPTRACE_MIGRATION_FAULT] = "fault",
			    [OPTRACE_MIGRATION_UNMAP] = "unmap" },
	[GPU_SCRATCH] = { [OPTRACE_SCRATCH_ALLOCATE] = "alloc",
			  [OPTRACE_SCRATCH_FREE] = "free",
			  [OPTRACE_SCRATCH_RECLAIM] = "reclaim" },
	[GPU_SCHEDULING] = { [OPTRACE_SCHEDULING_EVICTED] = GPU_EVICTED,
			     [OPTRACE_SCHEDULING_WAITING] = "waiting" },
	[GPU_CODE] = { [OPTRACE_CODE_LOAD] = GPU_CODE_LOAD,
		       [OPTRACE_CODE_UNLOAD] = GPU_CODE_UNLOAD,
		       [OPTRACE_CODE_KERNEL] = GPU_CODE_SYMBOL },
};

static uint64_t device_of(uint32_t device)
{
	return device >= OPTRACE_UNKNOWN_DEVICE ? GPU_UNKNOWN : device;
}

static void read_kernel(struct gpu_record *record, const struct gpu_wire_kernel *kernel)
{
	record->queued = kernel->queued;
	record->queue = kernel->queue ?: GPU_UNKNOWN;
	record->device = device_of(kernel->device);
	for (size_t i = 0; i < OP_COUNT_OF(record->grid); i++) {
		record->grid[i] = kernel->grid[i];
		record->workgroup[i] = kernel->workgroup[i];
	}
	record->private_bytes = kernel->private_bytes;
	record->group_bytes = kernel->group_bytes;
}

static void read_other(struct gpu_record *record, const struct gpu_wire_other *other)
{
	const uint16_t operation = other->head.operation;

	record->operation =
		(operation < NR_OPERATIONS ? operations[record->kind][operation] : NULL) ?: "other";
	record->queued = other->queued;
	record->queue = other->queue ?: GPU_UNKNOWN;
	record->address = other->address;
	record->bytes = other->bytes ?: GPU_UNKNOWN;
	record->id = other->id;
	record->device = device_of(other->device);
	record->source = device_of(other->source);
}

/* False if it is malformed. */
static bool read_body(struct gpu_record *record, const struct gpu_wire_head *head, size_t size)
{
	const size_t needed = record->kind <= GPU_MARKER   ? sizeof(*head)
			      : record->kind == GPU_KERNEL ? sizeof(struct gpu_wire_kernel)
							   : sizeof(struct gpu_wire_other);

	if (size < needed || head->end >= GPU_UNKNOWN)
		return false;
	record->start = head->start;
	record->end = head->end;
	record->correlation = head->correlation;
	record->tid = head->tid;
	if (record->kind == GPU_KERNEL)
		read_kernel(record, (const void *)head);
	else if (record->kind > GPU_MARKER)
		read_other(record, (const void *)head);
	else if (head->domain == OPTRACE_DOMAIN_NVTX)
		record->operation = "nvtx";
	else if (head->domain == OPTRACE_DOMAIN_ROCTX)
		record->operation = "roctx";
	return record->kind != GPU_KERNEL || head->end - head->start <= LONGEST_KERNEL;
}

static int on_record(void *state, struct opd_agent *agent, unsigned int type, const void *body,
		     size_t size, struct op_error *err)
{
	const struct gpu *gpu = state;
	const struct gpu_wire_launch *launch = body;
	const struct gpu_wire_head *head = body;

	(void)err;
	if (type == GPU_WIRE_LAUNCH && size >= sizeof(*launch)) {
		gpu_store_launch(gpu->store, agent->ext, launch->correlation, launch->stack);
		return OPD_KEEP;
	}
	if (type >= GPU_NR_KINDS || !(gpu->options.kinds >> type & 1))
		return OPD_DROP;

	struct gpu_record record = gpu->live.blank;

	record.kind = type;
	if (!read_body(&record, head, size))
		return OPD_DROP;
	record.name = gpu->host->agent_text(gpu->host, agent, head->name);
	return gpu_store_add(gpu->store, agent->ext, &record) ? OPD_KEEP : OPD_DROP;
}

static int on_start(void *state, struct opd_agent *agent, struct op_error *err)
{
	struct gpu *gpu = state;

	if (!gpu_options_take(&gpu->options, agent->pid)) {
		gpu->live.nr_passed_over++;
		return OPD_DROP;
	}
	agent->ext = gpu_store_begin(gpu->store, agent);
	agent->settings[GPU_SETTING_KINDS] = gpu->options.kinds;
	agent->is_lossless = gpu->options.is_lossless;
	gpu->live.nr_traced++;
	if (!agent->ext)
		return op_nomem(err);
	gpu_trail_begin(&gpu->trail, agent->pid);
	return OPD_KEEP;
}

static void on_stop(void *state, struct opd_agent *agent, bool has_ended)
{
	struct gpu *gpu = state;

	gpu_trail_end(&gpu->trail, agent->pid, has_ended);
	gpu_store_end(gpu->store, agent->ext);
}

const struct opd_ext_agent_handlers gpu_agent_handlers = {
	.size = sizeof(gpu_agent_handlers),
	.environment = gpu_environment,
	.start = on_start,
	.record = on_record,
	.stop = on_stop,
};

int gpu_live_attach(void *state, struct op_error *err)
{
	struct gpu *gpu = state;

	(void)err;
	gpu->live = (struct gpu_live){ .blank = GPU_RECORD(0) };
	return 0;
}

static const char *cause_of_silence(const struct gpu *gpu)
{
	if (gpu->live.nr_passed_over)
		return "other processes have the agent, but none that pid= names; give the one "
		       "that uses the GPU, not its parent";
	return "a program must call OpenCL, CUDA, HIP or NVTX, and have the variables that operf "
	       "sets or 'opcontrol --print-env' prints; sudo and containers drop them";
}

void gpu_live_detach(void *state)
{
	const struct gpu *gpu = state;

	if (gpu->host->is_live(gpu->host) && !gpu->live.nr_traced)
		gpu->host->log(gpu->host, "no program was traced: %s", cause_of_silence(gpu));
}

void gpu_print_stats(void *state, FILE *out)
{
	const struct gpu *gpu = state;
	const struct gpu_totals *totals = gpu_store_totals(gpu->store);

	if (gpu->live.nr_traced)
		fprintf(out, "processes traced: %" PRIu64 "\n", gpu->live.nr_traced);
	else if (gpu->host->is_live(gpu->host))
		fprintf(out, "no program traced: %s\n", cause_of_silence(gpu));
	for (enum gpu_kind kind = 0; kind < GPU_NR_KINDS; kind++)
		if (totals->records[kind])
			fprintf(out, "%s records: %" PRIu64 "\n", gpu_kind_names[kind],
				totals->records[kind]);
	if (totals->without_launch)
		fprintf(out, "kernels whose launch was not seen: %" PRIu64 "\n",
			totals->without_launch);
}
