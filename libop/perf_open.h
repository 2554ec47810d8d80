/* perf_event_open, and what its few error codes mean on this machine. */
#ifndef LIBOP_PERF_OPEN_H
#define LIBOP_PERF_OPEN_H

#include <linux/perf_event.h>
#include <sys/types.h>

#include <opscope/base.h>
#include <opscope/error.h>

struct op_perf_request {
	const char *name; /* of the event, for messages */
	struct perf_event_attr attr;
	pid_t pid; /* a thread, -1 for all, or with PERF_FLAG_PID_CGROUP a descriptor */
	int cpu;
	unsigned long flags; /* close-on-exec is always added */
};

/* Gives a descriptor or a negative errno. */
int op_perf_open(struct op_perf_request *request);

/* Fails with @code, naming the limit that refused @request, its value and the smallest fix. */
int op_perf_explain(const struct op_perf_request *request, int code, struct op_error *err);

/* The same without the event's name, so that events refused for one cause read alike. */
int op_perf_cause(const struct op_perf_request *request, int code, struct op_error *err);

/* As op_perf_explain(), for an mmap that could not lock @bytes on each CPU. */
int op_perf_explain_mmap(size_t bytes, int code, struct op_error *err);

/* The value of kernel.@name, such as "perf_event_paranoid", or @fallback. */
long long op_kernel_setting(const char *name, long long fallback);

#endif
