/*
 * Adds up what the machine hands over, and stores it through the host at each sync.
 *
 * It keeps one hold on every site in use, and at a sync gives up those that nothing refers to. So
 * nobody else counts holds.
 */
#ifndef EXT_SCHED_LEDGER_H
#define EXT_SCHED_LEDGER_H

#include <opscope/vec.h>

#include "machine.h"

#define SCHED_MAX_ROWS (1U << 16) /* of a gauge, in one sync */

struct sched_site {
	bool is_held, is_wanted;
	uint64_t waits, blocked, delays, runnable;
};

struct sched_ledger {
	struct sched_output output;
	struct opd_host *host;
	int tables[SCHED_NR_TABLES];
	bool keeps_swaps;
	uint32_t max_rows;

	OP_VEC(struct sched_site) sites; /* by number */
	struct op_table waits, wakers, delays;
	struct op_table parked; /* by ticket: what awaits its stack */
	uint64_t nr_swaps, nr_dropped;
};

void sched_ledger_init(struct sched_ledger *ledger, struct opd_host *host, bool keeps_swaps);
void sched_ledger_free(struct sched_ledger *ledger);
int sched_ledger_declare(struct sched_ledger *ledger, struct op_error *err);

/* Takes over a hold on @site. Gives it, or 0 for want of memory. */
uint32_t sched_ledger_keep(struct sched_ledger *ledger, uint32_t site);
/* Books what was waiting for this ticket's stack. */
void sched_ledger_place(struct sched_ledger *ledger, const struct sched_place *place);

/* Syncs @machine, and stores everything. Tickets below @overdue are no longer waited for. */
void sched_ledger_sync(struct sched_ledger *ledger, struct sched_machine *machine, uint64_t now,
		       uint64_t overdue, const char *level);

#endif
