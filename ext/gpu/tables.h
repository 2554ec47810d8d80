/*
 * What the feature stores: one table of spans for each kind, and one counted event.
 *
 * Every row begins with start, end, pid, tid and correlation. The tid is that of the thread that
 * called or launched. A launch and its work have the same pid and correlation. Then come:
 *
 *	gpu-driver-calls   name
 *	gpu-runtime-calls  name
 *	gpu-ranges         name domain
 *	gpu-transfers      operation device source queue bytes delay site
 *	gpu-dispatches     name device queue delay site grid_x grid_y grid_z
 *	                   workgroup_x workgroup_y workgroup_z private_bytes group_bytes
 *	gpu-migrations     operation device source address bytes cause
 *	gpu-scratch        operation device queue bytes
 *	gpu-scheduling     operation device queue cause
 *	gpu-code           operation name device object address bytes
 *	gpu-correlations   external
 *
 * name, domain, operation and cause are texts; the names of kernels may be mangled. site is the
 * launching stack, or in an import the launching call or marker. delay is the time from enqueueing
 * to start. device, source, queue, bytes and delay are OPD_NO_VALUE where unknown. A queue is told
 * by its pid, device and queue together. Rows are in no order. All ten tables exist, even if they
 * are empty.
 */
#ifndef EXT_GPU_TABLES_H
#define EXT_GPU_TABLES_H

#include <opscope/ext.h>

#include "record.h"

#define GPU_DRIVER_TABLE "gpu-driver-calls"
#define GPU_RUNTIME_TABLE "gpu-runtime-calls"
#define GPU_MARKER_TABLE "gpu-ranges"
#define GPU_COPY_TABLE "gpu-transfers"
#define GPU_KERNEL_TABLE "gpu-dispatches"
#define GPU_MIGRATION_TABLE "gpu-migrations"
#define GPU_SCRATCH_TABLE "gpu-scratch"
#define GPU_SCHEDULING_TABLE "gpu-scheduling"
#define GPU_CODE_TABLE "gpu-code"
#define GPU_CORRELATION_TABLE "gpu-correlations"

/* A sample for each kernel, weighing its time in ns. The kernel is the leaf, in GPU_IMAGE. */
#define GPU_EVENT "gpu-time"
#define GPU_IMAGE "[gpu]"
/* Of the call or marker above it in an import. */
#define GPU_API_IMAGE "[gpu-api]"
#define GPU_MARKER_IMAGE "[gpu-marker]"

extern const struct opd_table gpu_tables[GPU_NR_KINDS];
extern const struct opd_role gpu_hidden_roles[]; /* for a table that is not to be drawn */
extern const struct opd_ext_event gpu_event;

/* As kinds= takes them. */
extern const char *const gpu_kind_names[GPU_NR_KINDS];

#endif
