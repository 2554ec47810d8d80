/* What opcontrol's options hand to its actions. */
#ifndef UTILS_OPCONTROL_H
#define UTILS_OPCONTROL_H

#include <limits.h>

#include "utils/collect_options.h"
#include "utils/opcontrol_home.h"

struct opcontrol {
	struct collect_options options;
	struct home home;
	const char *dir;
	int action;
	bool has_setup;
	const char *verb;	     /* the action's option, which is also its request */
	char *argument;		     /* the action's */
	char *format;		     /* of the status, or NULL */
	struct op_settings settings; /* the saved ones, with the command line's over them */
};

/* Each gives an exit status, or fails with the error in the options' cli. */
int opcontrol_setup(struct opcontrol *control);
int opcontrol_start(struct opcontrol *control);
int opcontrol_start_daemon(struct opcontrol *control);
int opcontrol_request(struct opcontrol *control);
int opcontrol_attach(struct opcontrol *control);
int opcontrol_stop(struct opcontrol *control);
int opcontrol_shutdown(struct opcontrol *control);
int opcontrol_reset(struct opcontrol *control);
int opcontrol_save(struct opcontrol *control);
int opcontrol_status(struct opcontrol *control);
int opcontrol_print_env(struct opcontrol *control);
int opcontrol_list_events(struct opcontrol *control);
int opcontrol_init(struct opcontrol *control);

#endif
