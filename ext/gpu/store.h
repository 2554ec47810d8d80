/* Turns records into rows and counts, and ties device work to what launched it. */
#ifndef EXT_GPU_STORE_H
#define EXT_GPU_STORE_H

#include <opscope/ext.h>

#include "record.h"

struct gpu_store;
struct gpu_process;

/* Declares the tables and the event. Free *@result either way. */
int gpu_store_create(struct gpu_store **result, struct opd_host *host, struct op_error *err);
void gpu_store_free(struct gpu_store *store);

/*
 * For importers: the process @pid (0 if unknown), the same for every file of one opimport. The
 * first call's @app names it. It lasts as long as the store. NULL if there is no room.
 */
struct gpu_process *gpu_store_process(struct gpu_store *store, uint32_t pid, const char *app);

/*
 * Texts are copied. False, and nothing is stored, if it ends before it starts.
 *
 * An importer should add a process's calls and markers before its kernels and copies. Those are
 * then filed under the call or marker with their correlation, and get its thread and start if they
 * lack a thread or a time of enqueueing. The session's time is widened to hold each record.
 */
bool gpu_store_add(struct gpu_store *store, struct gpu_process *process,
		   const struct gpu_record *record);

/* For a running program, from its agent's start to its stop. NULL if there is no room. */
struct gpu_process *gpu_store_begin(struct gpu_store *store, struct opd_agent *agent);
void gpu_store_end(struct gpu_store *store, struct gpu_process *process);

/* Work with @correlation is to be filed under @stack, a key of the process's agent. */
void gpu_store_launch(struct gpu_store *store, struct gpu_process *process, uint64_t correlation,
		      uint64_t stack);

struct gpu_totals {
	uint64_t records[GPU_NR_KINDS];
	uint64_t without_launch; /* kernels */
};

const struct gpu_totals *gpu_store_totals(const struct gpu_store *store);

#endif
