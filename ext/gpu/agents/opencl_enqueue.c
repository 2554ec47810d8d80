/*
 * The calls that launch work. Each asks for an event, whether or not the program did, and describes
 * its command. It looks at the program's arguments only after the driver has accepted them.
 */
#include <opscope/agent.h>

#include "opencl.h"

#define KERNEL OPTRACE_KIND_KERNEL_DISPATCH
#define COPY OPTRACE_KIND_MEMORY_COPY
#define MIGRATION OPTRACE_KIND_PAGE_MIGRATION

#define TO_DEVICE OPTRACE_COPY_HOST_TO_DEVICE
#define TO_HOST OPTRACE_COPY_DEVICE_TO_HOST
#define ON_DEVICE OPTRACE_COPY_DEVICE_TO_DEVICE

struct launch {
	uint32_t kinds; /* that are wanted */
	uint32_t kind, call, epoch;
	uint64_t correlation, before, after;
	cl_event *event, own_event;
	struct opencl_queue *queue;
};

/* Gives the place that the driver is to put the event in. */
static cl_event *begin(struct launch *launch, cl_event *event, struct opa_caller caller)
{
	launch->epoch = LOAD(opencl_epoch);
	launch->event =
		event || !(launch->kinds & OPTRACE_BIT(launch->kind)) ? event : &launch->own_event;
	launch->correlation = optrace_correlate_frame(launch->kind, OPTRACE_DOMAIN_OPENCL,
						      caller.pc, caller.sp, caller.fp);
	launch->before = op_now();
	return launch->event;
}

/* @command is NULL for lack of memory. */
static void follow(struct launch *launch, struct opencl_command *command)
{
	if (!command) {
		optrace_lose(1);
		if (launch->own_event)
			opencl_next.clReleaseEvent(launch->own_event);
		return;
	}
	command->event = *launch->event;
	if (!launch->own_event)
		opencl_next.clRetainEvent(command->event);
	command->before = launch->before;
	command->after = launch->after;
	command->epoch = launch->epoch;
	command->device = launch->queue->device;
	command->record.domain = OPTRACE_DOMAIN_OPENCL;
	command->record.thread = optrace_thread();
	command->record.correlation = launch->correlation;
	opencl_follow(launch->queue, command);
}

/* Says whether there is a command to describe. */
static bool end(struct launch *launch, cl_command_queue queue, cl_int status)
{
	launch->after = op_now();
	if (launch->kinds & OPTRACE_BIT(OPTRACE_KIND_RUNTIME_API))
		opencl_write_call(launch->call, launch->correlation, launch->before, launch->after,
				  status);
	if (status != CL_SUCCESS)
		return false;
	if (!(launch->kinds & OPTRACE_BIT(launch->kind)) || !*launch->event) {
		opencl_harvest(); /* the call may have waited for others */
		return false;
	}
	launch->queue = opencl_queue_of(queue);
	if (!launch->queue)
		follow(launch, NULL);
	return launch->queue;
}

static size_t kernel_size(cl_kernel kernel, const struct opencl_queue *queue, cl_uint what)
{
	cl_ulong size = 0;

	opencl_next.clGetKernelWorkGroupInfo(kernel, queue->device->handle, what, sizeof(size),
					     &size, NULL);
	return size;
}

/* Without @group the driver chooses one, and does not tell. */
static struct opencl_command *dispatch(const struct launch *launch, cl_kernel kernel,
				       cl_uint dimensions, const size_t *grid, const size_t *group)
{
	struct opencl_command *command =
		opencl_with_name(kernel, offsetof(struct opencl_command, name));
	const struct opencl_queue *queue = launch->queue;

	if (!command)
		return NULL;
	opencl_announce(kernel);
	command->dispatch = (struct optrace_dispatch){
		OPTRACE_RECORD(struct optrace_dispatch, KERNEL),
		.record.operation = OPTRACE_DISPATCH_COMPLETE,
		.record.name = command->name,
		.queue = queue->number,
		.kernel = (uintptr_t)kernel,
		.device = queue->device->number,
		.private_bytes = (uint32_t)kernel_size(kernel, queue, CL_KERNEL_PRIVATE_MEM_SIZE),
		.group_bytes = (uint32_t)kernel_size(kernel, queue, CL_KERNEL_LOCAL_MEM_SIZE),
	};
	for (cl_uint i = 0; i < 3; i++) {
		if (grid)
			command->dispatch.grid[i] = i < dimensions ? grid[i] : 1;
		if (group)
			command->dispatch.group[i] = i < dimensions ? (uint32_t)group[i] : 1;
	}
	return command;
}

static struct opencl_command *copy(const struct launch *launch, uint32_t operation, uint64_t bytes)
{
	const bool on_host = operation == OPTRACE_COPY_HOST_TO_HOST;
	const bool from_host = on_host || operation == TO_DEVICE || operation == OPTRACE_COPY_UNMAP;
	const bool to_host = on_host || operation == TO_HOST || operation == OPTRACE_COPY_MAP;
	struct opencl_command *command = calloc(1, sizeof(*command));

	if (command)
		command->copy = (struct optrace_copy){
			OPTRACE_RECORD(struct optrace_copy, COPY),
			.record.operation = operation,
			.record.name = opencl_call_names[launch->call],
			.queue = launch->queue->number,
			.bytes = bytes,
			.from_device = from_host ? OPTRACE_HOST : launch->queue->device->number,
			.to_device = to_host ? OPTRACE_HOST : launch->queue->device->number,
		};
	return command;
}

static struct opencl_command *map(const struct launch *launch, const void *address, uint64_t bytes)
{
	opencl_note_mapping(address, bytes);
	return copy(launch, OPTRACE_COPY_MAP, bytes);
}

static struct opencl_command *migration(const struct launch *launch, cl_mem_migration_flags flags,
					const void *address, uint64_t bytes)
{
	struct opencl_command *command = calloc(1, sizeof(*command));
	const bool to_host = flags & CL_MIGRATE_MEM_OBJECT_HOST;

	if (command)
		command->migration = (struct optrace_migration){
			OPTRACE_RECORD(struct optrace_migration, MIGRATION),
			.record.operation = OPTRACE_MIGRATION_MOVE,
			.record.name = "explicit",
			.queue = launch->queue->number,
			.address = (uintptr_t)address,
			.bytes = bytes,
			.from_device = OPTRACE_UNKNOWN_DEVICE,
			.to_device = to_host ? OPTRACE_HOST : launch->queue->device->number,
		};
	return command;
}

static uint64_t volume(const size_t *region)
{
	return (uint64_t)region[0] * region[1] * region[2];
}

static uint64_t image_bytes(cl_mem image, const size_t *region)
{
	size_t pixel;

	return QUERY(clGetImageInfo, image, CL_IMAGE_ELEMENT_SIZE, &pixel) ? pixel * volume(region)
									   : 0;
}

static uint64_t object_bytes(cl_uint count, const cl_mem *objects)
{
	uint64_t total = 0;
	size_t size;

	for (cl_uint i = 0; i < count; i++)
		if (QUERY(clGetMemObjectInfo, objects[i], CL_MEM_SIZE, &size))
			total += size;
	return total;
}

/* No size means the whole allocation. */
static uint64_t shared_bytes(cl_uint count, const void **addresses, const size_t *sizes)
{
	uint64_t total = 0;

	for (cl_uint i = 0; i < count; i++)
		total += sizes && sizes[i] ? sizes[i] : opencl_shared_bytes(addresses[i]);
	return total;
}

/* Shared virtual memory counts as the device's. */
static uint32_t direction(const void *to, const void *from)
{
	if (opencl_shared_bytes(from))
		return opencl_shared_bytes(to) ? ON_DEVICE : TO_HOST;
	return opencl_shared_bytes(to) ? TO_DEVICE : OPTRACE_COPY_HOST_TO_HOST;
}

/* Every such call begins with `queue`, and has these after its own parameters. */
#define EVENTS cl_uint nr_waits, const cl_event *waits, cl_event *event

/*
 * The body of a call: passes on the @arguments between the queue and the events, and follows the
 * @command, an expression that may use `launch`.
 */
#define ENQUEUE(function, of_kind, command, arguments...)                                          \
	const uint32_t kinds = optrace_wanted();                                                   \
                                                                                                   \
	if (!kinds)                                                                                \
		return opencl_next.function(queue, arguments, nr_waits, waits, event);             \
	struct launch launch = { .kinds = kinds, .kind = (of_kind), .call = NUMBER_OF(function) }; \
                                                                                                   \
	event = begin(&launch, event, OPA_CALLER());                                               \
	const cl_int status = opencl_next.function(queue, arguments, nr_waits, waits, event);      \
                                                                                                   \
	if (end(&launch, queue, status))                                                           \
		follow(&launch, command);                                                          \
	return status

/* Likewise for the two that return an address, and have `status` as their last parameter. */
#define ENQUEUE_MAP(function, bytes, arguments...)                                              \
	const uint32_t kinds = optrace_wanted();                                                \
                                                                                                \
	if (!kinds)                                                                             \
		return opencl_next.function(queue, arguments, nr_waits, waits, event, status);  \
	struct launch launch = { .kinds = kinds, .kind = COPY, .call = NUMBER_OF(function) };   \
	cl_int own_status = CL_SUCCESS;                                                         \
                                                                                                \
	status = status ? status : &own_status;                                                 \
	event = begin(&launch, event, OPA_CALLER());                                            \
	void *address = opencl_next.function(queue, arguments, nr_waits, waits, event, status); \
                                                                                                \
	if (end(&launch, queue, *status))                                                       \
		follow(&launch, map(&launch, address, bytes));                                  \
	return address

static cl_int timed_clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel,
					   cl_uint dimensions, const size_t *offset,
					   const size_t *grid, const size_t *group, EVENTS)
{
	ENQUEUE(clEnqueueNDRangeKernel, KERNEL, dispatch(&launch, kernel, dimensions, grid, group),
		kernel, dimensions, offset, grid, group);
}

static cl_int timed_clEnqueueTask(cl_command_queue queue, cl_kernel kernel, EVENTS)
{
	static const size_t one = 1;

	ENQUEUE(clEnqueueTask, KERNEL, dispatch(&launch, kernel, 1, &one, &one), kernel);
}

static cl_int timed_clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool block,
					size_t offset, size_t size, void *host, EVENTS)
{
	ENQUEUE(clEnqueueReadBuffer, COPY, copy(&launch, TO_HOST, size), buffer, block, offset,
		size, host);
}

static cl_int timed_clEnqueueWriteBuffer(cl_command_queue queue, cl_mem buffer, cl_bool block,
					 size_t offset, size_t size, const void *host, EVENTS)
{
	ENQUEUE(clEnqueueWriteBuffer, COPY, copy(&launch, TO_DEVICE, size), buffer, block, offset,
		size, host);
}

static cl_int timed_clEnqueueCopyBuffer(cl_command_queue queue, cl_mem from, cl_mem to,
					size_t from_offset, size_t to_offset, size_t size, EVENTS)
{
	ENQUEUE(clEnqueueCopyBuffer, COPY, copy(&launch, ON_DEVICE, size), from, to, from_offset,
		to_offset, size);
}

static cl_int timed_clEnqueueFillBuffer(cl_command_queue queue, cl_mem buffer, const void *pattern,
					size_t pattern_size, size_t offset, size_t size, EVENTS)
{
	ENQUEUE(clEnqueueFillBuffer, COPY, copy(&launch, OPTRACE_COPY_FILL, size), buffer, pattern,
		pattern_size, offset, size);
}

static cl_int timed_clEnqueueReadBufferRect(cl_command_queue queue, cl_mem buffer, cl_bool block,
					    const size_t *origin, const size_t *other_origin,
					    const size_t *region, size_t row, size_t slice,
					    size_t other_row, size_t other_slice, void *host,
					    EVENTS)
{
	ENQUEUE(clEnqueueReadBufferRect, COPY, copy(&launch, TO_HOST, volume(region)), buffer,
		block, origin, other_origin, region, row, slice, other_row, other_slice, host);
}

static cl_int timed_clEnqueueWriteBufferRect(cl_command_queue queue, cl_mem buffer, cl_bool block,
					     const size_t *origin, const size_t *other_origin,
					     const size_t *region, size_t row, size_t slice,
					     size_t other_row, size_t other_slice, const void *host,
					     EVENTS)
{
	ENQUEUE(clEnqueueWriteBufferRect, COPY, copy(&launch, TO_DEVICE, volume(region)), buffer,
		block, origin, other_origin, region, row, slice, other_row, other_slice, host);
}

static cl_int timed_clEnqueueCopyBufferRect(cl_command_queue queue, cl_mem from, cl_mem to,
					    const size_t *origin, const size_t *other_origin,
					    const size_t *region, size_t row, size_t slice,
					    size_t other_row, size_t other_slice, EVENTS)
{
	ENQUEUE(clEnqueueCopyBufferRect, COPY, copy(&launch, ON_DEVICE, volume(region)), from, to,
		origin, other_origin, region, row, slice, other_row, other_slice);
}

static cl_int timed_clEnqueueReadImage(cl_command_queue queue, cl_mem image, cl_bool block,
				       const size_t *origin, const size_t *region, size_t row,
				       size_t slice, void *host, EVENTS)
{
	ENQUEUE(clEnqueueReadImage, COPY, copy(&launch, TO_HOST, image_bytes(image, region)), image,
		block, origin, region, row, slice, host);
}

static cl_int timed_clEnqueueWriteImage(cl_command_queue queue, cl_mem image, cl_bool block,
					const size_t *origin, const size_t *region, size_t row,
					size_t slice, const void *host, EVENTS)
{
	ENQUEUE(clEnqueueWriteImage, COPY, copy(&launch, TO_DEVICE, image_bytes(image, region)),
		image, block, origin, region, row, slice, host);
}

static cl_int timed_clEnqueueCopyImage(cl_command_queue queue, cl_mem from, cl_mem to,
				       const size_t *from_origin, const size_t *to_origin,
				       const size_t *region, EVENTS)
{
	ENQUEUE(clEnqueueCopyImage, COPY, copy(&launch, ON_DEVICE, image_bytes(from, region)), from,
		to, from_origin, to_origin, region);
}

static cl_int timed_clEnqueueCopyImageToBuffer(cl_command_queue queue, cl_mem image, cl_mem buffer,
					       const size_t *origin, const size_t *region,
					       size_t offset, EVENTS)
{
	ENQUEUE(clEnqueueCopyImageToBuffer, COPY,
		copy(&launch, ON_DEVICE, image_bytes(image, region)), image, buffer, origin, region,
		offset);
}

static cl_int timed_clEnqueueCopyBufferToImage(cl_command_queue queue, cl_mem buffer, cl_mem image,
					       size_t offset, const size_t *origin,
					       const size_t *region, EVENTS)
{
	ENQUEUE(clEnqueueCopyBufferToImage, COPY,
		copy(&launch, ON_DEVICE, image_bytes(image, region)), buffer, image, offset, origin,
		region);
}

static cl_int timed_clEnqueueFillImage(cl_command_queue queue, cl_mem image, const void *color,
				       const size_t *origin, const size_t *region, EVENTS)
{
	ENQUEUE(clEnqueueFillImage, COPY,
		copy(&launch, OPTRACE_COPY_FILL, image_bytes(image, region)), image, color, origin,
		region);
}

static void *timed_clEnqueueMapBuffer(cl_command_queue queue, cl_mem buffer, cl_bool block,
				      cl_map_flags flags, size_t offset, size_t size, EVENTS,
				      cl_int *status)
{
	ENQUEUE_MAP(clEnqueueMapBuffer, size, buffer, block, flags, offset, size);
}

static void *timed_clEnqueueMapImage(cl_command_queue queue, cl_mem image, cl_bool block,
				     cl_map_flags flags, const size_t *origin, const size_t *region,
				     size_t *row, size_t *slice, EVENTS, cl_int *status)
{
	ENQUEUE_MAP(clEnqueueMapImage, image_bytes(image, region), image, block, flags, origin,
		    region, row, slice);
}

static cl_int timed_clEnqueueUnmapMemObject(cl_command_queue queue, cl_mem object, void *address,
					    EVENTS)
{
	ENQUEUE(clEnqueueUnmapMemObject, COPY,
		copy(&launch, OPTRACE_COPY_UNMAP, opencl_end_mapping(address)), object, address);
}

static cl_int timed_clEnqueueMigrateMemObjects(cl_command_queue queue, cl_uint count,
					       const cl_mem *objects, cl_mem_migration_flags flags,
					       EVENTS)
{
	ENQUEUE(clEnqueueMigrateMemObjects, MIGRATION,
		migration(&launch, flags, NULL, object_bytes(count, objects)), count, objects,
		flags);
}

static cl_int timed_clEnqueueSVMMemcpy(cl_command_queue queue, cl_bool block, void *to,
				       const void *from, size_t size, EVENTS)
{
	ENQUEUE(clEnqueueSVMMemcpy, COPY, copy(&launch, direction(to, from), size), block, to, from,
		size);
}

static cl_int timed_clEnqueueSVMMemFill(cl_command_queue queue, void *address, const void *pattern,
					size_t pattern_size, size_t size, EVENTS)
{
	ENQUEUE(clEnqueueSVMMemFill, COPY, copy(&launch, OPTRACE_COPY_FILL, size), address, pattern,
		pattern_size, size);
}

static cl_int timed_clEnqueueSVMMap(cl_command_queue queue, cl_bool block, cl_map_flags flags,
				    void *address, size_t size, EVENTS)
{
	ENQUEUE(clEnqueueSVMMap, COPY, map(&launch, address, size), block, flags, address, size);
}

static cl_int timed_clEnqueueSVMUnmap(cl_command_queue queue, void *address, EVENTS)
{
	ENQUEUE(clEnqueueSVMUnmap, COPY,
		copy(&launch, OPTRACE_COPY_UNMAP, opencl_end_mapping(address)), address);
}

static cl_int timed_clEnqueueSVMMigrateMem(cl_command_queue queue, cl_uint count,
					   const void **addresses, const size_t *sizes,
					   cl_mem_migration_flags flags, EVENTS)
{
	ENQUEUE(clEnqueueSVMMigrateMem, MIGRATION,
		migration(&launch, flags, addresses[0], shared_bytes(count, addresses, sizes)),
		count, addresses, sizes, flags);
}

void opencl_offer_enqueues(cl_icd_dispatch *table)
{
	OFFER(table, clEnqueueNDRangeKernel, timed_clEnqueueNDRangeKernel);
	OFFER(table, clEnqueueTask, timed_clEnqueueTask);
	OFFER(table, clEnqueueReadBuffer, timed_clEnqueueReadBuffer);
	OFFER(table, clEnqueueWriteBuffer, timed_clEnqueueWriteBuffer);
	OFFER(table, clEnqueueCopyBuffer, timed_clEnqueueCopyBuffer);
	OFFER(table, clEnqueueFillBuffer, timed_clEnqueueFillBuffer);
	OFFER(table, clEnqueueReadBufferRect, timed_clEnqueueReadBufferRect);
	OFFER(table, clEnqueueWriteBufferRect, timed_clEnqueueWriteBufferRect);
	OFFER(table, clEnqueueCopyBufferRect, timed_clEnqueueCopyBufferRect);
	OFFER(table, clEnqueueReadImage, timed_clEnqueueReadImage);
	OFFER(table, clEnqueueWriteImage, timed_clEnqueueWriteImage);
	OFFER(table, clEnqueueCopyImage, timed_clEnqueueCopyImage);
	OFFER(table, clEnqueueCopyImageToBuffer, timed_clEnqueueCopyImageToBuffer);
	OFFER(table, clEnqueueCopyBufferToImage, timed_clEnqueueCopyBufferToImage);
	OFFER(table, clEnqueueFillImage, timed_clEnqueueFillImage);
	OFFER(table, clEnqueueMapBuffer, timed_clEnqueueMapBuffer);
	OFFER(table, clEnqueueMapImage, timed_clEnqueueMapImage);
	OFFER(table, clEnqueueUnmapMemObject, timed_clEnqueueUnmapMemObject);
	OFFER(table, clEnqueueMigrateMemObjects, timed_clEnqueueMigrateMemObjects);
	OFFER(table, clEnqueueSVMMemcpy, timed_clEnqueueSVMMemcpy);
	OFFER(table, clEnqueueSVMMemFill, timed_clEnqueueSVMMemFill);
	OFFER(table, clEnqueueSVMMap, timed_clEnqueueSVMMap);
	OFFER(table, clEnqueueSVMUnmap, timed_clEnqueueSVMUnmap);
	OFFER(table, clEnqueueSVMMigrateMem, timed_clEnqueueSVMMigrateMem);
}
