/* What people are told about a session: opcontrol --status, and the last line of a run. */
#ifndef UTILS_STATUS_H
#define UTILS_STATUS_H

#include "daemon/collector.h"

/* With only the first two members set, it is of a daemon that is not running. */
struct status {
	const char *dir;
	const struct op_settings *settings;

	struct opd_collector *collector;
	struct opd_totals totals;
	struct opd_health health;
	const char *store_failure;
	uint64_t session_bytes, stored_bytes, free_bytes; /* the second is of saved sessions too */
};

void status_measure(struct status *status, struct opd_collector *collector,
		    const struct opdb_session_dir *dir);

/* @format is "text" or "", "json" or "prometheus". */
int status_print(FILE *out, const struct status *status, const char *format, struct op_error *err);
void status_print_json(FILE *out, const struct status *status);
void status_print_prometheus(FILE *out, const struct status *status);

/* "812 samples, 0 lost", and throttling if there was any. Returns @text. */
#define STATUS_TOTALS_SIZE 160
const char *status_format_totals(char text[STATUS_TOTALS_SIZE], const struct opd_totals *totals);

/* Gives the totals, the size and the command that shows them. @dir is NULL for the default. */
void status_summarise(const struct op_log *log, const char *dir, const struct opd_totals *totals,
		      uint64_t size);

#endif
