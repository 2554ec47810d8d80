/*
 * What some calls name only by an address: shared virtual memory, which tells the direction of a
 * copy, and mappings, which tell the size of an unmap.
 */
#include <search.h>

#include "opencl.h"

struct range {
	uintptr_t start;
	uint64_t bytes;
	struct range *next; /* among the mappings */
};

static void *shared;	       /* a tree of ranges, kept even while dormant */
static struct range *mappings; /* the newest first; they may overlap */

/* Ranges that overlap are equal. */
static int compare(const void *left, const void *right)
{
	const struct range *a = left, *b = right;

	return (a->start >= b->start + b->bytes) - (b->start >= a->start + a->bytes);
}

static struct range *find_shared(const void *address, uint64_t bytes)
{
	const struct range key = { .start = (uintptr_t)address, .bytes = bytes };
	struct range **found = tfind(&key, &shared, compare);

	return found ? *found : NULL;
}

static void forget_shared(const void *address, uint64_t bytes)
{
	struct range *range;

	pthread_mutex_lock(&opencl_lock);
	while ((range = find_shared(address, bytes))) {
		tdelete(range, &shared, compare);
		free(range);
	}
	pthread_mutex_unlock(&opencl_lock);
}

size_t opencl_shared_bytes(const void *address)
{
	const struct range *range;
	size_t bytes;

	pthread_mutex_lock(&opencl_lock);
	range = find_shared(address, 1);
	bytes = range ? range->start + range->bytes - (uintptr_t)address : 0;
	pthread_mutex_unlock(&opencl_lock);
	return bytes;
}

static void *allocate(cl_context context, cl_svm_mem_flags flags, size_t size, cl_uint alignment)
{
	void *address = opencl_next.clSVMAlloc(context, flags, size, alignment);
	struct range *range = address && size ? malloc(sizeof(*range)) : NULL;
	struct range **added;

	if (!range)
		return address;
	*range = (struct range){ .start = (uintptr_t)address, .bytes = size };
	forget_shared(address, size); /* what went with its context, and was never freed */
	pthread_mutex_lock(&opencl_lock);
	added = tsearch(range, &shared, compare);
	if (!added || *added != range)
		free(range);
	pthread_mutex_unlock(&opencl_lock);
	return address;
}

static void release(cl_context context, void *address)
{
	forget_shared(address, 1);
	opencl_next.clSVMFree(context, address);
}

static cl_int enqueue_release(cl_command_queue queue, cl_uint count, void **addresses,
			      void (*releaser)(cl_command_queue, cl_uint, void **, void *),
			      void *data, cl_uint nr_waits, const cl_event *waits, cl_event *event)
{
	for (cl_uint i = 0; addresses && !releaser && i < count; i++)
		forget_shared(addresses[i], 1);
	return opencl_next.clEnqueueSVMFree(queue, count, addresses, releaser, data, nr_waits,
					    waits, event);
}

void opencl_hook_memory(cl_icd_dispatch *table)
{
	table->clSVMAlloc = allocate;
	table->clSVMFree = release;
	table->clEnqueueSVMFree = enqueue_release;
}

void opencl_note_mapping(const void *address, uint64_t bytes)
{
	struct range *mapping = malloc(sizeof(*mapping));

	if (!mapping)
		return;
	pthread_mutex_lock(&opencl_lock);
	*mapping = (struct range){ (uintptr_t)address, bytes, mappings };
	mappings = mapping;
	pthread_mutex_unlock(&opencl_lock);
}

static uint64_t remove_mapping(struct range **link)
{
	OP_AUTO_FREE struct range *mapping = *link;

	*link = mapping->next;
	return mapping->bytes;
}

uint64_t opencl_end_mapping(const void *address)
{
	struct range **link = &mappings;
	uint64_t bytes;

	pthread_mutex_lock(&opencl_lock);
	while (*link && (*link)->start != (uintptr_t)address)
		link = &(*link)->next;
	bytes = *link ? remove_mapping(link) : 0;
	pthread_mutex_unlock(&opencl_lock);
	return bytes;
}

void opencl_forget_mappings(void)
{
	pthread_mutex_lock(&opencl_lock);
	while (mappings)
		remove_mapping(&mappings);
	pthread_mutex_unlock(&opencl_lock);
}
