/* What follows "mem:". */
#ifndef EXT_MEM_OPTIONS_H
#define EXT_MEM_OPTIONS_H

#include <opscope/ext.h>

#define MEM_MAX_PIDS 256

struct mem_options {
	bool has_heap, has_kernel;
	bool is_exact;	   /* every call of the heap is to be seen */
	bool has_sites;	   /* the kernel's allocations are to be traced */
	uint64_t interval; /* mean bytes between samples of the heap; 0 for the heap's default */
	uint64_t every;	   /* nanoseconds between snapshots */
	size_t nr_pids;	   /* 0 for every process */
	uint32_t pids[MEM_MAX_PIDS];
};

int mem_options_parse(struct mem_options *options, const char *args, struct op_error *err);
bool mem_options_take(const struct mem_options *options, uint32_t pid);
void mem_help(FILE *out);

#endif
