/*
 * Commands in flight. We hold each one's event, and harvest those that have ended whenever the
 * program could itself have learnt of it. A callback on each event would instead run on the
 * driver's threads, between one kernel and the next, and need not come for a command that fails.
 *
 * Any thread appends to a queue's list, under the lock. Only the one that is harvesting removes, so
 * it can keep its place while it lets go of the lock to ask the driver.
 */
#include "opencl.h"

#define MAX_IN_FLIGHT (1 << 20)
#define MAX_PASSES 8  /* that one thread makes for others, before it returns to the program */
#define LOOK_AHEAD 32 /* unfinished commands, in a queue that is out of order */
#define PATIENCE (250 * OP_MSEC)

uint32_t opencl_epoch;

static struct opencl_queue *busy_queues;
static size_t in_flight;
static bool harvesting, harvest_again;

struct device_times {
	cl_ulong queued, start, end;
};

/*
 * A device's clock has any origin and drifts, and few drivers will relate it to ours. But a command
 * was stamped as queued during the call that enqueued it, and had ended by @now. The offset moves
 * just enough to keep that true, so it is never further off than the length of that call.
 */
static int64_t offset_for(const struct opencl_command *command, const struct device_times *times,
			  uint64_t now)
{
	struct opencl_device *device = command->device;
	const int64_t least = (int64_t)(command->before - times->queued);
	const int64_t most = (int64_t)(command->after - times->queued);
	const int64_t ended = (int64_t)(now - times->end);

	if (!device->has_offset || device->offset < least)
		device->offset = least;
	device->offset = OP_MIN(device->offset, OP_MIN(most, ended));
	device->has_offset = true;
	return device->offset;
}

/* This fails until the command has run. Unlike its status, its times need no lock in the driver. */
static bool read_times(cl_event event, struct device_times *times)
{
	if (!QUERY(clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_END, &times->end) ||
	    !QUERY(clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_START, &times->start) ||
	    !QUERY(clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_QUEUED, &times->queued))
		return false;
	/* A command that had nothing to do may lack some of them. */
	times->start = OP_MAX(times->start, times->queued);
	times->end = OP_MAX(times->end, times->start);
	times->queued = times->queued ? times->queued : times->start;
	return times->queued != 0;
}

static bool write_command(struct opencl_command *command)
{
	struct device_times times;
	uint64_t offset, now;

	if (!read_times(command->event, &times))
		return false;
	now = op_now();
	offset = (uint64_t)offset_for(command, &times, now);
	command->record.start = times.start + offset;
	command->record.end = times.end + offset;
	if (command->record.kind == OPTRACE_KIND_KERNEL_DISPATCH)
		command->dispatch.enqueued = times.queued + offset;
	if (command->record.kind == OPTRACE_KIND_MEMORY_COPY)
		command->copy.enqueued = times.queued + offset;
	optrace_write(&command->record);
	return true;
}

static void discard(struct opencl_command *command)
{
	opencl_next.clReleaseEvent(command->event);
	free(command);
}

/* Says whether we are done with @command. One that failed did not run, and has no record. */
static bool conclude(struct opencl_command *command)
{
	cl_int status = CL_COMPLETE;

	if (command->epoch != LOAD(opencl_epoch)) {
		optrace_lose(1);
		return true;
	}
	if (write_command(command))
		return true;
	opencl_next.clGetEventInfo(command->event, CL_EVENT_COMMAND_EXECUTION_STATUS,
				   sizeof(status), &status, NULL);
	if (status == CL_COMPLETE && !write_command(command))
		optrace_lose(1);
	return status <= CL_COMPLETE;
}

/*
 * Called with the lock held. A queue that is out of order is swept to its end only each time that
 * it has doubled, or waiting for its events one by one would take quadratic time.
 */
static void harvest_queue(struct opencl_queue *queue, bool sweep)
{
	struct opencl_command **link = &queue->first;
	size_t misses_left = queue->out_of_order ? LOOK_AHEAD : 1;

	sweep |= queue->out_of_order && queue->count > 2 * queue->count_after_sweep;
	for (size_t left = queue->count; left && *link && (sweep || misses_left); left--) {
		struct opencl_command *command = *link;
		bool done;

		pthread_mutex_unlock(&opencl_lock);
		done = conclude(command);
		pthread_mutex_lock(&opencl_lock);
		if (!done) {
			link = &command->next;
			misses_left--;
			continue;
		}
		*link = command->next;
		if (!*link)
			queue->end = link;
		queue->count--;
		STORE(in_flight, in_flight - 1);
		pthread_mutex_unlock(&opencl_lock);
		discard(command);
		pthread_mutex_lock(&opencl_lock);
	}
	if (sweep || queue->count < queue->count_after_sweep)
		queue->count_after_sweep = queue->count;
}

static void harvest_queues(bool sweep)
{
	for (struct opencl_queue *queue = busy_queues; queue; queue = queue->next_busy)
		harvest_queue(queue, sweep);
	for (struct opencl_queue **link = &busy_queues; *link;) {
		(*link)->is_busy = (*link)->count > 0;
		if ((*link)->is_busy)
			link = &(*link)->next_busy;
		else
			*link = (*link)->next_busy;
	}
}

/* If another thread is at it, that one goes round again. */
static void harvest(bool sweep)
{
	static bool sweep_again;

	if (!LOAD(in_flight))
		return;
	pthread_mutex_lock(&opencl_lock);
	harvest_again = true;
	sweep_again |= sweep;
	if (!harvesting) {
		harvesting = true;
		for (int pass = 0; harvest_again && (pass < MAX_PASSES || sweep_again); pass++) {
			sweep = sweep_again;
			harvest_again = sweep_again = false;
			harvest_queues(sweep);
		}
		harvesting = false;
	}
	pthread_mutex_unlock(&opencl_lock);
}

void opencl_harvest(void)
{
	harvest(false);
}

static void append(struct opencl_queue *queue, struct opencl_command *command)
{
	*(queue->count++ ? queue->end : &queue->first) = command;
	queue->end = &command->next;
	STORE(in_flight, in_flight + 1);
	if (queue->is_busy)
		return;
	queue->is_busy = true;
	queue->next_busy = busy_queues;
	busy_queues = queue;
}

void opencl_follow(struct opencl_queue *queue, struct opencl_command *command)
{
	/* A copy may have blocked. A lone kernel is left to start in peace. */
	bool worth_a_look = command->record.kind != OPTRACE_KIND_KERNEL_DISPATCH;
	bool taken;

	pthread_mutex_lock(&opencl_lock);
	worth_a_look |= in_flight > 0;
	taken = in_flight < MAX_IN_FLIGHT && command->epoch == opencl_epoch;
	if (taken)
		append(queue, command);
	pthread_mutex_unlock(&opencl_lock);
	if (!taken) {
		optrace_lose(1);
		discard(command);
	}
	if (worth_a_look)
		harvest(false);
}

static void drain(void)
{
	const uint64_t deadline = op_now() + PATIENCE;

	for (harvest(true); LOAD(in_flight) && op_now() < deadline; harvest(true))
		usleep(1000);
}

void opencl_settle(bool wait)
{
	if (wait)
		drain();
	pthread_mutex_lock(&opencl_lock);
	STORE(opencl_epoch, opencl_epoch + 1);
	pthread_mutex_unlock(&opencl_lock);
	harvest(true);
}

void opencl_disown_commands(void)
{
	for (struct opencl_queue *queue = busy_queues; queue; queue = queue->next_busy) {
		while (queue->first) {
			struct opencl_command *command = queue->first;

			queue->first = command->next;
			free(command);
		}
		queue->count = 0;
		queue->is_busy = false;
	}
	busy_queues = NULL;
	in_flight = 0;
	harvesting = false;
}

static bool is_held(cl_event event)
{
	bool held = false;

	pthread_mutex_lock(&opencl_lock);
	for (const struct opencl_queue *queue = busy_queues; queue; queue = queue->next_busy)
		for (const struct opencl_command *at = queue->first; at && !held; at = at->next)
			held = at->event == event;
	pthread_mutex_unlock(&opencl_lock);
	return held;
}

static cl_int get_event_info(cl_event event, cl_event_info what, size_t room, void *value,
			     size_t *size)
{
	const cl_int status = opencl_next.clGetEventInfo(event, what, room, value, size);
	cl_int answer;

	if (!LOAD(in_flight) || status != CL_SUCCESS || !value || room < sizeof(answer))
		return status;
	memcpy(&answer, value, sizeof(answer));
	if (what == CL_EVENT_COMMAND_EXECUTION_STATUS && answer <= CL_COMPLETE)
		harvest(false);
	if (what == CL_EVENT_REFERENCE_COUNT && answer > 1 && is_held(event)) {
		answer--;
		memcpy(value, &answer, sizeof(answer));
	}
	return status;
}

static cl_int harvested(cl_int status)
{
	harvest(false);
	return status;
}

static cl_int finish(cl_command_queue queue)
{
	return harvested(opencl_next.clFinish(queue));
}

static cl_int wait_for_events(cl_uint count, const cl_event *events)
{
	return harvested(opencl_next.clWaitForEvents(count, events));
}

/* Our events must not keep either of these alive. */
static cl_int release_queue(cl_command_queue queue)
{
	return harvested(opencl_next.clReleaseCommandQueue(queue));
}

static cl_int release_context(cl_context context)
{
	return harvested(opencl_next.clReleaseContext(context));
}

static void harvest_on_event(cl_event event, cl_int status, void *data)
{
	(void)event, (void)status, (void)data;
	harvest(false);
}

/* A program that is told by a callback may make no further call. */
static cl_int set_callback(cl_event event, cl_int when, void (*callback)(cl_event, cl_int, void *),
			   void *data)
{
	if (when == CL_COMPLETE && callback && LOAD(in_flight))
		opencl_next.clSetEventCallback(event, when, harvest_on_event, NULL);
	return opencl_next.clSetEventCallback(event, when, callback, data);
}

void opencl_hook_commands(cl_icd_dispatch *table)
{
	table->clGetEventInfo = get_event_info;
	table->clFinish = finish;
	table->clWaitForEvents = wait_for_events;
	table->clReleaseCommandQueue = release_queue;
	table->clReleaseContext = release_context;
	table->clSetEventCallback = set_callback;
}
