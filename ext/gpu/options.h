/* What follows "gpu:". */
#ifndef EXT_GPU_OPTIONS_H
#define EXT_GPU_OPTIONS_H

#include <opscope/ext.h>

#define GPU_MAX_PIDS 256

struct gpu_options {
	uint32_t kinds; /* a bit for each enum gpu_kind */
	bool is_lossless;
	size_t nr_pids; /* 0 for every process */
	uint32_t pids[GPU_MAX_PIDS];
};

int gpu_options_parse(struct gpu_options *options, const char *args, struct op_error *err);
bool gpu_options_take(const struct gpu_options *options, uint32_t pid);
void gpu_help(FILE *out);

#endif
