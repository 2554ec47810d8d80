/* The model as a whole screen, or as a frame of plain text. */
#ifndef UTILS_TOP_LAYOUT_H
#define UTILS_TOP_LAYOUT_H

#include "utils/top/canvas.h"
#include "utils/top/model.h"

/* The part of the list that is in sight. Drawing scrolls it to the cursor. */
struct top_scroll {
	size_t first, room;
};

void top_draw_screen(struct top_canvas *canvas, const struct top_model *model,
		     struct top_scroll *scroll);

/* Prints up to @limit applications, unless the model skips them, and symbols. 0 or -ENOMEM. */
int top_print_frame(struct top_model *model, size_t limit);

#endif
