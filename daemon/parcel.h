/* A parcel: what the tally has gathered in one window, as it is handed to the store at a sync. */
#ifndef DAEMON_PARCEL_H
#define DAEMON_PARCEL_H

#include "daemon/jit.h"
#include "daemon/logs.h"
#include "libdb/batch.h"

/* One of a batch's images, with what the store's thread needs in order to name its code. */
struct opd_parcel_image {
	struct opd_image *image; /* held; NULL for one that is known by name alone */
	struct opd_mapped_file file;
	uint64_t base;
	const struct opd_jit_stand_in *stand_in; /* if it is one; the store sets these two */
	bool is_generated;			 /* a JIT has written it, so it is no binary */
};

struct opd_parcel {
	struct opdb_batch batch;
	OP_VEC(struct opd_parcel_image) images; /* by id in the batch */
	struct opd_jit_parcel jit;
	struct opd_logs logs;
	size_t name_bytes; /* that the store has added */
};

void opd_parcel_init(struct opd_parcel *parcel);
/* Lets go of its images, whose code can then no longer be named. */
void opd_parcel_unpin(struct opd_parcel *parcel);
void opd_parcel_clear(struct opd_parcel *parcel);
void opd_parcel_free(struct opd_parcel *parcel);

/* Gives its id in the batch, or -ENOMEM. If @may_share, an equal entry that is there will do. */
int opd_parcel_add_image(struct opd_parcel *parcel, const struct opdb_image *entry, bool may_share);

static inline size_t opd_parcel_bytes(const struct opd_parcel *parcel)
{
	return opdb_batch_bytes(&parcel->batch) + parcel->logs.bytes;
}

#endif
