/* A tap: one stream, opened on the target, with a ring on each CPU. */
#ifndef DAEMON_TAP_H
#define DAEMON_TAP_H

#include "daemon/ring.h"
#include "daemon/stream.h"
#include "daemon/target.h"
#include "libop/log.h"
#include "libop/pmu.h"

/* A tap on one CPU. */
struct opd_port {
	struct opd_tap *tap;
	uint32_t cpu;
	struct opd_ring ring;
	OP_VEC(int) fds; /* one a subject. The first owns the ring, and the others write to it. */

	/* Both count the same losses: the first as records tell of them, the second sooner. */
	uint64_t lost_told, lost_known;
	uint64_t lost_foretold; /* as gaps, which is sooner still */
	uint64_t last_time;
	bool was_crowded;
	uint64_t nr_samples, ticks_missed;
};

struct opd_tap {
	struct opd_stream stream;
	char pmu[OP_PMU_NAME_SIZE];
	size_t ring_size, least_ring_size;
	uint64_t full_pace; /* the period or rate that was asked for, once it has been changed */
	bool enabled;
	OP_VEC(struct opd_port *) ports;
};

struct opd_taps {
	struct opd_tap **at;
	size_t count, room;
};

/* What opd_tap_open() gives when it is the rings that there is no room for. */
#define OPD_RINGS_TOO_LARGE (-ENOBUFS)

/*
 * Opens those of @cpus that the PMU has and the tap lacks, or none of them. The first time, it
 * gives up what this kernel or user cannot have, and changes the stream's attributes to match.
 */
int opd_tap_open(struct opd_tap *tap, const struct opd_target *target, const struct op_cpuset *cpus,
		 struct op_error *err);
void opd_tap_close_cpu(struct opd_tap *tap, uint32_t cpu);
void opd_tap_close(struct opd_tap *tap);

void opd_tap_enable(struct opd_tap *tap, bool enable);

/* The kernel's own counts. */
struct opd_port_reading {
	uint64_t events;
	uint64_t enabled, running; /* nanoseconds, if the stream asked for both */
	uint64_t lost;		   /* records; 0 before Linux 6.0 */
};

struct opd_port_reading opd_port_read(const struct opd_port *port);

#endif
