/* What a child of the daemon does before it reads anything that a user could have written. */
#ifndef DAEMON_JAIL_H
#define DAEMON_JAIL_H

#include "libop/error.h"

/* Gives up root, capabilities and every descriptor but standard input, and limits itself. */
int opd_jail_enter(struct op_error *err);

#endif
