/* Reads the spans that bear on queues, puts them in order, and sweeps through them once. */
#include "view_lanes.h"

#include "trail.h"
#include "view.h"
#include "view_order.h"

enum happening {
	KERNEL,
	COPY,
	EVICTION,
	DETACH
};

/* What many spans have in common. Its id is their tag. */
struct sort {
	uint64_t happening, pid, tid, device, queue;
	const char *name;

	uint32_t nr_lanes, lanes[2]; /* its device's, then its queue's */
};

struct process {
	uint64_t pid;

	uint64_t device; /* on which all its kernels ran; GPU_UNKNOWN if there were several */
	bool has_kernels;
};

/* What each_row is asked for. Tables give the first few, or all. */
enum {
	START,
	END,
	PID,
	TID,
	NAME,
	DEVICE,
	QUEUE,
	DELAY,
	SOURCE
};

struct sweep {
	struct gpu_lanes *lanes;
	struct op_error *err;
	struct op_table sorts, processes;
	struct gpu_order order;
	uint64_t too_short; /* a gap no longer than this is not among the longest */
};

static void sweep_free(struct sweep *sweep)
{
	op_table_free(&sweep->sorts);
	op_table_free(&sweep->processes);
	gpu_order_free(&sweep->order);
}

static struct gpu_lane *lane_of(const struct sweep *sweep, const struct sort *sort, uint32_t index)
{
	return op_table_at(&sweep->lanes->table, sort->lanes[index]);
}

static bool find_lanes(struct sweep *sweep, struct sort *sort)
{
	/* The driver evicts all of a process's queues at once, and may name none. */
	const uint32_t wanted = sort->happening == EVICTION && sort->queue == GPU_UNKNOWN ? 1 : 2;
	struct op_table *table = &sweep->lanes->table;

	while (sort->happening != DETACH && sort->nr_lanes < wanted) {
		const struct gpu_lane key = { .pid = sort->pid,
					      .device = sort->device,
					      .is_queue = sort->nr_lanes,
					      .queue = sort->nr_lanes ? sort->queue : GPU_UNKNOWN };
		const struct gpu_lane *lane = op_table_get(table, &key);

		if (!lane)
			return false;
		sort->lanes[sort->nr_lanes++] = op_table_id(table, lane);
	}
	return true;
}

static int add(struct sweep *sweep, enum happening happening, const union opd_value *row,
	       uint64_t device)
{
	struct sort key = { .happening = happening, .pid = row[PID].u, .device = device };
	const uint64_t delay = happening <= COPY ? row[DELAY].u : GPU_UNKNOWN;
	struct gpu_span span = { .start = row[START].u, .end = OP_MAX(row[START].u, row[END].u) };

	if (happening != DETACH) {
		key.tid = row[TID].u;
		key.queue = row[QUEUE].u;
		key.name = row[NAME].text;
	}

	struct sort *sort = op_table_get(&sweep->sorts, &key);

	if (!sort || !find_lanes(sweep, sort))
		return op_nomem(sweep->err);
	for (uint32_t i = 0; i < sort->nr_lanes; i++) {
		struct gpu_lane *lane = lane_of(sweep, sort, i);

		lane->kernels += happening == KERNEL;
		lane->copies += happening == COPY;
		lane->evictions += happening == EVICTION;
		if (delay == GPU_UNKNOWN)
			continue;
		lane->nr_delays++;
		lane->total_delay = gpu_sum(lane->total_delay, delay);
		lane->max_delay = OP_MAX(lane->max_delay, delay);
	}
	span.tag = op_table_id(&sweep->sorts, sort);
	return gpu_order_add(&sweep->order, span) < 0 ? op_nomem(sweep->err) : 0;
}

static int add_kernel(void *arg, const union opd_value *row)
{
	return add(arg, KERNEL, row, row[DEVICE].u);
}

/* For when the lanes are those of kernels alone. */
static int find_only_devices(struct sweep *sweep)
{
	op_table_each(struct gpu_lane, lane, &sweep->lanes->table) {
		struct process *process = op_table_get(&sweep->processes, &lane->pid);

		if (!process)
			return op_nomem(sweep->err);
		process->device = process->has_kernels && process->device != lane->device
					  ? GPU_UNKNOWN
					  : lane->device;
		process->has_kernels = true;
	}
	return 0;
}

/* rocprof names no device for a copy. One of its own would seem idle during every kernel. */
static uint64_t device_or_only(const struct sweep *sweep, uint64_t pid, uint64_t device)
{
	const struct process *process =
		device == GPU_UNKNOWN ? op_table_find(&sweep->processes, &pid) : NULL;

	return process ? process->device : device;
}

/* Files give the host a device's number too, so the direction has to say which end is the GPU. */
static int add_copy(void *arg, const union opd_value *row)
{
	const bool is_outward =
		strcmp(row[NAME].text, GPU_DEVICE_TO_HOST) == 0 || row[DEVICE].u == GPU_UNKNOWN;

	if (strcmp(row[NAME].text, GPU_HOST_TO_HOST) == 0)
		return 0;
	return add(arg, COPY, row,
		   device_or_only(arg, row[PID].u, row[is_outward ? SOURCE : DEVICE].u));
}

static int add_eviction(void *arg, const union opd_value *row)
{
	return strcmp(row[NAME].text, GPU_EVICTED) == 0 ? add(arg, EVICTION, row, row[DEVICE].u)
							: 0;
}

static int add_detach(void *arg, const union opd_value *row)
{
	return add(arg, DETACH, row, GPU_UNKNOWN);
}

#define READ(table, visit, ...)                                                                    \
	report->each_row(report, table,                                                            \
			 (const char *const[]){ "start", "end", "pid", __VA_ARGS__, NULL }, visit, \
			 sweep, sweep->err)

static int read_spans(struct sweep *sweep, struct opd_report *report)
{
	int rc = READ(GPU_KERNEL_TABLE, add_kernel, "tid", "name", "device", "queue", "delay");

	rc = rc ?: find_only_devices(sweep);
	if (!rc && !sweep->lanes->leaves_out_copies)
		rc = READ(GPU_COPY_TABLE, add_copy, "tid", "operation", "device", "queue", "delay",
			  "source");
	rc = rc ?: READ(GPU_SCHEDULING_TABLE, add_eviction, "tid", "operation", "device", "queue");
	return rc ?: READ(GPU_DETACH_TABLE, add_detach, "tid");
}

static int longest_first(const void *left, const void *right)
{
	const struct gpu_gap *a = left, *b = right;

	return OP_COMPARE(gpu_gap_length(b), gpu_gap_length(a)) ?: OP_COMPARE(a->start, b->start) ?:
	       OP_COMPARE(a->pid, b->pid) ?: OP_COMPARE(a->device, b->device);
}

static void keep_longest(struct gpu_lanes *lanes)
{
	op_vec_sort(&lanes->gaps, longest_first);
	lanes->gaps.count = OP_MIN(lanes->gaps.count, lanes->most_gaps);
}

static int add_gap(struct sweep *sweep, struct gpu_lane *lane, const struct sort *next,
		   uint64_t end)
{
	struct gpu_lanes *lanes = sweep->lanes;
	const uint64_t length = end - lane->busy.until;
	const bool is_record = length > gpu_gap_length(&lane->longest);
	const bool is_listed = !lane->is_queue && lanes->most_gaps && length > sweep->too_short;

	lane->idle = gpu_sum(lane->idle, length);
	lanes->nr_gaps += !lane->is_queue;
	if (!is_record && !is_listed)
		return 0;

	const struct gpu_gap gap = { .start = lane->busy.until,
				     .end = end,
				     .pid = lane->pid,
				     .device = lane->device,
				     .next = next->name,
				     .tid = next->tid };

	if (is_record)
		lane->longest = gap;
	if (is_listed && op_vec_push(&lanes->gaps, gap) < 0)
		return -ENOMEM;
	if (lanes->gaps.count > 2 * lanes->most_gaps) {
		keep_longest(lanes);
		sweep->too_short = gpu_gap_length(&lanes->gaps.at[lanes->gaps.count - 1]);
	}
	return 0;
}

static void unite(struct gpu_union *all, const struct gpu_span *span)
{
	if (span->end <= all->until)
		return;
	all->time = gpu_sum(all->time, span->end - OP_MAX(span->start, all->until));
	all->until = span->end;
}

static int pass_span(void *arg, const struct gpu_span *span)
{
	struct sweep *sweep = arg;
	const struct sort *sort = op_table_at(&sweep->sorts, span->tag);

	/* Nobody knows what the device did until the next attach, so that is no gap. */
	if (sort->happening == DETACH)
		op_table_each(struct gpu_lane, lane, &sweep->lanes->table)
			lane->has_begun &= lane->pid != sort->pid;
	for (uint32_t i = 0; i < sort->nr_lanes; i++) {
		struct gpu_lane *lane = lane_of(sweep, sort, i);

		if (sort->happening == EVICTION) {
			unite(&lane->evicted, span);
			continue;
		}
		if (lane->has_begun && span->start > lane->busy.until &&
		    add_gap(sweep, lane, sort, span->start) < 0)
			return -ENOMEM;
		lane->has_begun = true;
		unite(&lane->busy, span);
	}
	return 0;
}

int gpu_lanes_read(struct gpu_lanes *lanes, struct opd_report *report, struct op_error *err)
{
	OP_AUTO(sweep_free)
	struct sweep sweep = { .lanes = lanes,
			       .err = err,
			       .sorts = OP_MAP(struct sort, nr_lanes),
			       .processes = OP_MAP(struct process, device) };

	lanes->table = OP_MAP(struct gpu_lane, kernels);
	if (read_spans(&sweep, report) < 0)
		return op_failure(err->code);
	if (gpu_order_each(&sweep.order, pass_span, &sweep) < 0)
		return op_nomem(err);
	keep_longest(lanes);
	return 0;
}

void gpu_lanes_free(struct gpu_lanes *lanes)
{
	op_table_free(&lanes->table);
	op_vec_free(&lanes->gaps);
}
