/*
 * The machine that a recording was made on: where its kernel lay, and which of its binaries are to
 * be had here. A file of the same name is not believed; one of the same identity is.
 */
#ifndef DAEMON_ORIGIN_H
#define DAEMON_ORIGIN_H

#include "daemon/collector_config.h"
#include "daemon/perf_header.h"
#include "daemon/space.h"

/* Set the first five members, and zero the rest. */
struct opd_origin {
	const struct opd_config *config;
	const struct opd_perf_header *header;
	struct opd_images *images;
	uint64_t made; /* when the recording ended, by CLOCK_REALTIME; 0 if it is still going on */
	const uint64_t *time; /* how far it has got, by its own clock */

	struct opd_elsewhere elsewhere;
	struct opd_namer *namer;

	struct opd_image *kernel; /* held; NULL until the recording says where it is */
	uint64_t kernel_start, kernel_end, stext;
	struct opd_space *modules;

	unsigned int nr_missing, nr_trusted;
	char first_missing[256];
};

/* Makes the images look to it. Close it even after a failure. */
int opd_origin_open(struct opd_origin *origin, struct op_error *err);
void opd_origin_close(struct opd_origin *origin);

/* Takes in a mapping of the kernel, of a module, or of code that the kernel made. 0 or -ENOMEM. */
int opd_origin_map(struct opd_origin *origin, const struct opd_mmap *mmap);

/* Says what could not be found. */
void opd_origin_report(const struct opd_origin *origin, const char *path);

#endif
