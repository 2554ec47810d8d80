/* The host's functions for sites. Each is the member of struct opd_host of the same name. */
#ifndef DAEMON_HOST_SITES_H
#define DAEMON_HOST_SITES_H

#include "daemon/features.h"

uint32_t opd_host_hold_site(struct opd_host *host, const struct transient *trans,
			    unsigned int flags);
uint32_t opd_host_hold_stack(struct opd_host *host, const struct opd_stack *theirs);
uint32_t opd_host_hold_named_site(struct opd_host *host, uint32_t caller, const char *image,
				  const char *symbol);
uint32_t opd_host_hold_data_site(struct opd_host *host, uint32_t pid, uint64_t address);
int opd_host_place_file(struct opd_host *host, const char *path, uint64_t address, bool is_shift,
			struct op_error *err);
uint32_t opd_host_keep_site(struct opd_host *host, uint32_t site);
void opd_host_release_site(struct opd_host *host, uint32_t site);
const char *opd_host_thread_name(struct opd_host *host, uint32_t pid, uint32_t tid);

/* False for 0, and for any other site that the feature does not hold, which makes it fail. */
bool opd_feature_holds(struct opd_feature *feature, uint64_t site);

/* As hold_stack, in a process that may have ended. @cut is why it stops, if it is truncated. */
uint32_t opd_feature_hold_stack(struct opd_feature *feature, struct opd_process *process,
				const struct opd_stack *stack, enum opdb_cut cut);

#endif
