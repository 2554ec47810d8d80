/* A list as columns, of which a narrow canvas gets fewer. */
#ifndef UTILS_TOP_TABLE_H
#define UTILS_TOP_TABLE_H

#include "utils/top/canvas.h"
#include "utils/top/model.h"

struct top_table {
	const struct top_list *list;
	const struct top_event *event;
	size_t first, room; /* the rows to show */
	size_t cursor;	    /* or SIZE_MAX */
	bool is_plain;	    /* no bars, and no padding at the ends of lines */
};

/* A heading, and a line for each row. */
void top_draw_table(struct top_canvas *canvas, const struct top_table *table);

#endif
