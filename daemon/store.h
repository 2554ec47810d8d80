/* The slow half of a sync: identifying binaries, naming code and writing. It has its own thread. */
#ifndef DAEMON_STORE_H
#define DAEMON_STORE_H

#include "daemon/collector_config.h"
#include "daemon/compactor.h"
#include "daemon/late_names.h"
#include "daemon/parcel.h"
#include "daemon/request.h"
#include "libdb/writer.h"

struct opd_store {
	const struct opdb_session_dir *dir;
	struct op_log log;
	bool is_live;
	struct opdb_writer *writer;
	struct opd_compactor compactor;
	struct opd_namer *namer;
	struct opd_late_names late;
	struct opdb_window window; /* of the last commit */
	struct opd_parcel *parcel; /* being stored */
};

/* Close it even after a failure. */
int opd_store_open(struct opd_store *store, const struct opd_config *config, struct op_error *err);
void opd_store_close(struct opd_store *store);

/* After a failure nothing of @parcel is stored, and it can be offered again without its images. */
int opd_store_commit(struct opd_store *store, struct opd_parcel *parcel, struct op_error *err);

/* Does what @request asks beyond a commit. */
int opd_store_serve(struct opd_store *store, const struct opd_request *request,
		    struct op_error *err);

#endif
