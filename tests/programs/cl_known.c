/*
 * An OpenCL program whose work is known. It reads lines of "STEP COUNT", and answers each with what
 * it saw and then "done". It runs on the first device that is a CPU.
 */
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <dirent.h>
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define SIZE 65536
#define THREADS 4
#define CHECK(call) check((call), __LINE__)
#define MADE(call)                         \
	({                                 \
		cl_int error;              \
		__auto_type made = (call); \
		check(error, __LINE__);    \
		made;                      \
	})

static const char *source = "kernel void first(global int *a) { a[get_global_id(0)]++; }\n"
			    "kernel void second(global int *a) { a[get_global_id(0)]--; }\n";
static cl_device_id device;
static cl_context context;
static cl_program program;
static cl_kernel first, second;
static cl_command_queue plain, profiled, unordered;
static cl_mem buffer, other;
static char host[SIZE];

static void check(cl_int error, int line)
{
	if (error == CL_SUCCESS)
		return;
	fprintf(stderr, "cl_known.c:%d: error %d\n", line, error);
	exit(1);
}

static unsigned long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000UL + time.tv_nsec;
}

static cl_command_queue queue_with(cl_queue_properties flags)
{
	const cl_queue_properties list[] = { CL_QUEUE_PROPERTIES, flags, 0 };

	return MADE(clCreateCommandQueueWithProperties(context, device, list, &error));
}

static void build(void)
{
	program = MADE(clCreateProgramWithSource(context, 1, &source, NULL, &error));
	CHECK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
	first = MADE(clCreateKernel(program, "first", &error));
	second = MADE(clCreateKernel(program, "second", &error));
	CHECK(clSetKernelArg(first, 0, sizeof(cl_mem), &buffer));
	CHECK(clSetKernelArg(second, 0, sizeof(cl_mem), &buffer));
}

static void set_up(void)
{
	cl_platform_id platforms[16];
	cl_uint count;

	CHECK(clGetPlatformIDs(16, platforms, &count));
	for (cl_uint i = 0; i < count && !device; i++)
		clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_CPU, 1, &device, NULL);
	context = MADE(clCreateContext(NULL, 1, &device, NULL, NULL, &error));
	plain = MADE(clCreateCommandQueueWithProperties(context, device, NULL, &error));
	profiled = queue_with(CL_QUEUE_PROFILING_ENABLE);
	unordered = queue_with(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
	buffer = MADE(clCreateBuffer(context, CL_MEM_READ_WRITE, SIZE, NULL, &error));
	other = MADE(clCreateBuffer(context, CL_MEM_READ_WRITE, SIZE, NULL, &error));
	build();
}

static __attribute__((noipa)) void enqueue(cl_command_queue queue, cl_kernel kernel, cl_event after,
					   cl_event *event)
{
	const size_t grid[] = { 64, 6 }, group[] = { 8, 2 };

	CHECK(clEnqueueNDRangeKernel(queue, kernel, 2, NULL, grid, group, after ? 1 : 0,
				     after ? &after : NULL, event));
}

static __attribute__((noipa)) void launch(long count)
{
	while (count--)
		enqueue(plain, first, NULL, NULL);
	CHECK(clFinish(plain));
}

static void abandon(long count)
{
	while (count--)
		enqueue(plain, first, NULL, NULL);
	CHECK(clFlush(plain));
}

static void tasks(long count)
{
	while (count--)
		CHECK(clEnqueueTask(plain, second, 0, NULL, NULL));
	CHECK(clFinish(plain));
}

/* For each kernel: our clock before, between and after the two calls, then the device's. */
static void timed(long count)
{
	while (count--) {
		const unsigned long before = now();
		cl_event event;

		enqueue(profiled, first, NULL, &event);
		const unsigned long between = now();

		CHECK(clWaitForEvents(1, &event));
		printf("%lu %lu %lu", before, between, now());
		for (cl_uint what = CL_PROFILING_COMMAND_QUEUED; what <= CL_PROFILING_COMMAND_END;
		     what++) {
			cl_ulong time;

			CHECK(clGetEventProfilingInfo(event, what, sizeof(time), &time, NULL));
			printf(" %lu", (unsigned long)time);
		}
		putchar('\n');
		CHECK(clReleaseEvent(event));
		usleep(500);
	}
}

static const size_t origin[3];

static void copy_buffers(void)
{
	const size_t region[] = { 16, 5, 3 };
	void *mapped;

	CHECK(clEnqueueWriteBuffer(plain, buffer, CL_FALSE, 0, 1000, host, 0, NULL, NULL));
	CHECK(clEnqueueReadBuffer(plain, buffer, CL_TRUE, 8, 2000, host, 0, NULL, NULL));
	CHECK(clEnqueueCopyBuffer(plain, buffer, other, 0, 0, 3000, 0, NULL, NULL));
	CHECK(clEnqueueFillBuffer(plain, buffer, host, 4, 0, 4000, 0, NULL, NULL));
	CHECK(clEnqueueWriteBufferRect(plain, buffer, CL_FALSE, origin, origin, region, 0, 0, 0, 0,
				       host, 0, NULL, NULL));
	CHECK(clEnqueueReadBufferRect(plain, buffer, CL_FALSE, origin, origin, region, 0, 0, 0, 0,
				      host, 0, NULL, NULL));
	CHECK(clEnqueueCopyBufferRect(plain, buffer, other, origin, origin, region, 0, 0, 0, 0, 0,
				      NULL, NULL));
	mapped = MADE(clEnqueueMapBuffer(plain, buffer, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0,
					 5000, 0, NULL, NULL, &error));
	CHECK(clEnqueueUnmapMemObject(plain, buffer, mapped, 0, NULL, NULL));
	mapped = MADE(clEnqueueMapBuffer(plain, buffer, CL_TRUE, CL_MAP_READ, 0, 6000, 0, NULL,
					 NULL, &error));
	CHECK(clEnqueueUnmapMemObject(plain, buffer, mapped, 0, NULL, NULL));
	mapped = MADE(clEnqueueMapBuffer(plain, buffer, CL_TRUE, CL_MAP_WRITE_INVALIDATE_REGION, 0,
					 7000, 0, NULL, NULL, &error));
	CHECK(clEnqueueUnmapMemObject(plain, buffer, mapped, 0, NULL, NULL));
	CHECK(clEnqueueMigrateMemObjects(plain, 2, (cl_mem[]){ buffer, other }, 0, 0, NULL, NULL));
}

/* Each moves 10 by 7 pixels of 4 bytes. */
static void copy_images(void)
{
	const cl_image_format format = { CL_RGBA, CL_UNSIGNED_INT8 };
	const cl_image_desc shape = { CL_MEM_OBJECT_IMAGE2D, .image_width = 32, .image_height = 8 };
	const size_t region[] = { 10, 7, 1 };
	cl_mem a = MADE(clCreateImage(context, CL_MEM_READ_WRITE, &format, &shape, NULL, &error));
	cl_mem b = MADE(clCreateImage(context, CL_MEM_READ_WRITE, &format, &shape, NULL, &error));
	size_t pitch;
	void *mapped;

	CHECK(clEnqueueWriteImage(plain, a, CL_FALSE, origin, region, 0, 0, host, 0, NULL, NULL));
	CHECK(clEnqueueReadImage(plain, a, CL_TRUE, origin, region, 0, 0, host, 0, NULL, NULL));
	CHECK(clEnqueueCopyImage(plain, a, b, origin, origin, region, 0, NULL, NULL));
	CHECK(clEnqueueCopyImageToBuffer(plain, a, other, origin, region, 0, 0, NULL, NULL));
	CHECK(clEnqueueCopyBufferToImage(plain, other, b, 0, origin, region, 0, NULL, NULL));
	CHECK(clEnqueueFillImage(plain, a, host, origin, region, 0, NULL, NULL));
	mapped = MADE(clEnqueueMapImage(plain, a, CL_TRUE, CL_MAP_WRITE, origin, region, &pitch,
					NULL, 0, NULL, NULL, &error));
	CHECK(clEnqueueUnmapMemObject(plain, a, mapped, 0, NULL, NULL));
	CHECK(clFinish(plain));
	CHECK(clReleaseMemObject(a));
	CHECK(clReleaseMemObject(b));
}

static void copy_shared(void)
{
	char *shared = clSVMAlloc(context, CL_MEM_READ_WRITE, SIZE, 0);

	CHECK(clEnqueueSVMMemcpy(plain, CL_FALSE, shared, host, 100, 0, NULL, NULL));
	CHECK(clEnqueueSVMMemcpy(plain, CL_FALSE, host, shared + 64, 200, 0, NULL, NULL));
	CHECK(clEnqueueSVMMemcpy(plain, CL_FALSE, shared + 1024, shared, 300, 0, NULL, NULL));
	CHECK(clEnqueueSVMMemFill(plain, shared, host, 4, 400, 0, NULL, NULL));
	CHECK(clEnqueueSVMMap(plain, CL_TRUE, CL_MAP_WRITE, shared, 500, 0, NULL, NULL));
	CHECK(clEnqueueSVMUnmap(plain, shared, 0, NULL, NULL));
	CHECK(clEnqueueSVMMigrateMem(plain, 1, (const void *[]){ shared }, NULL,
				     CL_MIGRATE_MEM_OBJECT_HOST, 0, NULL, NULL));
	CHECK(clFinish(plain));
	clSVMFree(context, shared);
}

static void copies(long count)
{
	while (count--) {
		copy_buffers();
		copy_images();
		copy_shared();
	}
}

static void *launch_on_thread(void *count)
{
	cl_command_queue own = queue_with(0);

	for (long i = 0; i < (long)count; i++) {
		enqueue(i % 2 ? own : plain, first, NULL, NULL);
		if (i % 16 == 0)
			CHECK(clFinish(own));
	}
	CHECK(clFinish(own));
	CHECK(clFinish(plain));
	CHECK(clReleaseCommandQueue(own));
	return NULL;
}

static void threads(long count)
{
	pthread_t started[THREADS];

	for (int i = 0; i < THREADS; i++)
		pthread_create(&started[i], NULL, launch_on_thread, (void *)count);
	for (int i = 0; i < THREADS; i++)
		pthread_join(started[i], NULL);
}

static cl_event gate;

/* Leaves kernels waiting for a user event. PoCL cannot fail one whose event we have let go. */
static void hold(long count)
{
	cl_event kept;

	gate = MADE(clCreateUserEvent(context, &error));
	while (count--)
		enqueue(unordered, second, gate, &kept);
}

/* Lets them run, or fails them with a negative status. */
static void resume(long status)
{
	CHECK(clSetUserEventStatus(gate, (cl_int)status));
	clFinish(unordered);
	CHECK(clReleaseEvent(gate));
}

/* Writes that finish ahead of the kernels that are held. */
static void overtake(long count)
{
	cl_mem own = MADE(clCreateBuffer(context, CL_MEM_READ_WRITE, 8, NULL, &error));

	while (count--) {
		cl_event event;

		CHECK(clEnqueueWriteBuffer(unordered, own, CL_FALSE, 0, 8, host, 0, NULL, &event));
		CHECK(clWaitForEvents(1, &event));
		CHECK(clReleaseEvent(event));
	}
	CHECK(clReleaseMemObject(own));
}

static void CL_CALLBACK wake(cl_event event, cl_int status, void *semaphore)
{
	(void)event;
	printf("called back with %d\n", status);
	sem_post(semaphore);
}

/* Learns that its kernels have ended from a callback alone. */
static void unwaited(long count)
{
	static sem_t ended;
	cl_event last;

	sem_init(&ended, 0, 0);
	while (--count)
		enqueue(plain, first, NULL, NULL);
	enqueue(plain, first, NULL, &last);
	CHECK(clSetEventCallback(last, CL_COMPLETE, wake, &ended));
	CHECK(clFlush(plain));
	CHECK(clReleaseEvent(last));
	sem_wait(&ended);
}

static void look_at_queue(cl_command_queue queue)
{
	cl_queue_properties list[8] = { 0 };
	cl_command_queue_properties flags;
	cl_event event;
	cl_ulong time;
	size_t size;

	CHECK(clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof(flags), &flags, NULL));
	CHECK(clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES_ARRAY, sizeof(list), list, &size));
	printf("flags %lu, list of %zu: %lu %lu, in one byte %d\n", (unsigned long)flags, size,
	       (unsigned long)list[0], (unsigned long)list[1],
	       clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES_ARRAY, 1, list, NULL));
	enqueue(queue, first, NULL, &event);
	CHECK(clFinish(queue));
	CHECK(clReleaseCommandQueue(queue));
	printf("profiling %d\n",
	       clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof(time), &time, NULL));
	CHECK(clReleaseEvent(event));
}

static void look_at_references(void)
{
	cl_command_queue queue = queue_with(0);
	cl_event user = MADE(clCreateUserEvent(context, &error)), event;
	cl_uint references;

	enqueue(queue, first, user, &event);
	CHECK(clGetEventInfo(event, CL_EVENT_REFERENCE_COUNT, sizeof(cl_uint), &references, NULL));
	printf("references %u\n", references);
	CHECK(clSetUserEventStatus(user, CL_COMPLETE));
	CHECK(clWaitForEvents(1, &event));
	CHECK(clReleaseEvent(event));
	CHECK(clReleaseEvent(user));
	CHECK(clReleaseCommandQueue(queue));
}

static void look_at_errors(void)
{
	const cl_queue_properties unknown[] = { 0x7777, 1, 0 };
	cl_event event = NULL;
	cl_int error;

	printf("errors %d",
	       clEnqueueNDRangeKernel(plain, first, 9, NULL, NULL, NULL, 0, NULL, &event));
	printf(" %d", clEnqueueTask(NULL, first, 0, NULL, NULL));
	printf(" %d", clEnqueueReadBuffer(plain, buffer, CL_TRUE, SIZE, 1, host, 0, NULL, &event));
	printf(" %d", clEnqueueCopyBufferRect(plain, buffer, other, origin, origin, NULL, 0, 0, 0,
					      0, 0, NULL, NULL));
	printf(" %d", clGetEventProfilingInfo(NULL, CL_PROFILING_COMMAND_END, 0, NULL, NULL));
	clEnqueueMapBuffer(plain, buffer, CL_TRUE, CL_MAP_READ, SIZE, 1, 0, NULL, NULL, &error);
	printf(" %d", error);
	clCreateCommandQueueWithProperties(context, device, unknown, &error);
	printf(" %d", error);
	clCreateKernel(program, "third", &error);
	printf(" %d, event %p\n", error, (void *)event);
}

/* Prints all that a layer might disturb. It runs 7 kernels. */
static void look(long count)
{
	const cl_queue_properties empty[] = { 0 };

	(void)count;
	look_at_queue(MADE(clCreateCommandQueue(context, device, 0, &error)));
	look_at_queue(MADE(clCreateCommandQueueWithProperties(context, device, NULL, &error)));
	look_at_queue(MADE(clCreateCommandQueueWithProperties(context, device, empty, &error)));
	look_at_queue(queue_with(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE));
	look_at_queue(queue_with(CL_QUEUE_PROFILING_ENABLE));
	look_at_references();
	look_at_errors();
	unwaited(1);
}

static void rebuild(long count)
{
	while (count--) {
		CHECK(clReleaseProgram(program));
		CHECK(clReleaseKernel(first));
		CHECK(clReleaseKernel(second));
		build();
	}
}

static void forks(long count)
{
	while (count--) {
		int status = 1;

		if (fork() == 0)
			exit(0);
		wait(&status);
		CHECK(status);
	}
}

/* Heap bytes, descriptors, and references to the queue, of which each live event has one. */
static void usage(long count)
{
	DIR *descriptors = opendir("/proc/self/fd");
	cl_uint references;

	for (count = 0; readdir(descriptors);)
		count++;
	closedir(descriptors);
	CHECK(clGetCommandQueueInfo(plain, CL_QUEUE_REFERENCE_COUNT, sizeof(references),
				    &references, NULL));
	printf("%zu %ld %u\n", mallinfo2().uordblks, count, references);
}

/* Nanoseconds for each of the cheapest calls that there are: the best of many batches. */
static void calls(long count)
{
	unsigned long best = -1UL;

	for (int batch = 0; batch < 200; batch++) {
		const unsigned long start = now();
		cl_uint units;

		for (long i = 0; i < count; i++)
			clGetDeviceInfo(device, CL_DEVICE_MAX_COMPUTE_UNITS, 4, &units, NULL);
		const unsigned long took = now() - start;

		best = took < best ? took : best;
	}
	printf("%.2f\n", (double)best / (double)count);
}

static const struct {
	const char *name;
	void (*run)(long count);
} steps[] = {
	{ "launch", launch }, { "tasks", tasks },	{ "timed", timed },
	{ "copies", copies }, { "threads", threads },	{ "hold", hold },
	{ "resume", resume }, { "overtake", overtake }, { "unwaited", unwaited },
	{ "look", look },     { "rebuild", rebuild },	{ "fork", forks },
	{ "usage", usage },   { "calls", calls },	{ "abandon", abandon },
};

int main(void)
{
	char line[64];

	/* A child's exit() would otherwise move our place in the input. */
	setvbuf(stdin, NULL, _IONBF, 0);
	set_up();
	while (fgets(line, sizeof(line), stdin)) {
		const size_t length = strcspn(line, " \n");
		const long count = strtol(line + length, NULL, 10);

		line[length] = '\0';
		for (size_t i = 0; i < sizeof(steps) / sizeof(*steps); i++)
			if (strcmp(line, steps[i].name) == 0)
				steps[i].run(count);
		puts("done");
		fflush(stdout);
	}
	return 0;
}
