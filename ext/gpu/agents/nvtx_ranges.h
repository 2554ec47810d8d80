/* The markers behind NVTX's calls. Any thread may call these, and none changes errno. */
#ifndef GPU_NVTX_RANGES_H
#define GPU_NVTX_RANGES_H

#include <stdbool.h>
#include <stdint.h>

#include "nvtx_abi.h"

/* What a call says of its marker. The text is read only while markers are wanted. */
struct nvtx_label {
	const char *domain; /* from nvtx_keep(), or NULL for the default one */
	const void *text;
	int32_t text_type; /* enum nvtx_text_type */
	uint32_t category;
};

/* Joins the tracing service. Call it once, before the others. */
bool nvtx_begin(void);

/* The handle for a domain or a registered string: one lasting UTF-8 copy of each distinct text. */
const char *nvtx_keep(const void *text, enum nvtx_text_type type);

void nvtx_mark(const struct nvtx_label *label);

/* These give the range's depth within its thread and domain, from 0, or a negative number. */
int nvtx_push(const struct nvtx_label *label);
int nvtx_pop(const char *domain);

uint64_t nvtx_start(const struct nvtx_label *label);
void nvtx_end(uint64_t id);

#endif
