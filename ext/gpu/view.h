/* The feature's views, and what they share. */
#ifndef EXT_GPU_VIEW_H
#define EXT_GPU_VIEW_H

#include <opscope/ext.h>

#include "tables.h"

extern const struct opd_ext_view *const gpu_views[];
extern const struct opd_ext_view gpu_kernels_view, gpu_api_view, gpu_copies_view, gpu_markers_view,
	gpu_memory_view, gpu_queues_view;

/* Fails, with the remedy, unless the feature had a part in the profile. */
int gpu_view_require(struct opd_report *report, struct op_error *err);

/* Tells the reader that there are no @things, which @kinds, as kinds= takes them, would give. */
void gpu_view_note_none(struct opd_report *report, const char *things, const char *kinds);

/* Stops short of OPD_NO_VALUE, whatever times a file claimed. */
static inline uint64_t gpu_sum(uint64_t a, uint64_t b)
{
	const uint64_t most = GPU_UNKNOWN - 1;

	return a >= most || b >= most - a ? most : a + b;
}

/* A cell of real numbers, with none in it if @whole is 0. */
static inline union opd_value gpu_ratio(double part, uint64_t whole)
{
	return (union opd_value){ .real = whole ? part / (double)whole : __builtin_nan("") };
}

static inline union opd_value gpu_percent(uint64_t part, uint64_t whole)
{
	return gpu_ratio(100 * (double)part, whole);
}

#endif
