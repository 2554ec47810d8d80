/* What a command tells its collector. The parts of the collector read it too. */
#ifndef DAEMON_COLLECTOR_CONFIG_H
#define DAEMON_COLLECTOR_CONFIG_H

#include "libdb/session.h"
#include "libop/feature.h"
#include "libop/settings.h"

/* All that this points to must outlast the collector. */
struct opd_config {
	const struct op_settings *settings;
	struct op_features *features;
	const struct opdb_session_dir *dir; /* locked */
	struct op_log *log;
	unsigned int default_hz; /* for an event without a count */
	bool from_exec;		 /* settings->pid waits to exec; sampling begins when it does */
	bool offline;		 /* open no events: the data will come from files */
	bool is_daemon;		 /* it outlasts what it profiles */
	const struct opd_collector *predecessor; /* one that is to hand over to this, or NULL */

	/* For imports; all optional. */
	const char *root, *image_path; /* where else to look for a recording's binaries */
	/* @total is 0 if it is not known. A failure ends the import. */
	int (*progress)(void *arg, uint64_t done, uint64_t total, struct op_error *err);
	void *progress_arg;
};

#endif
