/*
 * Queues and their devices. A queue times its commands only if it was made with profiling on, so we
 * turn that on for all, even while dormant, and hide it from a program that did not ask.
 *
 * An event can outlive its queue, and must go on refusing its times. So what we know of a queue
 * stays until another is made at the same address.
 */
#include "opencl.h"

#define PROFILING ((cl_command_queue_properties)CL_QUEUE_PROFILING_ENABLE)
#define MAX_DEVICES 64 /* of one platform, that are numbered in its order */

static struct opencl_objects queues;
static struct opencl_device *devices;
static uint64_t nr_queues;
static bool any_hides;

static struct opencl_device *add_device(cl_device_id handle)
{
	struct opencl_device **link = &devices;
	uint32_t number = 0;

	for (; *link; link = &(*link)->next, number++)
		if ((*link)->handle == handle)
			return *link;
	*link = malloc(sizeof(**link));
	if (*link)
		**link = (struct opencl_device){ .handle = handle, .number = number };
	return *link;
}

/* A device's siblings are numbered with it, so that processes which use different ones agree. */
static struct opencl_device *device_of(cl_device_id handle)
{
	cl_device_id siblings[MAX_DEVICES];
	struct opencl_device *device;
	cl_platform_id platform;
	cl_uint count;

	if (!QUERY(clGetDeviceInfo, handle, CL_DEVICE_PLATFORM, &platform) ||
	    opencl_next.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, MAX_DEVICES, siblings, &count))
		count = 0;
	pthread_mutex_lock(&opencl_lock);
	for (cl_uint i = 0; i < count && i < MAX_DEVICES; i++)
		add_device(siblings[i]);
	device = add_device(handle);
	pthread_mutex_unlock(&opencl_lock);
	return device;
}

static struct opencl_queue *add_queue(cl_command_queue handle, bool hides_profiling)
{
	cl_command_queue_properties flags;
	struct opencl_device *device;
	struct opencl_queue *queue;
	cl_device_id device_handle;

	if (!handle || !QUERY(clGetCommandQueueInfo, handle, CL_QUEUE_PROPERTIES, &flags) ||
	    !QUERY(clGetCommandQueueInfo, handle, CL_QUEUE_DEVICE, &device_handle))
		return NULL;
	device = device_of(device_handle);

	pthread_mutex_lock(&opencl_lock);
	queue = device ? opencl_add(&queues, handle, sizeof(*queue)) : NULL;
	if (queue) {
		queue->number = ++nr_queues;
		queue->out_of_order = flags & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
		queue->hides_profiling = hides_profiling;
		queue->hides_list = false;
		free(op_take(&queue->list));
		STORE(queue->device, device);
	}
	pthread_mutex_unlock(&opencl_lock);
	if (hides_profiling)
		STORE(any_hides, true);
	return queue;
}

/* One that an extension's function made is met here for the first time. */
struct opencl_queue *opencl_queue_of(cl_command_queue handle)
{
	struct opencl_queue *queue = opencl_find(&queues, handle);

	return queue && LOAD(queue->device) ? queue : add_queue(handle, false);
}

/* Notes a queue that we gave profiling to. If that could not be hidden, the queue has to go. */
static struct opencl_queue *adopt(cl_command_queue handle)
{
	struct opencl_queue *queue = add_queue(handle, true);

	if (handle && !queue)
		opencl_next.clReleaseCommandQueue(handle);
	return queue;
}

/* Both ways of making a queue fall back on the program's own request, and so on its errors. */
static cl_command_queue create(cl_context context, cl_device_id device,
			       cl_command_queue_properties flags, cl_int *status)
{
	cl_command_queue handle;

	if (!(flags & PROFILING)) {
		handle = opencl_next.clCreateCommandQueue(context, device, flags | PROFILING,
							  status);
		if (adopt(handle))
			return handle;
	}
	handle = opencl_next.clCreateCommandQueue(context, device, flags, status);
	add_queue(handle, false);
	return handle;
}

/* The number of words in @list, with its final 0. */
static size_t length_of(const cl_queue_properties *list)
{
	size_t at = 0;

	while (list && list[at])
		at += 2;
	return list ? at + 1 : 0;
}

/* A copy of @list with profiling on. NULL if it has that, or is for a queue we cannot watch. */
static cl_queue_properties *with_profiling(const cl_queue_properties *list, size_t length)
{
	cl_queue_properties *copy = calloc(length + 3, sizeof(*copy));
	size_t at = 0;

	if (!copy)
		return NULL;
	if (list)
		memcpy(copy, list, length * sizeof(*copy));
	while (copy[at] && copy[at] != CL_QUEUE_PROPERTIES)
		at += 2;
	if (copy[at + 1] & (PROFILING | CL_QUEUE_ON_DEVICE)) {
		free(copy);
		return NULL;
	}
	copy[at] = CL_QUEUE_PROPERTIES;
	copy[at + 1] |= PROFILING;
	return copy;
}

static cl_command_queue create_with_list(cl_context context, cl_device_id device,
					 const cl_queue_properties *list, cl_int *status)
{
	const size_t length = length_of(list);
	OP_AUTO_FREE cl_queue_properties *ours = with_profiling(list, length);
	struct opencl_queue *queue = NULL;
	cl_command_queue handle;

	if (ours)
		queue = adopt(opencl_next.clCreateCommandQueueWithProperties(context, device, ours,
									     status));
	if (queue) {
		if (list)
			queue->list = memcpy(op_take(&ours), list, length * sizeof(*list));
		queue->list_size = length * sizeof(*list);
		queue->hides_list = true;
		return queue->object.handle;
	}
	handle = opencl_next.clCreateCommandQueueWithProperties(context, device, list, status);
	add_queue(handle, false);
	return handle;
}

static void hide_flag(const struct opencl_queue *queue, void *value)
{
	cl_command_queue_properties flags;

	if (!value || !queue->hides_profiling)
		return;
	memcpy(&flags, value, sizeof(flags));
	flags &= ~PROFILING;
	memcpy(value, &flags, sizeof(flags));
}

static cl_int get_info(cl_command_queue handle, cl_command_queue_info what, size_t room,
		       void *value, size_t *size)
{
	const struct opencl_queue *queue = opencl_find(&queues, handle);
	cl_int status;
	size_t unused;

	if (queue && queue->hides_list && what == CL_QUEUE_PROPERTIES_ARRAY) {
		/* Only the driver knows whether it has this query. */
		status = opencl_next.clGetCommandQueueInfo(handle, what, 0, NULL, &unused);
		return status ? status
			      : opencl_answer(queue->list, queue->list_size, room, value, size);
	}
	if (what == CL_QUEUE_REFERENCE_COUNT)
		opencl_harvest(); /* our events may each hold one */
	status = opencl_next.clGetCommandQueueInfo(handle, what, room, value, size);
	if (queue && status == CL_SUCCESS && what == CL_QUEUE_PROPERTIES)
		hide_flag(queue, value);
	return status;
}

/* OpenCL 1.0 could change a queue. Profiling stays on, and is hidden or shown. */
static cl_int set_property(cl_command_queue handle, cl_command_queue_properties flags,
			   cl_bool enable, cl_command_queue_properties *old)
{
	struct opencl_queue *queue = opencl_find(&queues, handle);
	const cl_int status = opencl_next.clSetCommandQueueProperty(
		handle, queue && !enable ? flags & ~PROFILING : flags, enable, old);

	if (!queue || status != CL_SUCCESS)
		return status;
	hide_flag(queue, old);
	if (flags & PROFILING) {
		queue->hides_profiling = !enable;
		STORE(any_hides, true);
	}
	if (flags & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
		queue->out_of_order = enable;
	return status;
}

static cl_int get_time(cl_event event, cl_profiling_info what, size_t room, void *value,
		       size_t *size)
{
	cl_command_queue handle;

	if (LOAD(any_hides) && QUERY(clGetEventInfo, event, CL_EVENT_COMMAND_QUEUE, &handle)) {
		const struct opencl_queue *queue = opencl_find(&queues, handle);

		if (queue && queue->hides_profiling)
			return CL_PROFILING_INFO_NOT_AVAILABLE;
	}
	return opencl_next.clGetEventProfilingInfo(event, what, room, value, size);
}

void opencl_hook_queues(cl_icd_dispatch *table)
{
	table->clCreateCommandQueue = create;
	table->clCreateCommandQueueWithProperties = create_with_list;
	table->clGetCommandQueueInfo = get_info;
	table->clSetCommandQueueProperty = set_property;
	table->clGetEventProfilingInfo = get_time;
}
