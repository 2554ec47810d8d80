/*
 * Programs and kernels, as code objects whose ids are their handles. A program is loaded when it is
 * built, and unloaded when it and its kernels have all been released. We count the references
 * ourselves, since a driver's counts include its own. Tools that attach later hear of a kernel and
 * its program at its next launch.
 */
#include "opencl.h"

struct code {
	struct opencl_object object;
	struct code *program; /* of a kernel, which holds a reference to it */
	uint32_t audience;    /* the last that was told of it */
};

static struct opencl_objects programs, kernels;
static uint32_t audience = 1;

void opencl_announce_anew(void)
{
	__atomic_add_fetch(&audience, 1, __ATOMIC_RELAXED);
}

void *opencl_with_name(cl_kernel kernel, size_t before)
{
	size_t size = 0;
	char *memory;

	opencl_next.clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, 0, NULL, &size);
	memory = malloc(before + size + 1);
	if (!memory)
		return NULL;
	memset(memory, 0, before + size + 1);
	opencl_next.clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, size, memory + before, NULL);
	return memory;
}

static void write_code(uint32_t operation, const void *program, const void *kernel,
		       const char *name)
{
	const uint64_t now = op_now();
	const struct optrace_code_object code = {
		OPTRACE_RECORD(struct optrace_code_object, OPTRACE_KIND_CODE_OBJECT),
		.record.domain = OPTRACE_DOMAIN_OPENCL,
		.record.operation = operation,
		.record.thread = optrace_thread(),
		.record.start = now,
		.record.end = now,
		.record.name = name,
		.object = (uintptr_t)program,
		.kernel = (uintptr_t)kernel,
		.device = OPTRACE_UNKNOWN_DEVICE,
	};

	optrace_write(&code.record);
}

static void write_program(uint32_t operation, const void *program)
{
	char uri[48];

	snprintf(uri, sizeof(uri), "opencl://program/%p", program);
	write_code(operation, program, NULL, uri);
}

/* True once for each audience. */
static bool is_news(struct code *code)
{
	const uint32_t now = LOAD(audience);

	return code && LOAD(code->audience) != now &&
	       optrace_kinds() & OPTRACE_BIT(OPTRACE_KIND_CODE_OBJECT) &&
	       __atomic_exchange_n(&code->audience, now, __ATOMIC_RELAXED) != now;
}

static void announce_program(struct code *program)
{
	if (is_news(program))
		write_program(OPTRACE_CODE_LOAD, program->object.handle);
}

void opencl_announce(cl_kernel handle)
{
	struct code *kernel = opencl_find(&kernels, handle);

	if (!is_news(kernel))
		return;
	OP_AUTO_FREE char *name = opencl_with_name(handle, 0);

	announce_program(kernel->program);
	write_code(OPTRACE_CODE_KERNEL, kernel->program ? kernel->program->object.handle : NULL,
		   handle, name);
}

static void hold(struct code *code)
{
	if (code)
		__atomic_add_fetch(&code->object.references, 1, __ATOMIC_RELAXED);
}

static void drop(struct code *code)
{
	while (code && LOAD(code->object.references)) {
		/* Without its last reference, it may at once become another's. */
		struct code *program = code->program;
		const void *handle = code->object.handle;
		const bool announced = LOAD(code->audience) == LOAD(audience);

		if (__atomic_sub_fetch(&code->object.references, 1, __ATOMIC_ACQ_REL))
			return;
		if (!program && announced)
			write_program(OPTRACE_CODE_UNLOAD, handle);
		code = program;
	}
}

static struct code *add(struct opencl_objects *objects, void *handle, struct code *program)
{
	struct code *code;

	if (!handle)
		return NULL;
	pthread_mutex_lock(&opencl_lock);
	code = opencl_add(objects, handle, sizeof(*code));
	if (code) {
		code->program = program;
		code->audience = 0;
		hold(program);
	}
	pthread_mutex_unlock(&opencl_lock);
	return code;
}

static cl_program made_program(cl_program handle)
{
	add(&programs, handle, NULL);
	return handle;
}

static cl_kernel made_kernel(cl_kernel handle)
{
	struct code *program;
	cl_program owner;

	if (!handle || !QUERY(clGetKernelInfo, handle, CL_KERNEL_PROGRAM, &owner))
		return handle;
	program = opencl_find(&programs, owner);
	if (!program || !LOAD(program->object.references))
		program = add(&programs, owner, NULL); /* an extension's function made it */
	if (program && add(&kernels, handle, program))
		opencl_announce(handle);
	return handle;
}

static cl_program from_source(cl_context context, cl_uint count, const char **texts,
			      const size_t *lengths, cl_int *status)
{
	return made_program(
		opencl_next.clCreateProgramWithSource(context, count, texts, lengths, status));
}

static cl_program from_binaries(cl_context context, cl_uint count, const cl_device_id *devices,
				const size_t *lengths, const unsigned char **binaries,
				cl_int *statuses, cl_int *status)
{
	return made_program(opencl_next.clCreateProgramWithBinary(context, count, devices, lengths,
								  binaries, statuses, status));
}

static cl_program from_intermediate(cl_context context, const void *code, size_t length,
				    cl_int *status)
{
	return made_program(opencl_next.clCreateProgramWithIL(context, code, length, status));
}

static cl_program from_built_ins(cl_context context, cl_uint count, const cl_device_id *devices,
				 const char *names, cl_int *status)
{
	return made_program(opencl_next.clCreateProgramWithBuiltInKernels(context, count, devices,
									  names, status));
}

static cl_program from_parts(cl_context context, cl_uint count, const cl_device_id *devices,
			     const char *options, cl_uint nr_parts, const cl_program *parts,
			     void (*notify)(cl_program, void *), void *data, cl_int *status)
{
	cl_program handle = opencl_next.clLinkProgram(context, count, devices, options, nr_parts,
						      parts, notify, data, status);
	const struct code *known = opencl_find(&programs, handle);

	/* @notify may have made kernels of it already. */
	return known && LOAD(known->object.references) ? handle : made_program(handle);
}

/* A program that is built in the background, or in another way, is announced with a kernel. */
static cl_int build(cl_program handle, cl_uint count, const cl_device_id *devices,
		    const char *options, void (*notify)(cl_program, void *), void *data)
{
	const cl_int status =
		opencl_next.clBuildProgram(handle, count, devices, options, notify, data);

	if (status == CL_SUCCESS && !notify)
		announce_program(opencl_find(&programs, handle));
	return status;
}

static cl_kernel create_kernel(cl_program program, const char *name, cl_int *status)
{
	return made_kernel(opencl_next.clCreateKernel(program, name, status));
}

static cl_kernel clone_kernel(cl_kernel kernel, cl_int *status)
{
	return made_kernel(opencl_next.clCloneKernel(kernel, status));
}

static cl_int create_kernels(cl_program program, cl_uint room, cl_kernel *made, cl_uint *count)
{
	cl_uint own = 0;
	cl_int status;

	count = count || !made ? count : &own;
	status = opencl_next.clCreateKernelsInProgram(program, room, made, count);
	for (cl_uint i = 0; status == CL_SUCCESS && made && i < *count && i < room; i++)
		made_kernel(made[i]);
	return status;
}

static cl_int retain_program(cl_program handle)
{
	hold(opencl_find(&programs, handle));
	return opencl_next.clRetainProgram(handle);
}

static cl_int retain_kernel(cl_kernel handle)
{
	hold(opencl_find(&kernels, handle));
	return opencl_next.clRetainKernel(handle);
}

static cl_int release_program(cl_program handle)
{
	drop(opencl_find(&programs, handle));
	return opencl_next.clReleaseProgram(handle);
}

static cl_int release_kernel(cl_kernel handle)
{
	drop(opencl_find(&kernels, handle));
	return opencl_next.clReleaseKernel(handle);
}

void opencl_hook_code(cl_icd_dispatch *table)
{
	table->clCreateProgramWithSource = from_source;
	table->clCreateProgramWithBinary = from_binaries;
	table->clCreateProgramWithIL = from_intermediate;
	table->clCreateProgramWithBuiltInKernels = from_built_ins;
	table->clLinkProgram = from_parts;
	table->clBuildProgram = build;
	table->clCreateKernel = create_kernel;
	table->clCloneKernel = clone_kernel;
	table->clCreateKernelsInProgram = create_kernels;
	table->clRetainProgram = retain_program;
	table->clRetainKernel = retain_kernel;
	table->clReleaseProgram = release_program;
	table->clReleaseKernel = release_kernel;
}
