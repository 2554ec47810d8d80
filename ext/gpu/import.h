/* Reading the traces that rocprofv3 and rocprof write. */
#ifndef EXT_GPU_IMPORT_H
#define EXT_GPU_IMPORT_H

#include <opscope/ext.h>

struct gpu_import;

extern const struct opd_ext_import_handlers gpu_import_handlers;

void gpu_import_free(struct gpu_import *import);

#endif
