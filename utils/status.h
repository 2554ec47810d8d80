/* What people are told about a session: opcontrol --status, and the last line of a run. */
#ifndef UTILS_STATUS_H
#define UTILS_STATUS_H

#include "daemon/collector.h"

/* Without a @collector, these are the saved settings of a daemon that is not running. */
void status_print(FILE *out, const char *dir, const struct op_settings *settings,
		  struct opd_collector *collector, uint64_t size);

/* "812 samples, 0 lost", and throttling if there was any. Returns @text. */
#define STATUS_TOTALS_SIZE 160
const char *status_format_totals(char text[STATUS_TOTALS_SIZE], const struct opd_totals *totals);

/* Gives the totals, the size and the command that shows them. @dir is NULL for the default. */
void status_summarise(const struct op_log *log, const char *dir, const struct opd_totals *totals,
		      uint64_t size);

#endif
