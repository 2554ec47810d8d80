/* What /proc says about a thread whose beginning we did not see. */
#ifndef DAEMON_PROC_H
#define DAEMON_PROC_H

#include "daemon/record.h"

/* Calls @found for each mapping. Nothing is found if the thread is gone or not ours to read. */
void opd_proc_maps(uint32_t pid, uint32_t tid,
		   void (*found)(void *arg, const struct opd_mmap *mmap), void *arg);

/* @path has PATH_MAX bytes. */
bool opd_proc_program(uint32_t tid, char *path);
bool opd_proc_name(uint32_t tid, char *name, size_t size);
bool opd_proc_is_kernel_thread(uint32_t tid);
/* By CLOCK_BOOTTIME, rounded down to a tick. UINT64_MAX if there is no such thread. */
uint64_t opd_proc_birth(uint32_t tid);

/* Elsewhere, tasks of other namespaces have pid 0 too, and cannot be told from the idle ones. */
bool opd_proc_sees_all_pids(void);

#endif
