/* The variables by which each GPU runtime is made to load its back end. */
#include <opscope/base.h>

#include "gpu.h"

#define ROCM_TOOLS "ROCP_TOOL_LIBRARIES"

static const struct agent {
	const char *file, *variable;
	bool is_list; /* else the runtime takes one library, and another tool's is left in place */
} agents[] = {
	{ "libopscope-gpu.so", "OPSCOPE_TRACE_TOOLS", true },
	{ "libopscope-opencl.so", "OPENCL_LAYERS", true },
	{ "libopscope-nvtx.so", "NVTX_INJECTION64_PATH", false },
	{ "libopscope-cuda.so", "CUDA_INJECTION64_PATH", false },
	{ "libopscope-rocm.so", ROCM_TOOLS, true },
};

/* Of a list with a colon in it, the SDK of ROCm 6.2 to 7.0 reads only up to the last colon. */
static int add_rocm_tool(struct opd_environment *environment, const char *others, const char *path)
{
	OP_AUTO_FREE char *list = NULL;

	if (strstr(others, path))
		return environment->set(environment, ROCM_TOOLS, others);
	if (asprintf(&list, "%s:%s:", others, path) < 0) {
		list = NULL;
		return -ENOMEM;
	}
	return environment->set(environment, ROCM_TOOLS, list);
}

static int load(struct opd_environment *environment, const struct agent *agent, const char *path)
{
	const char *other = getenv(agent->variable);

	if (other && *other && strcmp(agent->variable, ROCM_TOOLS) == 0)
		return add_rocm_tool(environment, other, path);
	if (agent->is_list)
		return environment->append(environment, agent->variable, path);
	if (!other || !*other || strcmp(basename(other), agent->file) == 0)
		return environment->set(environment, agent->variable, path);
	environment->log(environment, "%s already names %s; unset it to trace with %s",
			 agent->variable, other, agent->file);
	return 0;
}

int gpu_environment(struct opd_environment *environment, const char *args, struct op_error *err)
{
	(void)args;
	for (size_t i = 0; i < OP_COUNT_OF(agents); i++) {
		const char *path = environment->find_agent(environment, agents[i].file);

		if (path && load(environment, &agents[i], path) < 0)
			return op_nomem(err);
	}
	return 0;
}
