/* What a session records about the machine. */
#ifndef DAEMON_FACTS_H
#define DAEMON_FACTS_H

#include "daemon/tally.h"

/* Declares "cpu", "mhz", "kernel", "arch", "host" and "boot", where they are known. 0 or -ENOMEM.
 */
int opd_declare_facts(struct opd_tally *tally);

#endif
