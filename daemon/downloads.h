/* The daemon's side of opscope-download: what has been asked for, and what came of it. */
#ifndef DAEMON_DOWNLOADS_H
#define DAEMON_DOWNLOADS_H

#include "daemon/child.h"
#include "daemon/namer.h"

enum opd_download_state {
	OPD_UNASKED,
	OPD_COMING,
	OPD_ARRIVED,
	OPD_UNAVAILABLE,
};

struct opd_downloads {
	const struct op_log *log;
	struct op_table files; /* by build-id */
	size_t nr_coming, nr_open;
	size_t room; /* for either of those */

	struct opd_child child; /* runs only while something is coming */
	struct opd_message reply;
	uint64_t last_heard, last_asked;

	unsigned int failures; /* in a row */
	uint64_t paused_until;
};

void opd_downloads_init(struct opd_downloads *downloads, const struct op_log *log);
void opd_downloads_free(struct opd_downloads *downloads);

/* For a file that has arrived, sets @fd, which lasts until the next opd_downloads_trim(). */
enum opd_download_state opd_downloads_state(struct opd_downloads *downloads, const char *build_id,
					    int *fd);

/* True if the file is now coming. Never waits. */
bool opd_downloads_ask(struct opd_downloads *downloads, const char *build_id);

/* Takes in what has arrived, and waits for the rest until @deadline, which may be past. */
void opd_downloads_collect(struct opd_downloads *downloads, uint64_t deadline);

/* Treats a file that has arrived as one that no server has. */
void opd_downloads_reject(struct opd_downloads *downloads, const char *build_id);

/* Gives up on all that is coming. */
void opd_downloads_cancel(struct opd_downloads *downloads);

/* Closes files that have not been used for a while. They can be had again from the cache. */
void opd_downloads_trim(struct opd_downloads *downloads);

#endif
