/* A line of live progress, on a terminal that another program may be writing to as well. */
#ifndef UTILS_PROGRESS_H
#define UTILS_PROGRESS_H

#include <opscope/base.h>

/* Whether standard error is a terminal that can show it. */
bool progress_is_wanted(void);

/* Gives false if now is not the time: see progress.c. */
bool progress_show(const char *text);
void progress_erase(void);

#endif
