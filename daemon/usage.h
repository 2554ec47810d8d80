/* What the collector costs: its own threads, and the programs that work for it. */
#ifndef DAEMON_USAGE_H
#define DAEMON_USAGE_H

#include <sys/types.h>

#include <opscope/base.h>

/* @command is a child that is not one of those programs, or 0. */
uint64_t opd_own_cpu_ns(pid_t command);
uint64_t opd_own_resident_bytes(pid_t command);

#endif
