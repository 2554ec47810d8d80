/*
 * The OpenCL back end: a layer that the loader puts between a program and its drivers.
 *
 *	opencl_layer.c     the loader's entry points, and the timing of each call
 *	opencl_enqueue.c   the calls that launch work, each of which describes a command
 *	opencl_commands.c  commands in flight, and their times
 *	opencl_queues.c    queues and devices; turns profiling on, and hides that
 *	opencl_code.c      programs and kernels
 *	opencl_memory.c    the sizes of what a call names only by its address
 *	opencl_objects.c   from a driver's handle to what we know of it
 *
 * Drivers run the program's callbacks, which may come back in here. So opencl_lock is never held
 * across a call to a driver or to the service.
 */
#ifndef EXT_GPU_AGENTS_OPENCL_H
#define EXT_GPU_AGENTS_OPENCL_H

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_0_APIS
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#define CL_USE_DEPRECATED_OPENCL_2_0_APIS
#define CL_USE_DEPRECATED_OPENCL_2_2_APIS
#include <CL/cl_icd.h>
#include <pthread.h>

#include <opscope/base.h>
#include <opscope/trace_source.h>

#define LOAD(variable) __atomic_load_n(&(variable), __ATOMIC_ACQUIRE)
#define STORE(variable, value) __atomic_store_n(&(variable), (value), __ATOMIC_RELEASE)

/* A call's number is its place in the loader's table, which only ever grows. */
#define NUMBER_OF(call) ((uint32_t)(offsetof(cl_icd_dispatch, call) / sizeof(void *)))

/* Reads a property of a fixed size, and says whether that worked. */
#define QUERY(call, handle, property, into) \
	(opencl_next.call(handle, property, sizeof(__typeof__(*(into))), into, NULL) == CL_SUCCESS)

/* Makes @function the layer's entry for @call. */
#define OFFER(table, call, function) \
	((table)->call = (function), opencl_call_names[NUMBER_OF(call)] = #call)

extern cl_icd_dispatch opencl_next; /* the layer below, or the drivers */
extern const char *opencl_call_names[];
extern pthread_mutex_t opencl_lock;

void opencl_write_call(uint32_t number, uint64_t correlation, uint64_t start, uint64_t end,
		       cl_int status);

/* Answers a query as the clGet...Info() calls do. */
cl_int opencl_answer(const void *answer, size_t size, size_t room, void *value, size_t *size_out);

/* These put their functions into a table. */
void opencl_offer_enqueues(cl_icd_dispatch *table);
void opencl_hook_commands(cl_icd_dispatch *table);
void opencl_hook_queues(cl_icd_dispatch *table);
void opencl_hook_code(cl_icd_dispatch *table);
void opencl_hook_memory(cl_icd_dispatch *table);

/* Objects. They are never freed, only used again, so finding one takes no lock. */

#define OPENCL_BUCKET_BITS 10

struct opencl_object {
	struct opencl_object *next;
	void *handle;
	uint32_t references; /* at 0, it may be given to another handle */
};

struct opencl_objects {
	struct opencl_object *buckets[1 << OPENCL_BUCKET_BITS];
};

void *opencl_find(struct opencl_objects *objects, const void *handle);

/*
 * Gives @handle an object of @size bytes with one reference, or NULL for lack of memory. The rest
 * of it is zero, or as its last user left it. Hold opencl_lock.
 */
void *opencl_add(struct opencl_objects *objects, void *handle, size_t size);

/* Queues. */

struct opencl_device {
	struct opencl_device *next;
	cl_device_id handle;
	uint32_t number;
	bool has_offset;
	int64_t offset; /* from its clock to ours */
};

struct opencl_queue {
	struct opencl_object object;
	struct opencl_device *device;
	uint64_t number;
	bool out_of_order;
	bool hides_profiling;
	bool hides_list;	   /* the driver was given another list than this one: */
	cl_queue_properties *list; /* the program's, with its final 0 */
	size_t list_size;	   /* in bytes */

	/* Its commands in flight, oldest first. */
	struct opencl_command *first, **end;
	size_t count, count_after_sweep;
	struct opencl_queue *next_busy;
	bool is_busy;
};

/* NULL for lack of memory. */
struct opencl_queue *opencl_queue_of(cl_command_queue handle);

/* Commands. */

struct opencl_command {
	struct opencl_command *next;
	cl_event event;		/* we hold a reference */
	uint64_t before, after; /* the call that enqueued it */
	uint32_t epoch;
	struct opencl_device *device;
	union {
		struct optrace_record record;
		struct optrace_dispatch dispatch;
		struct optrace_copy copy;
		struct optrace_migration migration;
	};
	char name[];
};

/* Changes whenever the commands in flight are given up. Read it before enqueueing. */
extern uint32_t opencl_epoch;

/* Takes @command, and writes its record once it has run. */
void opencl_follow(struct opencl_queue *queue, struct opencl_command *command);

/* Writes the records of the commands that have run. */
void opencl_harvest(void);

/* Waits briefly for those in flight, if @wait, and counts the rest as lost. */
void opencl_settle(bool wait);

/* For a forked child, whose events are its parent's. Hold opencl_lock. */
void opencl_disown_commands(void);

/* Programs and kernels. */

/* Allocates @before zeroed bytes, followed by the name of @kernel. */
void *opencl_with_name(cl_kernel kernel, size_t before);

/* Writes the records of a kernel and its program, if the tools have not yet had them. */
void opencl_announce(cl_kernel handle);

/* There are new tools, which know of no kernel. */
void opencl_announce_anew(void);

/* Memory. */

/* The bytes from @address to the end of its shared virtual memory, or 0 if it is not in any. */
size_t opencl_shared_bytes(const void *address);

void opencl_note_mapping(const void *address, uint64_t bytes);

/* The size of the mapping that ends; 0 if it was made while dormant. */
uint64_t opencl_end_mapping(const void *address);
void opencl_forget_mappings(void);

#endif
