/*
 * Known work for stacks, gpu and mem at once: it spins in main > outer > spin, keeps 64 MiB from
 * hold(), and runs the kernel "bump" five times. With -DOPENCL the kernel is real; without, the
 * program is its own back end of the tracing service.
 */
#include <stdlib.h>
#include <time.h>

#define KEEP __attribute__((noinline))
#define LAUNCHES 5

#ifdef OPENCL
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>

static int launch(void)
{
	const char *source = "kernel void bump(global int *a) { a[get_global_id(0)]++; }";
	const size_t size = 64;
	cl_platform_id platform;
	cl_device_id device;

	if (clGetPlatformIDs(1, &platform, NULL) ||
	    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL))
		return 1;

	cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
	cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
	cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
	cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, size * sizeof(int), NULL, NULL);

	if (clBuildProgram(program, 1, &device, "", NULL, NULL))
		return 1;

	cl_kernel kernel = clCreateKernel(program, "bump", NULL);

	if (clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffer))
		return 1;
	for (int i = 0; i < LAUNCHES; i++)
		if (clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &size, NULL, 0, NULL, NULL))
			return 1;
	return clFinish(queue) != CL_SUCCESS;
}
#else
#include <opscope/trace_source.h>

static int launch(void)
{
	static const struct optrace_source source = { .size = sizeof(source) };

	if (optrace_add_source(&source))
		return 1;
	for (int i = 0; i < LAUNCHES; i++) {
		const uint64_t now = optrace_now();
		const struct optrace_dispatch kernel = {
			OPTRACE_RECORD(struct optrace_dispatch, OPTRACE_KIND_KERNEL_DISPATCH),
			.record.operation = OPTRACE_DISPATCH_COMPLETE,
			.record.name = "bump",
			.record.start = now,
			.record.end = now + 1,
		};

		optrace_write(&kernel.record);
	}
	return 0;
}
#endif

static void *volatile held;

static KEEP void hold(void)
{
	held = malloc(64 << 20);
}

static KEEP void spin(void)
{
	for (volatile int i = 0; i < 1000000; i++)
		;
}

static KEEP void outer(void)
{
	for (const clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 5;)
		spin();
}

int main(void)
{
	outer();
	hold();
	return launch();
}
