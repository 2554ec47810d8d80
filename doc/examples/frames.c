/*
 * A small video filter with something for each report to find. One thread decodes frames into a
 * cache that only grows; another waits for each, then blurs and brightens it with OpenCL.
 *
 *	cc -O1 -g -pthread frames.c -o frames -lOpenCL
 *	./frames --once		# lets the driver compile and cache the kernels
 *	operf -g -x gpu -x sched -x mem:heap ./frames
 *	opreport -o frames.html
 */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

/* Keeps a function in the stacks, as its size would in a real program. */
#define STAGE __attribute__((noinline))

enum {
	WIDTH = 1024,
	HEIGHT = 512,
	PIXELS = WIDTH * HEIGHT,
	FRAMES = 24
};

static const char *kernels = "kernel void blur(global const float *in, global float *out) {"
			     "	size_t i = get_global_id(0), last = get_global_size(0) - 1;"
			     "	float sum = 0;"
			     "	for (size_t k = 0; k < 24; k++)"
			     "		sum += in[min(i + k, last)];"
			     "	out[i] = sum / 24;"
			     "}"
			     "kernel void brighten(global const float *in, global float *out) {"
			     "	out[get_global_id(0)] = in[get_global_id(0)] * 1.25f;"
			     "}";

struct video {
	float *frames[FRAMES];
	uint32_t length;
	sem_t decoded;
};

struct filter {
	cl_command_queue queue;
	cl_kernel blur, brighten;
	cl_mem image, scratch;
};

static void check(int status, const char *what)
{
	if (status == 0)
		return;
	fprintf(stderr, "frames: cannot %s (error %d)\n", what, status);
	exit(1);
}

static STAGE float *cache_frame(void)
{
	float *frame = malloc(PIXELS * sizeof(*frame));

	check(!frame, "allocate a frame");
	return frame;
}

static STAGE void read_coefficients(float *row, uint32_t seed)
{
	for (int x = 0; x < WIDTH; x++) {
		for (int bit = 0; bit < 8; bit++)
			seed = seed >> 1 ^ (seed & 1 ? 0xedb88320 : 0);
		row[x] = (float)(seed & 255);
	}
}

static STAGE void inverse_transform(float *row)
{
	for (int x = 0; x < WIDTH; x++) {
		float sum = row[x];

		for (int k = 1; k <= 32; k++)
			sum = sum * 0.75f + row[(x + k) % WIDTH] / (float)(k + 3);
		row[x] = sum;
	}
}

static STAGE void decode_frame(float *frame, uint32_t number)
{
	for (uint32_t y = 0; y < HEIGHT; y++) {
		read_coefficients(frame + (size_t)y * WIDTH, number * HEIGHT + y + 1);
		inverse_transform(frame + (size_t)y * WIDTH);
	}
}

static STAGE void *decode_video(void *arg)
{
	struct video *video = arg;

	prctl(PR_SET_NAME, "decoder");
	for (uint32_t i = 0; i < video->length; i++) {
		video->frames[i] = cache_frame();
		decode_frame(video->frames[i], i);
		sem_post(&video->decoded);
	}
	return NULL;
}

static STAGE void open_filter(struct filter *filter)
{
	cl_platform_id platform;
	cl_device_id device;
	cl_int status;

	check(clGetPlatformIDs(1, &platform, NULL), "find an OpenCL platform");
	check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL), "find a device");
	cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
	check(status, "create a context");
	cl_program program = clCreateProgramWithSource(context, 1, &kernels, NULL, NULL);
	check(clBuildProgram(program, 1, &device, "", NULL, NULL), "build the kernels");

	/* A failure here shows when the object is first used. */
	filter->queue = clCreateCommandQueue(context, device, 0, NULL);
	filter->blur = clCreateKernel(program, "blur", NULL);
	filter->brighten = clCreateKernel(program, "brighten", NULL);
	filter->image = clCreateBuffer(context, 0, PIXELS * sizeof(float), NULL, NULL);
	filter->scratch = clCreateBuffer(context, 0, PIXELS * sizeof(float), NULL, NULL);
}

static STAGE void launch(struct filter *filter, cl_kernel kernel, cl_mem in, cl_mem out)
{
	size_t size = PIXELS;

	check(clSetKernelArg(kernel, 0, sizeof(cl_mem), &in), "pass the input");
	check(clSetKernelArg(kernel, 1, sizeof(cl_mem), &out), "pass the output");
	check(clEnqueueNDRangeKernel(filter->queue, kernel, 1, NULL, &size, NULL, 0, NULL, NULL),
	      "launch a kernel");
}

static STAGE void filter_frame(struct filter *filter, float *frame)
{
	size_t bytes = PIXELS * sizeof(*frame);

	check(clEnqueueWriteBuffer(filter->queue, filter->image, CL_FALSE, 0, bytes, frame, 0, NULL,
				   NULL),
	      "send a frame");
	launch(filter, filter->blur, filter->image, filter->scratch);
	launch(filter, filter->brighten, filter->scratch, filter->image);
	check(clEnqueueReadBuffer(filter->queue, filter->image, CL_TRUE, 0, bytes, frame, 0, NULL,
				  NULL),
	      "fetch a frame");
}

static STAGE void wait_for_frame(struct video *video)
{
	check(sem_wait(&video->decoded), "wait for a frame");
}

int main(int argc, char **argv)
{
	static struct video video;
	struct filter filter;
	pthread_t decoder;

	video.length = argc > 1 && strcmp(argv[1], "--once") == 0 ? 1 : FRAMES;
	sem_init(&video.decoded, 0, 0);
	open_filter(&filter);
	check(pthread_create(&decoder, NULL, decode_video, &video), "start the decoder");
	for (uint32_t i = 0; i < video.length; i++) {
		wait_for_frame(&video);
		filter_frame(&filter, video.frames[i]);
	}
	return pthread_join(decoder, NULL);
}
