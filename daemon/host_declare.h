/*
 * The host's functions by which a feature says what it has and wants. Each is the member of struct
 * opd_host of the same name.
 */
#ifndef DAEMON_HOST_DECLARE_H
#define DAEMON_HOST_DECLARE_H

#include <opscope/ext.h>

/* A row begins with the cells that its table's kind has. The feature's own follow. */
#define OPD_NR_SPAN_CELLS 5
#define OPD_NR_GAUGE_CELLS 1

int opd_host_declare_event(struct opd_host *host, unsigned int counter, uint64_t period,
			   struct op_error *err);
int opd_host_declare_transient(struct opd_host *host, size_t ext_size, struct op_error *err);
int opd_host_declare_table(struct opd_host *host, const struct opd_table *theirs,
			   struct op_error *err);
int opd_host_add_source(struct opd_host *host, const struct opd_source *theirs,
			struct op_error *err);
int opd_host_try_source(struct opd_host *host, const struct opd_source *theirs,
			struct op_error *err);

#endif
