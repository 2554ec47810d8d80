/*
 * Gathers who touched which bytes of the cache lines that threads contend for.
 *
 * Accesses that pass the watch are summed in a table of at most IBS_MAX_TOUCHES entries, which is
 * emptied at each sync and whenever it is full. Each line's entries are then cut into episodes
 * wherever nothing spans a moment, as when a page goes to a new owner. An episode is stored if it
 * has rivals and IBS_MIN_EPISODE samples. So a hot line loses nothing to a flood, and a cold one is
 * never written.
 *
 * While gathering, a line is known by its physical address if there is one. It is stored under the
 * lowest process and virtual address that reached it, which outlast a move of the page.
 */
#ifndef EXT_IBS_SHARING_H
#define EXT_IBS_SHARING_H

#include <opscope/ext.h>
#include <opscope/table.h>

#include "sample.h"
#include "sharing_judge.h"

#define IBS_MAX_TOUCHES 32768
#define IBS_MIN_EPISODE 8

#define IBS_TOUCH_TABLE "ibs-line-touches"
enum {
	IBS_TOUCH_LINE_PID, /* 0 for the kernel's memory */
	IBS_TOUCH_LINE,
	IBS_TOUCH_PID,
	IBS_TOUCH_TID, /* a CPU's idle thread is 2^31 plus the CPU */
	IBS_TOUCH_CODE,
	IBS_TOUCH_DATA,
	IBS_TOUCH_OFFSET,
	IBS_TOUCH_WIDTH,
	IBS_TOUCH_READS,
	IBS_TOUCH_WRITES,
	IBS_TOUCH_TELLS_HITM,
	IBS_TOUCH_SAMPLES, /* the first that is no key */
	IBS_TOUCH_MISSES,
	IBS_TOUCH_CYCLES,
	IBS_TOUCH_HITM,
	IBS_TOUCH_DURATION, /* from the first sample to the row's time */
	IBS_TOUCH_FIELDS
};
extern const struct opd_field ibs_touch_fields[IBS_TOUCH_FIELDS];

/* What became of the data addresses. */
#define IBS_SIEVE_TABLE "ibs-line-totals"
enum {
	IBS_SIEVE_ACCESSES,
	IBS_SIEVE_PHYSICAL,
	IBS_SIEVE_STORED,
	IBS_SIEVE_EVICTED_LINES,
	IBS_SIEVE_EVICTED_SAMPLES,
	IBS_SIEVE_FIELDS
};
extern const struct opd_field ibs_sieve_fields[IBS_SIEVE_FIELDS];

struct ibs_sharing {
	struct opd_host *host;
	int touch_table, sieve_table;
	struct ibs_watch *watch;
	struct op_table touches;
	struct ibs_judge judge;
	union opd_value totals[IBS_SIEVE_FIELDS]; /* since the last sync */
};

/* Free it even if this fails. */
int ibs_sharing_init(struct ibs_sharing *sharing, struct opd_host *host, struct op_error *err);
void ibs_sharing_free(struct ibs_sharing *sharing);

/* These give 0 or -ENOMEM. */
int ibs_sharing_add(struct ibs_sharing *sharing, const struct ibs_cpu *cpu,
		    const struct transient *trans, const struct ibs_op *op);
int ibs_sharing_store(struct ibs_sharing *sharing, uint64_t now);

#endif
