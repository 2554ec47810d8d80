#include <opscope/vec.h>

int op_vec_grow(void *items, size_t *room, size_t wanted, size_t item_size)
{
	size_t grown = OP_MAX(wanted, *room + *room / 2 + 8);
	void *array;

	memcpy(&array, items, sizeof(array));
	array = reallocarray(array, grown, item_size);
	if (!array)
		return -ENOMEM;
	memcpy(items, &array, sizeof(array));
	*room = grown;
	return 0;
}
