/*
 * When to sync, and what to do when it fails.
 *
 * There are two parcels: the tally fills one while the store has the other. A parcel that could not
 * be written is kept and offered again, and the tally's goes on growing meanwhile, so a disk that
 * is full for a while loses nothing until that reaches its ceiling.
 */
#ifndef DAEMON_SYNCER_H
#define DAEMON_SYNCER_H

#include "daemon/store.h"
#include "daemon/tally.h"
#include "daemon/worker.h"

struct opd_syncer {
	struct opd_tally *tally;
	void (*gather)(struct opd_syncer *syncer); /* brings the tally up to date */
	void (*stored)(struct opd_syncer *syncer); /* after a parcel has let go of its images */
	bool may_write;				   /* set it once there is a session to write */

	const struct op_log *log;
	const struct opd_config *config;
	struct opd_request *requests; /* oldest first */
	bool is_due;		      /* a sync is wanted, whether or not anyone has asked */
	bool is_failing;
	struct op_error failure; /* why */
	uint64_t nr_shortages;

	/* The job. */
	struct opd_worker worker;
	struct opd_store store;
	struct opd_parcel parcel;
	bool has_parcel;
	struct opd_request *serving;
	int result;
	struct op_error err;
};

/* Set the first three members, and zero the rest. Close it even after a failure. */
int opd_syncer_open(struct opd_syncer *syncer, const struct opd_config *config,
		    struct opd_loop *loop, struct op_error *err);
void opd_syncer_close(struct opd_syncer *syncer);

/* Syncs as soon as the store is free. */
void opd_syncer_sync(struct opd_syncer *syncer);
void opd_syncer_submit(struct opd_syncer *syncer, struct opd_request *request);

/* Syncs early if the tally has grown large, and stops its growth if that cannot be done. */
void opd_syncer_watch_size(struct opd_syncer *syncer);

/* For a source that can wait: hands the tally to the store, without gathering first. */
void opd_syncer_hand_over(struct opd_syncer *syncer);
bool opd_syncer_is_large(const struct opd_syncer *syncer);

/* Why samples are waiting in memory, or NULL. */
static inline const char *opd_syncer_failure(const struct opd_syncer *syncer)
{
	return syncer->is_failing ? syncer->failure.text : NULL;
}

/* Syncs, and waits for that and for every request, calling @meanwhile (if any) now and then. */
int opd_syncer_finish(struct opd_syncer *syncer, void (*meanwhile)(void *arg), void *arg,
		      struct op_error *err);

#endif
