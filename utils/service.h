/* What makes oprofiled a service: its configuration file, and its word to the service manager. */
#ifndef UTILS_SERVICE_H
#define UTILS_SERVICE_H

#include "daemon/notify.h"
#include "utils/recorder.h"

/* Set the first three members, and zero the rest. */
struct service {
	struct recorder *recorder;
	struct cli *cli;
	const struct op_settings *options; /* the command line's, which override the file's */

	char path[PATH_MAX];	      /* of the file; "" if there is none */
	struct op_settings *settings; /* in force */
	struct opd_notifier notifier;
	struct opd_timer pulse; /* open if it has a callback */
	bool was_failing;
};

/* Sets @service->settings, from @file too unless that is NULL. They are not yet prepared. */
int service_configure(struct service *service, const char *file, struct op_error *err);

/* Once the recorder is serving. */
int service_begin(struct service *service, struct op_error *err);

/* Reads the file again. After a failure the old settings are in force. */
int service_reload(struct service *service, struct op_error *err);

/* Before the recorder is finished; and after it is closed. */
void service_end(struct service *service);
void service_free(struct service *service);

#endif
