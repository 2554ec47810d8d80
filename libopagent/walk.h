/* What the parts of the in-process stack walker share. */
#ifndef LIBOPAGENT_WALK_H
#define LIBOPAGENT_WALK_H

#include <opscope/base.h>

#include "libopagent/link.h"

#define OPA_WORD ((intptr_t)sizeof(uintptr_t))
#define OPA_PAGE ((uintptr_t)4096) /* no machine's is smaller */

enum opa_step {
	OPA_STEP_NONE,	    /* only the frame pointer can be tried */
	OPA_STEP_SP,	    /* the base is the stack pointer */
	OPA_STEP_FP,	    /* the base is the frame pointer */
	OPA_STEP_REALIGNED, /* cfa says where, from the frame pointer, the CFA is kept */
	OPA_STEP_LEAF,	    /* as SP, but the return address is still in the link register */
	OPA_STEP_SIGNAL,
	OPA_STEP_ROOT,
	OPA_STEP_LOST, /* the row needs a register or an expression that we do not follow */
};

/* One row of call-frame information, or 0 for none. Distances are in words. */
union opa_rule {
	uint64_t word;
	struct {
		unsigned int step : 4;
		int64_t fp : 12;  /* where it is saved, from the return address; 0 if unsaved */
		int64_t cfa : 24; /* from the base */
		int64_t ra : 24;  /* the saved return address, from the base */
	};
};

_Static_assert(sizeof(union opa_rule) == sizeof(uint64_t), "a rule is cached as one word");

/* A loaded binary. */
struct opa_object {
	uintptr_t start, end;
	const uint8_t *index; /* .eh_frame_hdr, or NULL */
	uint64_t build;	      /* a hash of its build id, or 0 */
	bool is_permanent;    /* it came with the program, so it cannot be unloaded */
	bool is_loader;
};

struct opa_span {
	uintptr_t start, size;
};

static inline bool opa_span_has(struct opa_span span, uintptr_t address)
{
	return address - span.start < span.size;
}

/* walk_object.c. False, with @object empty, for generated code. */
bool opa_object_find(struct opa_object *object, uintptr_t address);

/* walk_cfi.c. The one FDE that may cover @address, or NULL; a hash of it; and its rule there. */
const uint8_t *opa_fde_find(const uint8_t *index, uintptr_t address,
			    uintptr_t *function /* or NULL */);
uint64_t opa_fde_hash(const uint8_t *fde);
union opa_rule opa_fde_rule(const uint8_t *fde, uintptr_t address);

/*
 * walk_stack.c. As much of this thread's own stack as has been seen. Any other model of TLS may
 * call malloc.
 */
#define OPA_THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))
extern OPA_THREAD_LOCAL uintptr_t opa_stack_low, opa_stack_high;

/* Asks the kernel. */
bool opa_is_readable(uintptr_t address);

/*
 * Readable memory around @address, for a frame at @sp; empty if that is not part of its stack.
 * @pc is the frame's if a rule led to @address, and 0 for a guess.
 */
struct opa_span opa_stack_around(uintptr_t address, uintptr_t sp, uintptr_t pc);

#endif
