/* What can be asked of the store. Each action first stores all samples taken so far. */
#ifndef DAEMON_REQUEST_H
#define DAEMON_REQUEST_H

#include <opscope/error.h>

enum opd_action {
	OPD_DUMP,
	OPD_RESET,
	OPD_SAVE,
};

/* It must last until it is done. */
struct opd_request {
	enum opd_action action;
	const char *name; /* for OPD_SAVE */
	bool is_last;	  /* no sync follows it */
	/* Called later, from the loop or opd_collector_finish(). @err is NULL on success. */
	void (*done)(struct opd_request *request, const struct op_error *err);
	struct opd_request *next; /* the collector's */
};

#endif
