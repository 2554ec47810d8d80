/*
 * What a program does when memory runs out.
 *
 * libdw, libelf, popt and json-c answer a failed allocation with a crash, or as if their input had
 * lacked something. So our programs stand in front of the allocator and see every failure, whoever
 * asked. A program either ends there, or goes on and learns that its results may have gaps.
 * Sanitizers bring their own allocator, and with them none of this happens.
 */
#ifndef LIBOP_SHORTAGE_H
#define LIBOP_SHORTAGE_H

#include <opscope/base.h>

/* From now on a failure ends this process, though none that it forks, with a line and status 1. */
void op_shortage_is_fatal(const char *program);

/* As at the start. It is also for steps that must not be left half done, and all after them. */
void op_shortage_is_survived(void);

/* Whether an allocation has failed since the last call. */
bool op_shortage_take(void);

/* What must be undone before such an end. It runs on the thread that failed, and may allocate. */
struct op_last_will {
	void (*run)(struct op_last_will *will);
	struct op_last_will *older;
};

/* For the main thread. The newest runs first. Dropping one that was not added does nothing. */
void op_last_will_add(struct op_last_will *will, void (*run)(struct op_last_will *will));
void op_last_will_drop(struct op_last_will *will);

#endif
