#ifndef EXT_GPU_GPU_H
#define EXT_GPU_GPU_H

#include <opscope/ext.h>

#include "import.h"
#include "live.h"
#include "options.h"
#include "store.h"
#include "trail.h"

/* The state that every handler gets. It is the same for all the files of one opimport. */
struct gpu {
	struct opd_host *host;
	struct gpu_options options;
	struct gpu_store *store;
	struct gpu_live live;
	struct gpu_trail trail;
	struct gpu_import *import;
};

extern const struct opd_ext_options gpu_feature;

int gpu_environment(struct opd_environment *environment, const char *args, struct op_error *err);

#endif
