/*
 * What a perf.data file says about itself. All numbers are in the producer's byte order.
 *
 *	offset	size
 *	0	8	"PERFILE2", as a 64-bit number
 *	8	8	size of this header; if it is 16 this is a pipe, and records follow
 *	16	8	size of an attribute entry
 *	24	16	offset and size of the entries: a perf_event_attr, and where its ids are
 *	40	16	offset and size of the records
 *	56	16	unused
 *	72	32	a bit for each feature. After the records, an offset and a size for each.
 *
 * A pipe sends the same attributes and features as records. Whatever is damaged or missing in a
 * feature is done without.
 */
#ifndef DAEMON_PERF_HEADER_H
#define DAEMON_PERF_HEADER_H

#include <opscope/buf.h>
#include <opscope/error.h>
#include <opscope/pool.h>

#include "daemon/stream.h"

#define OPD_PERF_PIPE_HEADER 16
#define OPD_PERF_MAX_SECTION ((uint64_t)32 << 20)

struct opd_perf_event {
	struct opd_stream stream; /* its name is NULL until one is given */
	bool is_declared;
	OP_VEC(struct opd_stream) twins; /* for features that only listen */
};

struct opd_perf_pmu {
	uint32_t type;
	const char *name;
};

struct opd_perf_format {
	const char *system, *text;
};

/* A zeroed one must be given to opd_perf_header_init(). Texts are NULL if absent. */
struct opd_perf_header {
	bool is_swapped;
	bool is_directory;
	uint64_t data_offset, data_size; /* the size is 0 if perf never finished the file */
	bool lacks_features;		 /* they were cut off */

	OP_VEC(struct opd_perf_event *) events;
	struct op_table ids;
	size_t nr_ids_read; /* repeats too: events may all point at one long list */
	struct op_table build_ids;
	OP_VEC(struct opd_perf_pmu) pmus;
	OP_VEC(struct opd_perf_format) formats; /* of its tracepoints */
	const char *host, *release, *arch, *cpu, *cpuid;
	uint64_t last_sample_time;
	uint64_t wall_offset; /* from the records' clock to CLOCK_REALTIME; 0 if unknown */
	struct op_pool texts;
};

bool opd_perf_recognise(const void *head, size_t size);
/* Only for a @head that was recognised. */
bool opd_perf_is_pipe(const void *head);

void opd_perf_header_init(struct opd_perf_header *header, const void *head);
void opd_perf_header_free(struct opd_perf_header *header);

/* Reads all but the records of a file that is no pipe. */
int opd_perf_header_read(struct opd_perf_header *header, int fd, struct op_error *err);

/* Takes in one of perf's own records, if it is about these things. Returns 0 or -ENOMEM. */
int opd_perf_header_update(struct opd_perf_header *header, const struct perf_event_header *record);

struct opd_perf_event *opd_perf_event_by_id(const struct opd_perf_header *header, uint64_t id);

/* In hex. NULL if none is recorded for @path, and "" if several are. */
const char *opd_perf_build_id(const struct opd_perf_header *header, const char *path);

/* Takes in the tracing data, as far as it is sound. Returns 0 or -ENOMEM. */
int opd_perf_read_tracing(struct opd_perf_header *header, struct op_cursor in);
/* The text of the format file of the tracepoint "SYSTEM:NAME", or NULL. */
const char *opd_perf_format(const struct opd_perf_header *header, const char *name);

#endif
