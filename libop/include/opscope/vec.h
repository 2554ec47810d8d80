/*
 * Growable arrays. A zeroed one is empty, and growth moves the items. The pointer comes first, so
 * a local one can be OP_AUTO_FREE.
 */
#ifndef OPSCOPE_VEC_H
#define OPSCOPE_VEC_H

#include <opscope/base.h>

#ifdef __cplusplus
extern "C" {
#endif

#define OP_VEC(type)                  \
	struct {                      \
		__typeof__(type) *at; \
		size_t count, room;   \
	}

/* @items is the address of the array pointer. Returns 0 or -ENOMEM. */
int op_vec_grow(void *items, size_t *room, size_t wanted, size_t item_size);

#define op_vec_item_size(vec) sizeof(__typeof__(*(vec)->at))

/* Makes room for @more items. Gives 0 or -ENOMEM. */
#define op_vec_reserve(vec, more)                                               \
	((vec)->at && (vec)->room - (vec)->count >= (more)                      \
		 ? 0                                                            \
		 : op_vec_grow(&(vec)->at, &(vec)->room, (vec)->count + (more), \
			       op_vec_item_size(vec)))

/* Appends an item. Gives 0 or -ENOMEM. */
#define op_vec_push(vec, ...) \
	(op_vec_reserve(vec, 1) < 0 ? -ENOMEM : ((vec)->at[(vec)->count++] = (__VA_ARGS__), 0))

/* Moves the last item into the place of @item. */
#define op_vec_remove(vec, item) ((void)(*(item) = (vec)->at[--(vec)->count]))

#define op_vec_sort(vec, compare)                                                          \
	((vec)->count > 1 ? qsort((vec)->at, (vec)->count, op_vec_item_size(vec), compare) \
			  : (void)0)

#define op_vec_free(vec) (free((vec)->at), (vec)->at = NULL, (void)((vec)->count = (vec)->room = 0))

/* NOLINTBEGIN(bugprone-macro-parentheses): g++ warns of them around a name being declared. */
#define op_vec_each(item, vec)                         \
	for (__typeof__(*(vec)->at) *item = (vec)->at; \
	     (item) && (item) < (vec)->at + (vec)->count; (item)++)
/* NOLINTEND(bugprone-macro-parentheses) */

#ifdef __cplusplus
}
#endif

#endif
