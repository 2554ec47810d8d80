/*
 * Walking a sample's user stack. It takes registers, bytes and a callback, so it needs no kernel,
 * no process and no particular host.
 */
#ifndef LIBIMAGE_WALK_H
#define LIBIMAGE_WALK_H

#include "libimage/step.h"

enum opimg_end {
	OPIMG_GO_ON,
	OPIMG_WHOLE,
	OPIMG_COPY_ENDED,
	OPIMG_OTHER_STACK, /* a signal handler runs on a stack of its own */
	OPIMG_NO_WAY_UP,   /* neither a rule nor the frame pointer leads anywhere */
	OPIMG_CHAIN_ENDED, /* the kernel's chain stops short of a root */
	/* These are the visitor's to give. */
	OPIMG_NOT_CODE,
	OPIMG_TOO_DEEP,
	OPIMG_RULE_PENDING,
};

struct opimg_visit {
	size_t depth;	  /* 0 is the sample's own frame. A walk may go back, to do better. */
	uint64_t address; /* less one if it is a return address, so that it lies within the call */
	bool is_return;
	bool is_guess; /* it was found by the frame pointer of code that may not keep one */
};

struct opimg_walk {
	/* Notes a frame. Unless @rule is NULL, sets it to the one for that address. */
	enum opimg_end (*visit)(struct opimg_walk *walk, const struct opimg_visit *frame,
				const struct opimg_rule **rule);
	bool is_at_known_root; /* the visitor may say so of each frame */

	/* What the kernel found by frame pointers, from the sample's own address on. */
	const uint64_t *chain;
	size_t chain_size;

	/* For opimg_walk_stack() alone. */
	const struct opimg_regs *regs;
	struct opimg_stack stack;
};

/* By rules, then by frame pointers where there are none, then by the chain if it agrees. */
enum opimg_end opimg_walk_stack(struct opimg_walk *walk);

/* By the chain alone. Only the last frame's rule is asked for, to learn whether it is a root. */
enum opimg_end opimg_walk_chain(struct opimg_walk *walk);

#endif
