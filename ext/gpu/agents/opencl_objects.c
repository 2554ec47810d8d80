/* From a driver's handle to what we know of it: chains that are added to, and never cut. */
#include "opencl.h"

static struct opencl_object **bucket_of(struct opencl_objects *objects, const void *handle)
{
	const uint64_t hash = (uintptr_t)handle * UINT64_C(0x9e3779b97f4a7c15);

	return &objects->buckets[hash >> (64 - OPENCL_BUCKET_BITS)];
}

void *opencl_find(struct opencl_objects *objects, const void *handle)
{
	struct opencl_object *object = LOAD(*bucket_of(objects, handle));

	while (object && LOAD(object->handle) != handle)
		object = object->next;
	return object;
}

void *opencl_add(struct opencl_objects *objects, void *handle, size_t size)
{
	struct opencl_object **bucket = bucket_of(objects, handle);
	struct opencl_object *object = opencl_find(objects, handle);

	for (struct opencl_object *old = *bucket; old && !object; old = old->next)
		if (LOAD(old->references) == 0)
			object = old;
	if (!object) {
		object = calloc(1, size);
		if (!object)
			return NULL;
		object->next = *bucket;
		STORE(*bucket, object);
	}
	STORE(object->references, 1);
	STORE(object->handle, handle);
	return object;
}
