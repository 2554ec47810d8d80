/* What /proc can tell of threads that records do not: those that were asleep before we came. */
#ifndef EXT_SCHED_CENSUS_H
#define EXT_SCHED_CENSUS_H

#include "ledger.h"

/* Just before the sources start: meets every thread that is being profiled. */
void sched_take_census(struct sched_ledger *ledger, struct sched_machine *machine);

/* Between syncs: finds the queues of long waits while they last. */
void sched_describe_long_waits(struct sched_ledger *ledger, struct sched_machine *machine,
			       uint64_t now);

/* Before a sync: looks again at the threads whose state or queue is unknown, or in doubt. */
void sched_check_census(struct sched_ledger *ledger, struct sched_machine *machine, uint64_t now);

#endif
