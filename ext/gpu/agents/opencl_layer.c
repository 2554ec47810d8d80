/* The loader's entry points, and a wrapper that times each call of opencl_calls.def. */
#include <dlfcn.h>

#include "opencl.h"

#pragma GCC visibility push(default)
#include <CL/cl_layer.h>

#ifndef CL_LAYER_PROPERTIES_LIST_END /* version 1.0.1 of the layers' interface */
cl_int clInitLayerWithProperties(cl_uint num_entries, const cl_icd_dispatch *target_dispatch,
				 cl_uint *num_entries_ret,
				 const cl_icd_dispatch **layer_dispatch_ret,
				 const cl_properties *properties);
cl_int clDeinitLayer(void);
#endif
#pragma GCC visibility pop

#define NR_CALLS (sizeof(cl_icd_dispatch) / sizeof(void *))
#define LAYER_NAME 0x4241 /* CL_LAYER_NAME, which older headers lack */

cl_icd_dispatch opencl_next;
const char *opencl_call_names[NR_CALLS];
pthread_mutex_t opencl_lock = PTHREAD_MUTEX_INITIALIZER;

static cl_icd_dispatch layer;  /* what the loader calls */
static cl_icd_dispatch hooked; /* what the wrappers call: opencl_next, but for our hooks */

void opencl_write_call(uint32_t number, uint64_t correlation, uint64_t start, uint64_t end,
		       cl_int status)
{
	const struct optrace_call call = {
		OPTRACE_RECORD(struct optrace_call, OPTRACE_KIND_RUNTIME_API),
		.record.domain = OPTRACE_DOMAIN_OPENCL,
		.record.operation = OPTRACE_CALL(OPTRACE_DOMAIN_OPENCL, number),
		.record.thread = optrace_thread(),
		.record.correlation = correlation,
		.record.start = start,
		.record.end = end,
		.record.name = opencl_call_names[number],
		.result = status,
	};

	optrace_write(&call.record);
}

cl_int opencl_answer(const void *answer, size_t size, size_t room, void *value, size_t *size_out)
{
	if (value && room < size)
		return CL_INVALID_VALUE;
	if (value && size)
		memcpy(value, answer, size);
	if (size_out)
		*size_out = size;
	return CL_SUCCESS;
}

static bool calls_are_wanted(void)
{
	return optrace_wanted() & OPTRACE_BIT(OPTRACE_KIND_RUNTIME_API);
}

/* EACH(PARAMETER, int, char) is "int a2, char a1", and EACH(ARGUMENT, int, char) is "a2, a1". */
#define PARAMETER(type, name) __typeof__(type)(name)
#define ARGUMENT(type, name) name
#define EACH_1(f, type) f(type, a1)
#define EACH_2(f, type, ...) f(type, a2), EACH_1(f, __VA_ARGS__)
#define EACH_3(f, type, ...) f(type, a3), EACH_2(f, __VA_ARGS__)
#define EACH_4(f, type, ...) f(type, a4), EACH_3(f, __VA_ARGS__)
#define EACH_5(f, type, ...) f(type, a5), EACH_4(f, __VA_ARGS__)
#define EACH_6(f, type, ...) f(type, a6), EACH_5(f, __VA_ARGS__)
#define EACH_7(f, type, ...) f(type, a7), EACH_6(f, __VA_ARGS__)
#define EACH_8(f, type, ...) f(type, a8), EACH_7(f, __VA_ARGS__)
#define EACH_9(f, type, ...) f(type, a9), EACH_8(f, __VA_ARGS__)
#define EACH_10(f, type, ...) f(type, a10), EACH_9(f, __VA_ARGS__)
#define ELEVENTH(a, b, c, d, e, f, g, h, i, j, k, ...) k
#define EACH(f, ...)                                                                           \
	ELEVENTH(__VA_ARGS__, EACH_10, EACH_9, EACH_8, EACH_7, EACH_6, EACH_5, EACH_4, EACH_3, \
		 EACH_2, EACH_1, )                                                             \
	(f, __VA_ARGS__)

/* Gives the value of @expression. @status may use that, as `result`. */
#define TIMED(call, expression, status)                                         \
	({                                                                      \
		const uint64_t start = op_now();                                \
		const __auto_type result = (expression);                        \
                                                                                \
		opencl_write_call(NUMBER_OF(call), 0, start, op_now(), status); \
		result;                                                         \
	})

#define RETURNS_STATUS(call, ...)                                                     \
	static cl_int timed_##call(EACH(PARAMETER, __VA_ARGS__))                      \
	{                                                                             \
		if (!calls_are_wanted())                                              \
			return hooked.call(EACH(ARGUMENT, __VA_ARGS__));              \
		return TIMED(call, hooked.call(EACH(ARGUMENT, __VA_ARGS__)), result); \
	}

#define RETURNS_OBJECT(call, type, ...)                                                        \
	static type timed_##call(EACH(PARAMETER, __VA_ARGS__), cl_int *status)                 \
	{                                                                                      \
		if (!calls_are_wanted())                                                       \
			return hooked.call(EACH(ARGUMENT, __VA_ARGS__), status);               \
		cl_int own = CL_SUCCESS;                                                       \
                                                                                               \
		status = status ? status : &own;                                               \
		return TIMED(call, hooked.call(EACH(ARGUMENT, __VA_ARGS__), status), *status); \
	}

#define RETURNS_POINTER(call, ...)                                                        \
	static void *timed_##call(EACH(PARAMETER, __VA_ARGS__))                           \
	{                                                                                 \
		if (!calls_are_wanted())                                                  \
			return hooked.call(EACH(ARGUMENT, __VA_ARGS__));                  \
		return TIMED(call, hooked.call(EACH(ARGUMENT, __VA_ARGS__)), CL_SUCCESS); \
	}

#include "opencl_calls.def"

#undef RETURNS_STATUS
#undef RETURNS_OBJECT
#undef RETURNS_POINTER

/* The one call without a result, and the one without a parameter. */
static void timed_clSVMFree(cl_context context, void *address)
{
	const uint64_t start = calls_are_wanted() ? op_now() : 0;

	hooked.clSVMFree(context, address);
	if (start)
		opencl_write_call(NUMBER_OF(clSVMFree), 0, start, op_now(), CL_SUCCESS);
}

static cl_int timed_clUnloadCompiler(void)
{
	if (!calls_are_wanted())
		return hooked.clUnloadCompiler();
	return TIMED(clUnloadCompiler, hooked.clUnloadCompiler(), result);
}

static void offer_calls(void)
{
#define RETURNS_STATUS(call, ...) OFFER(&layer, call, timed_##call);
#define RETURNS_OBJECT RETURNS_STATUS
#define RETURNS_POINTER RETURNS_STATUS
#include "opencl_calls.def"
	OFFER(&layer, clSVMFree, timed_clSVMFree);
	OFFER(&layer, clUnloadCompiler, timed_clUnloadCompiler);
}

static void changed(uint32_t kinds, void *data)
{
	(void)data;
	opencl_announce_anew();
	if (kinds)
		return;
	opencl_settle(false);
	opencl_forget_mappings();
}

static void flush(void *data)
{
	(void)data;
	opencl_settle(true);
}

static void lock(void)
{
	pthread_mutex_lock(&opencl_lock);
}

static void unlock(void)
{
	pthread_mutex_unlock(&opencl_lock);
}

static void enter_child(void)
{
	opencl_disown_commands();
	unlock();
}

static bool start_tracing(void)
{
	static const struct optrace_source source = {
		.size = sizeof(source),
		.flags = OPTRACE_SOURCE_FORKS,
		.changed = changed,
		.flush = flush,
	};
	enum optrace_status status = OPTRACE_NO_RESOURCES;

	if (pthread_atfork(lock, unlock, enter_child) == 0)
		status = optrace_name_calls(OPTRACE_KIND_RUNTIME_API, OPTRACE_DOMAIN_OPENCL,
					    opencl_call_names, NR_CALLS);
	if (status == OPTRACE_OK)
		status = optrace_add_source(&source);
	if (status != OPTRACE_OK)
		fprintf(stderr, "opscope: cannot trace OpenCL: %s\n", optrace_status_text(status));
	return status == OPTRACE_OK;
}

cl_int clGetLayerInfo(cl_layer_info param_name, size_t param_value_size, void *param_value,
		      size_t *param_value_size_ret)
{
	static const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
	static const char name[] = "opscope";

	if (param_name == CL_LAYER_API_VERSION)
		return opencl_answer(&version, sizeof(version), param_value_size, param_value,
				     param_value_size_ret);
	if (param_name == LAYER_NAME)
		return opencl_answer(name, sizeof(name), param_value_size, param_value,
				     param_value_size_ret);
	return CL_INVALID_VALUE;
}

/* We outlive a dlclose() of the loader, with its table, and could not be given a second one. */
static void keep_loaded(const void *loader)
{
	Dl_info about;

	if (dladdr(loader, &about) &&
	    !dlopen(about.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE))
		dlerror(); /* it is the program itself, which must not find this error */
}

/* A loader leaves out a layer that refuses. If we are listed twice, we would be our own next. */
static cl_int initialize(const void *loader, cl_uint num_entries,
			 const cl_icd_dispatch *target_dispatch, cl_uint *num_entries_ret,
			 const cl_icd_dispatch **layer_dispatch_ret)
{
	static bool started;
	const size_t count = OP_MIN(num_entries, NR_CALLS);

	if (!target_dispatch || !num_entries_ret || !layer_dispatch_ret ||
	    count <= NUMBER_OF(clSetContextDestructorCallback))
		return CL_INVALID_VALUE;
	if (__atomic_exchange_n(&started, true, __ATOMIC_ACQ_REL))
		return CL_INVALID_OPERATION;

	memcpy(&opencl_next, target_dispatch, count * sizeof(void *));
	layer = hooked = opencl_next;
	opencl_hook_commands(&hooked);
	opencl_hook_queues(&hooked);
	opencl_hook_code(&hooked);
	opencl_hook_memory(&hooked);
	offer_calls();
	opencl_offer_enqueues(&layer);
	if (!start_tracing())
		return CL_OUT_OF_RESOURCES;
	keep_loaded(loader);
	*num_entries_ret = (cl_uint)count;
	*layer_dispatch_ret = &layer;
	return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint num_entries, const cl_icd_dispatch *target_dispatch,
		   cl_uint *num_entries_ret, const cl_icd_dispatch **layer_dispatch_ret)
{
	return initialize(__builtin_return_address(0), num_entries, target_dispatch,
			  num_entries_ret, layer_dispatch_ret);
}

/* Khronos's loaders from 2026 call only this. No property is defined yet. */
cl_int clInitLayerWithProperties(cl_uint num_entries, const cl_icd_dispatch *target_dispatch,
				 cl_uint *num_entries_ret,
				 const cl_icd_dispatch **layer_dispatch_ret,
				 const cl_properties *properties)
{
	if (properties && *properties)
		return CL_INVALID_PROPERTY;
	return initialize(__builtin_return_address(0), num_entries, target_dispatch,
			  num_entries_ret, layer_dispatch_ret);
}

/* The drivers may be unloaded next, so no event may be held any longer. */
cl_int clDeinitLayer(void)
{
	opencl_settle(true);
	return CL_SUCCESS;
}
