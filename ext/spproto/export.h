/* From a session to a stream of bare notifications. Its ticks are nanoseconds. */
#ifndef EXT_SPPROTO_EXPORT_H
#define EXT_SPPROTO_EXPORT_H

#include <opscope/ext.h>

#include "wire.h"

struct sp_writer {
	struct opd_report *report;
	struct op_error *err;
	FILE *out;
	size_t width;

	struct op_buf record; /* for the caller to fill */
	struct op_buf chunk;  /* the data of the notification being filled */
	uint32_t type, cpu;
	size_t round_size; /* of this type */
	uint64_t nr_records;
	bool failed; /* out of memory */
};

/* Sends the record @copies times, and empties it. */
void sp_send(struct sp_writer *writer, enum sp_type type, uint32_t cpu, uint64_t copies);
void sp_end_round(struct sp_writer *writer);

/* Each gathers all that it needs before it sends anything. */
int sp_export_stacks(struct sp_writer *writer);
int sp_export_memory(struct sp_writer *writer);
int sp_export_threads(struct sp_writer *writer);

int sp_export(struct opd_report *report, FILE *out, struct op_error *err);

#endif
