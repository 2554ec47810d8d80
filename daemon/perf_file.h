/* A perf.data file, pipe or directory, as its kernel records in time order and our byte order. */
#ifndef DAEMON_PERF_FILE_H
#define DAEMON_PERF_FILE_H

#include "daemon/order.h"

struct opd_perf_source {
	struct opd_perf_input input;
	uint64_t newest; /* of its records so far */
	bool has_ended;
};

/* Set the first two members, and zero the rest. It must not move. */
struct opd_perf_file {
	/* @event is NULL for a record that perf made up, which has neither ids nor a time. */
	void (*record)(struct opd_perf_file *file, struct opd_perf_event *event,
		       const struct perf_event_header *record, uint64_t time);
	/* Now and then. A failure ends the reading. */
	int (*pause)(struct opd_perf_file *file, struct op_error *err);

	struct opd_perf_header header;
	uint64_t size, size_read; /* of the records; the first is 0 if it is not known */
	uint64_t nr_unknown;	  /* records of types that we have never heard of */
	uint64_t nr_malformed;
	uint64_t lost_told; /* by the kernel's records, and not yet repeated by perf's own */
	const char *flaw;   /* "is cut off" or the like, if not all of it could be read */
	uint64_t flaw_offset;

	struct opd_chunks chunks;
	struct opd_perf_source *sources;
	size_t nr_sources;
	struct opd_order order;
};

/*
 * @head is the file's first 16 bytes. A pipe's have been read from @fd, which stays the caller's.
 * @dir is the folder whose file "data" it is, or -1. Close it even after a failure.
 */
int opd_perf_file_open(struct opd_perf_file *file, int fd, int dir, const void *head,
		       struct op_error *err);
int opd_perf_file_read(struct opd_perf_file *file, struct op_error *err);
void opd_perf_file_close(struct opd_perf_file *file);

#endif
