/*
 * A private folder that does not outlast us. A child process waits for our end, so the folder also
 * goes after a signal that cannot be caught, and no command needs a handler for it.
 */
#ifndef LIBPP_SCRATCH_H
#define LIBPP_SCRATCH_H

#include <limits.h>
#include <sys/types.h>

#include <opscope/base.h>
#include <opscope/error.h>

struct pp_scratch {
	char path[PATH_MAX]; /* absolute */
	int fd;
	int lifeline; /* the child waits until this is closed */
	pid_t sweeper;
};

/* Makes it in @parent, under a hidden name. Free it even after a failure. */
int pp_scratch_new(struct pp_scratch **scratch, const char *parent, struct op_error *err);
/* Removes whatever is at its path by now. Takes NULL. */
void pp_scratch_free(struct pp_scratch *scratch);

#define PP_MAX_DEPTH 128

/* Whether @path is relative, has no ".." and at most PP_MAX_DEPTH parts. */
bool pp_stays_inside(const char *path);

/* Makes the folders that lead to @path under @dir_fd. Gives 0 or a negative errno. */
int pp_make_parents(int dir_fd, const char *path);
/* Likewise, and a new private file there. Gives its descriptor or a negative errno. */
int pp_create_inside(int dir_fd, const char *path);

#endif
