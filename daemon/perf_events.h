/* A recording's events, as the session describes them. */
#ifndef DAEMON_PERF_EVENTS_H
#define DAEMON_PERF_EVENTS_H

#include "daemon/perf_header.h"
#include "daemon/tally.h"

/* Names it if the recording did not, and gives it its id in the tally. 0 or -ENOMEM. */
int opd_perf_declare(struct opd_perf_header *header, struct opd_perf_event *event,
		     struct opd_tally *tally);

/* Declares what it says of the machine, and the events that are sure to be worth listing. */
int opd_perf_declare_all(struct opd_perf_header *header, struct opd_tally *tally);

/* That of the recording's kernel, as ELF numbers them. */
unsigned int opd_perf_machine(const struct opd_perf_header *header);

void opd_perf_facts(const struct opd_perf_header *header, struct op_facts *facts);

/* NULL if the file does not say. */
const char *opd_perf_pmu_name(const struct opd_perf_header *header, uint64_t type);

#endif
