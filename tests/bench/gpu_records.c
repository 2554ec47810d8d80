/*
 * gpu_records SECONDS RATE: writes RATE records a second through the tracing service, as a training
 * loop would: API calls, kernels on four queues from several stacks, and some copies and ranges.
 * Every time has random low bits, which is what costs room on disk.
 */
#include <inttypes.h>

#include <opscope/base.h>
#include <opscope/trace_source.h>

#define NR_KERNELS 48
#define NR_QUEUES 4
#define STEP 500 /* launches in a range */

static char kernels[NR_KERNELS][256];
static uint64_t nr_records, host_time, queue_times[NR_QUEUES];

static uint64_t below(uint64_t limit)
{
	static uint64_t state = 1;

	state = state * 6364136223846793005U + 1442695040888963407U;
	return (state >> 32) * limit >> 32;
}

static void put(struct optrace_record *record, uint64_t id, uint64_t *clock, uint64_t usual,
		const char *name)
{
	record->thread = optrace_thread();
	record->correlation = id;
	record->start = OP_MAX(*clock, host_time) + 200 + below(3000);
	record->end = *clock = record->start + usual + below(usual / 2);
	record->name = name;
	optrace_write(record);
	nr_records++;
}

static void call(uint64_t id, uint64_t usual, const char *name)
{
	struct optrace_call call = { OPTRACE_RECORD(call, OPTRACE_KIND_RUNTIME_API) };

	put(&call.record, id, &host_time, usual, name);
}

__attribute__((noinline)) static void launch(size_t kernel)
{
	const uint64_t id = optrace_correlate(OPTRACE_KIND_KERNEL_DISPATCH, OPTRACE_DOMAIN_PRIVATE,
					      __builtin_return_address(0));
	struct optrace_dispatch dispatch = { OPTRACE_RECORD(dispatch, OPTRACE_KIND_KERNEL_DISPATCH),
					     .enqueued = host_time,
					     .queue = 1 + kernel % NR_QUEUES,
					     .grid = { 1024 * (1 + kernel), 1 + kernel % 3, 1 },
					     .group = { 64U << kernel % 4, 1, 1 },
					     .group_bytes = 1024 * (uint32_t)(kernel % 5) };

	call(id, 4000, kernel % 3 ? "hipLaunchKernel" : "hipModuleLaunchKernel");
	put(&dispatch.record, id, &queue_times[kernel % NR_QUEUES], 2000 + 600 * kernel,
	    kernels[kernel]);
}

__attribute__((noinline)) static void copy(void)
{
	const uint64_t id = optrace_correlate(OPTRACE_KIND_MEMORY_COPY, OPTRACE_DOMAIN_PRIVATE,
					      __builtin_return_address(0));
	struct optrace_copy copy = { OPTRACE_RECORD(copy, OPTRACE_KIND_MEMORY_COPY),
				     .record.operation = OPTRACE_COPY_HOST_TO_DEVICE,
				     .enqueued = host_time,
				     .queue = 1,
				     .bytes = 4096U << below(8),
				     .from_device = OPTRACE_HOST };

	call(id, 9000, "hipMemcpyAsync");
	put(&copy.record, id, &queue_times[0], 20000, NULL);
}

/* NOLINTNEXTLINE(misc-no-recursion): it gives each kernel one of six stacks */
__attribute__((noinline)) static void layer(size_t kernel, size_t depth)
{
	if (depth)
		layer(kernel, depth - 1);
	else
		launch(kernel);
	__asm__ volatile("");
}

static void step(void)
{
	static const char *const others[] = { "hipGetDevice", "hipSetDevice", "hipGetLastError",
					      "hipEventRecord", "hipStreamWaitEvent" };
	struct optrace_marker range = { OPTRACE_RECORD(range, OPTRACE_KIND_MARKER),
					.record.operation = OPTRACE_MARKER_RANGE };
	uint64_t clock = host_time;

	for (size_t i = 0; i < STEP; i++) {
		const size_t kernel = below(NR_KERNELS);

		call(optrace_new_id(), 300, others[below(OP_COUNT_OF(others))]);
		layer(kernel, kernel % 6);
		if (i % 20 == 0)
			copy();
	}
	put(&range.record, 0, &clock, 5 * OP_MSEC, "step");
}

int main(int argc, char **argv)
{
	const struct optrace_source source = { .size = sizeof(source) };

	if (argc != 3 || optrace_add_source(&source) != OPTRACE_OK || !optrace_wanted())
		return 1;

	const uint64_t rate = strtoull(argv[2], NULL, 10),
		       total = strtoull(argv[1], NULL, 10) * rate;
	const uint64_t start = host_time = op_now();

	for (int i = 0; i < NR_KERNELS; i++)
		snprintf(kernels[i], sizeof(kernels[i]), "kernel_%0*d.kd", 20 + 4 * i, i);
	while (nr_records < total) {
		step();
		if (start + nr_records * OP_SEC / rate > op_now() + OP_MSEC)
			usleep(1000);
	}
	fprintf(stderr, "%" PRIu64 " records, %" PRIu64 " a second\n", nr_records,
		nr_records * OP_SEC / (op_now() - start));
	return 0;
}
