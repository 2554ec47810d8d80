/*
 * What NVTX 2 and 3 expect of an injected library, declared here so that the build needs none of
 * NVIDIA's headers. tests/programs/nvtx_layout.c compares it with them.
 */
#ifndef GPU_NVTX_ABI_H
#define GPU_NVTX_ABI_H

#include <stddef.h>
#include <stdint.h>

enum {
	NVTX_ABI_CALLBACKS = 1, /* the export that is a struct nvtx_callbacks */
	NVTX_ABI_PLAIN = 1,	/* the module of the calls that take no domain */
	NVTX_ABI_DOMAINS = 5,
	NVTX_ABI_UNTRACKED = -2 /* in place of a depth */
};

enum nvtx_plain_slot {
	NVTX_SLOT_MARK_EX = 1,
	NVTX_SLOT_MARK_A,
	NVTX_SLOT_MARK_W,
	NVTX_SLOT_START_EX,
	NVTX_SLOT_START_A,
	NVTX_SLOT_START_W,
	NVTX_SLOT_END,
	NVTX_SLOT_PUSH_EX,
	NVTX_SLOT_PUSH_A,
	NVTX_SLOT_PUSH_W,
	NVTX_SLOT_POP
};

enum nvtx_domain_slot {
	NVTX_SLOT_DOMAIN_MARK = 1,
	NVTX_SLOT_DOMAIN_START,
	NVTX_SLOT_DOMAIN_END,
	NVTX_SLOT_DOMAIN_PUSH,
	NVTX_SLOT_DOMAIN_POP,
	NVTX_SLOT_REGISTER_A = 10,
	NVTX_SLOT_REGISTER_W,
	NVTX_SLOT_CREATE_A,
	NVTX_SLOT_CREATE_W
};

enum nvtx_text_type {
	NVTX_TEXT_NONE,
	NVTX_TEXT_NARROW,
	NVTX_TEXT_WIDE,
	NVTX_TEXT_REGISTERED
};

struct nvtx_event {
	uint16_t version;
	uint16_t size;
	uint32_t category;
	uint64_t colour_and_payload[3];
	int32_t text_type;
	const void *text;
};

typedef void nvtx_handler(void);

struct nvtx_callbacks {
	size_t size;
	/* Gives the places where a module's handlers go. Returns 0 if there is no such module. */
	int (*slots)(int module, nvtx_handler ****slots, unsigned int *count);
};

typedef const void *nvtx_export_fn(uint32_t which);

#endif
