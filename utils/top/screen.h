/* The terminal: all that knows of curses. */
#ifndef UTILS_TOP_SCREEN_H
#define UTILS_TOP_SCREEN_H

#include "libop/shortage.h"
#include "utils/top/layout.h"

/* A zeroed one is closed. */
struct top_screen {
	struct screen *curses;
	struct top_canvas canvas;
	struct top_scroll scroll;
	int attributes[TOP_NR_STYLES];
	bool is_suspended;
	struct op_last_will will;
};

/* Fails if there is no terminal that can show a screen. */
int top_screen_check(struct op_error *err);

/* The caller blocks the signals that end, stop or resize it, and calls the functions below. */
int top_screen_open(struct top_screen *screen, struct op_error *err);
void top_screen_close(struct top_screen *screen);

void top_screen_draw(struct top_screen *screen, const struct top_model *model);

/* Acts on the keys that have come. Gives 1 if one of them was to quit, else 0 or -ENOMEM. */
int top_screen_read_keys(struct top_screen *screen, struct top_model *model);

/* For SIGTSTP: gives the terminal back and stops. A SIGCONT always follows. */
void top_screen_suspend(struct top_screen *screen);
/* For SIGCONT and SIGWINCH: takes the terminal as it now is. */
void top_screen_renew(struct top_screen *screen, bool was_stopped);

#endif
