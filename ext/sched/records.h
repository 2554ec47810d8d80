/* From the kernel's records to what the machine is told. */
#ifndef EXT_SCHED_RECORDS_H
#define EXT_SCHED_RECORDS_H

#include "ledger.h"
#include "sources.h"

/* The feature's part of a sample. */
struct sched_sample {
	uint64_t ticket;  /* of a thread that is leaving its CPU */
	uint64_t running; /* what a sample of the clock stands for */
};

/* Set the first four members, and call sched_reader_reset(). */
struct sched_reader {
	struct opd_host *host;
	const struct sched_sources *sources;
	struct sched_machine *machine;
	struct sched_ledger *ledger;

	uint64_t last_ticket;
	/* Tracepoints give ids of the first pid namespace, and all else gives those of ours. */
	bool is_in_namespace;
	struct op_table local_ids;
	struct sched_waker outsiders[64]; /* their names cost a look in /proc */
};

/* Forgets what it has learnt about threads, and frees its memory. */
void sched_reader_reset(struct sched_reader *reader);
/* After each sync. */
void sched_reader_tidy(struct sched_reader *reader);

/* Gives OPD_KEEP if sched_read_stack() is to see the sample, or OPD_DROP. */
int sched_read_record(struct sched_reader *reader, const struct transient *trans,
		      const struct perf_event_header *record);
void sched_read_stack(struct sched_reader *reader, const struct transient *trans);
void sched_read_gap(struct sched_reader *reader, int source, uint32_t cpu, uint64_t start,
		    uint64_t end);

bool sched_is_futex_wait(uint64_t op);

#endif
