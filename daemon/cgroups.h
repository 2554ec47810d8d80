/*
 * Control groups. Since Linux 5.7 a sample has the id of its cgroup, and a record gives the path of
 * each new one. The paths of the others are looked up, once each. Without ids, /proc is asked.
 */
#ifndef DAEMON_CGROUPS_H
#define DAEMON_CGROUPS_H

#include <opscope/table.h>

/* Any more are unknown. Live, only those that were lately in use count. */
#define OPD_MAX_CGROUPS (1U << 16)

struct opd_cgroup {
	uint64_t id;
	uint32_t refs;
	char path[];
};

struct opd_cgroups {
	struct op_table known;
	bool is_live;
	uint64_t next_search; /* of the whole hierarchy */
};

void opd_cgroups_init(struct opd_cgroups *cgroups, bool is_live);
/* It is then empty, and may be used again. */
void opd_cgroups_free(struct opd_cgroups *cgroups);

/* Whether samples can have ids, and those are of the hierarchy in which systemd keeps units. */
bool opd_cgroups_can_sample(void);

/* For PERF_RECORD_CGROUP. */
void opd_cgroups_add(struct opd_cgroups *cgroups, uint64_t id, const char *path, uint64_t time);

/* These give NULL if it is unknown. Hold the cgroup to keep it past the next call. */
struct opd_cgroup *opd_cgroups_by_id(struct opd_cgroups *cgroups, uint64_t id, uint32_t tid,
				     uint64_t time);
struct opd_cgroup *opd_cgroups_of_thread(struct opd_cgroups *cgroups, uint32_t tid, uint64_t time);

/* Forgets those that nobody holds or has lately asked for. */
void opd_cgroups_sweep(struct opd_cgroups *cgroups, uint64_t now);

/* All three take NULL. */
static inline struct opd_cgroup *opd_cgroup_hold(struct opd_cgroup *cgroup)
{
	if (cgroup)
		cgroup->refs++;
	return cgroup;
}

void opd_cgroup_release(struct opd_cgroup *cgroup);

static inline const char *opd_cgroup_path(const struct opd_cgroup *cgroup)
{
	return cgroup ? cgroup->path : "";
}

#endif
