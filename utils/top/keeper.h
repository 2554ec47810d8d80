/*
 * A collector of optop's own: operf, in a temporary session directory.
 *
 *	optop --socket-- keeper --- operf --- the command
 *
 * The keeper is a process apart from the terminal. Once the socket closes, even by SIGKILL, it ends
 * operf and removes the directory.
 */
#ifndef UTILS_TOP_KEEPER_H
#define UTILS_TOP_KEEPER_H

#include <limits.h>

#include "libpp/list.h"

struct top_ending {
	int wait_status; /* of operf */
	size_t size;
	char output[4096]; /* the end of what it and the command wrote */
};

struct top_keeper {
	pid_t pid; /* 0 if there is none */
	int fd;	   /* readable once operf has ended */
	char dir[PATH_MAX];
	bool has_ended;
	struct top_ending ending;
};

/*
 * Runs operf with @arguments. Its output goes to standard error, or with @holds_output to the
 * ending. Call it before starting threads or blocking signals.
 */
int top_keeper_start(struct top_keeper *keeper, const struct pp_list *arguments, bool holds_output,
		     struct op_error *err);

/* Waits for the ending. */
void top_keeper_hear(struct top_keeper *keeper);

/* Ends operf and the command, and returns when the directory is gone. */
void top_keeper_stop(struct top_keeper *keeper);

#endif
