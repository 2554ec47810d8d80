/* The gpu feature: its handlers, and the way to its other parts. */
#include "gpu.h"

#include <opscope/base.h>

#include "tables.h"
#include "view.h"

static int gpu_check(struct opd_host *host, const char *args, struct op_error *err)
{
	struct gpu_options options;

	(void)host;
	return gpu_options_parse(&options, args, err);
}

static int gpu_init(void **state, struct opd_host *host, const char *args, struct op_error *err)
{
	struct gpu *gpu = *state = calloc(1, sizeof(*gpu));

	if (!gpu)
		return op_nomem(err);
	gpu->host = host;
	if (gpu_options_parse(&gpu->options, args, err) < 0 ||
	    gpu_trail_init(&gpu->trail, host, err) < 0)
		return op_failure(err->code);
	return gpu_store_create(&gpu->store, host, err);
}

static void gpu_deinit(void *state)
{
	struct gpu *gpu = state;

	gpu_import_free(gpu->import);
	gpu_trail_free(&gpu->trail);
	gpu_store_free(gpu->store);
	free(gpu);
}

static const struct opd_ext_event *find_event(void *state, unsigned int counter)
{
	(void)state;
	return counter ? NULL : &gpu_event;
}

static const struct opd_ext_sfile_handlers sfile_handlers = {
	.size = sizeof(sfile_handlers),
	.find_counter_event = find_event,
};

static const struct opd_ext_handlers handlers = {
	.size = sizeof(handlers),
	.ext_init = gpu_init,
	.ext_deinit = gpu_deinit,
	.ext_help = gpu_help,
	.ext_print_stats = gpu_print_stats,
	.ext_attach = gpu_live_attach,
	.ext_detach = gpu_live_detach,
	.ext_sfile = &sfile_handlers,
	.ext_trans = &gpu_trail_handlers,
	.ext_views = gpu_views,
	.ext_import = &gpu_import_handlers,
	.ext_agent = &gpu_agent_handlers,
	.ext_check = gpu_check,
};

const struct opd_ext_options gpu_feature = {
	.size = sizeof(gpu_feature),
	.name = "gpu",
	.description =
		"GPU kernels, copies, API calls and markers, with the stacks that launched them",
	.handlers = &handlers,
	.joint = ",",
};
