/* What a child of the daemon does before it reads anything that a user could have written. */
#ifndef DAEMON_JAIL_H
#define DAEMON_JAIL_H

#include <opscope/error.h>

/* Gives up root, capabilities and every descriptor but standard input, and limits itself. */
int opd_jail_enter(struct op_error *err);

/* The same, for a child that stays in its folder, and must write files and start threads. */
int opd_jail_enter_online(struct op_error *err);

/* Gives a file to the user that root is about to become. Gives 0, or -1 with errno. */
int opd_jail_give(const char *path);

#endif
