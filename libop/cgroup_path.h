/* What a cgroup's path says about those in it. */
#ifndef LIBOP_CGROUP_PATH_H
#define LIBOP_CGROUP_PATH_H

#include <limits.h>

/* As container engines show an id. */
#define OP_SHORT_CONTAINER_ID 12

/*
 * Each is "" if the path names none. Where they nest it is the innermost, but a unit within a
 * container is not the host's, and does not count.
 */
struct op_cgroup_owners {
	char container[NAME_MAX + 1]; /* its id in full, or for LXC and machined its name */
	char pod[NAME_MAX + 1];	      /* Kubernetes' uid, with dashes */
	char unit[NAME_MAX + 1];      /* systemd's: "nginx.service", "session-4.scope" */
};

void op_cgroup_owners(const char *path, struct op_cgroup_owners *owners);

#endif
