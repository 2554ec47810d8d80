/*
 * How a JIT compiler tells the profiler about its code. It is the interface of OProfile's library
 * of the same name. Link with -lopagent.
 *
 * A result of type int is 0, or -1 with errno; success leaves errno alone. Any thread may call
 * these, but no signal handler. A handle stays good in a forked child.
 */
#ifndef OPAGENT_H
#define OPAGENT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef void *op_agent_t;

/* The code from @vma to the next entry's was made from this line. */
struct debug_line_info {
	unsigned long vma;
	unsigned int lineno;
	const char *filename;
};

/* Gives NULL with errno on failure. No profiler need be running. */
op_agent_t op_open_agent(void);
int op_close_agent(op_agent_t agent);

/* Says that @size bytes at @vma are the function @symbol_name. @code is those bytes, or NULL. */
int op_write_native_code(op_agent_t agent, const char *symbol_name, uint64_t vma, const void *code,
			 unsigned int size);

/* Gives the source lines of the function at @code. */
int op_write_debug_line_info(op_agent_t agent, const void *code, size_t count,
			     const struct debug_line_info *lines);

/* Says that the function at @vma is gone. */
int op_unload_native_code(op_agent_t agent, uint64_t vma);

/* The version of this interface: 1.0. */
int op_major_version(void);
int op_minor_version(void);

#ifdef __cplusplus
}
#endif

#endif
