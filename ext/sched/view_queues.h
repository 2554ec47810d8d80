/* The names that views give to what threads wait on. */
#ifndef EXT_SCHED_VIEW_QUEUES_H
#define EXT_SCHED_VIEW_QUEUES_H

#include <opscope/ext.h>

#define SCHED_QUEUE_NAME_SIZE 512

/*
 * Writes a variable or a kernel function, else "futex 0x7f2c..." and the like, else "". @kind,
 * @address and @site are as the tables have them.
 */
int sched_name_queue(char name[SCHED_QUEUE_NAME_SIZE], struct opd_report *report, const char *kind,
		     uint64_t address, uint64_t site, struct op_error *err);

#endif
