/*
 * A collector with what every command puts around one: its loop, its locked session directory and
 * its control socket.
 */
#ifndef UTILS_RECORDER_H
#define UTILS_RECORDER_H

#include "daemon/server.h"
#include "libop/shortage.h"
#include "utils/cli.h"

struct recorder {
	struct cli *cli; /* errors go to its err */
	struct opd_loop loop;
	struct opdb_session_dir dir;
	struct opd_config config; /* complete it before recorder_open_collector() */
	struct opd_collector *collector;
	struct opd_server server;
	char *ext_path;	 /* the search path, once a client has added to it */
	bool is_new_dir; /* we made the directory, and have not yet had a use for it */
	struct op_last_will will;
	gid_t group; /* that the settings name, or OP_NO_GROUP */
	int (*reload)(struct recorder *recorder, struct op_error *err); /* optional */

	/* What recorder_finish() found. */
	struct opd_totals totals;
	uint64_t size;
};

/* Opens the loop and locks @dir. Close the recorder even after a failure. */
int recorder_open(struct recorder *recorder, struct cli *cli, const struct op_settings *settings,
		  const char *dir);
int recorder_open_collector(struct recorder *recorder);

/* Takes requests whenever the loop runs. "shutdown" ends the loop. @flags are OP_CONTROL_*. */
int recorder_serve(struct recorder *recorder, unsigned int flags);

/* From here on, a lack of memory costs samples and not the process. */
int recorder_start(struct recorder *recorder);

/* Goes on with other @settings, which are prepared. After a failure the old ones are in force. */
int recorder_change(struct recorder *recorder, const struct op_settings *settings,
		    struct op_error *err);

/* Stores everything and gives up the directory; only then does "shutdown" get its answer. */
int recorder_finish(struct recorder *recorder);

/* What has not been stored is lost, and a directory that was made in vain is removed. */
void recorder_close(struct recorder *recorder);

#endif
