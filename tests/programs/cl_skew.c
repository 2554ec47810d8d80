/* An OpenCL layer that gives devices a clock far from any of the host's, which gains $DRIFT. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <stdlib.h>

static cl_icd_dispatch layer;
static const cl_icd_dispatch *next;
static double drift;

static cl_int get_time(cl_event event, cl_profiling_info what, size_t room, void *value,
		       size_t *size)
{
	const cl_int status = next->clGetEventProfilingInfo(event, what, room, value, size);
	cl_ulong *time = value;

	if (status == CL_SUCCESS && time)
		*time += (1ULL << 63) + (cl_ulong)(cl_long)((double)*time * drift);
	return status;
}

cl_int clGetLayerInfo(cl_layer_info param_name, size_t param_value_size, void *param_value,
		      size_t *param_value_size_ret)
{
	if (param_name != CL_LAYER_API_VERSION || param_value_size < sizeof(cl_uint))
		return CL_INVALID_VALUE;
	*(cl_uint *)param_value = CL_LAYER_API_VERSION_100;
	if (param_value_size_ret)
		*param_value_size_ret = sizeof(cl_uint);
	return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint num_entries, const cl_icd_dispatch *target_dispatch,
		   cl_uint *num_entries_ret, const cl_icd_dispatch **layer_dispatch_ret)
{
	const char *setting = getenv("DRIFT");

	drift = setting ? strtod(setting, NULL) : 0;
	next = target_dispatch;
	layer.clGetEventProfilingInfo = get_time;
	*num_entries_ret = num_entries;
	*layer_dispatch_ret = &layer;
	return CL_SUCCESS;
}
