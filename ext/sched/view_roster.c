#include "view_roster.h"

static int take_thread(void *arg, const union opd_value *values)
{
	const struct sched_member key = { values[SCHED_THREAD_PID].u, values[SCHED_THREAD_TID].u,
					  .born = values[SCHED_THREAD_BORN].u };
	const uint64_t time = values[SCHED_NR_THREAD_FIELDS].u;
	struct sched_member *member = op_table_get(arg, &key);

	if (!member)
		return 1;
	if (time >= member->last_seen) {
		const char *name = values[SCHED_THREAD_NAME].text;
		const char *process = values[SCHED_THREAD_PROCESS].text;

		member->last_seen = time;
		member->name = *name || !member->name ? name : member->name;
		member->process = *process || !member->process ? process : member->process;
	}
	for (size_t i = SCHED_THREAD_RUNNING; i < SCHED_NR_THREAD_FIELDS; i++)
		sched_add(&member->sums[i], values[i].u);
	return 0;
}

static int compare_with(const struct sched_member *member, uint64_t pid, uint64_t tid,
			uint64_t born)
{
	const int by_ids = OP_COMPARE(member->pid, pid) ?: OP_COMPARE(member->tid, tid);

	return by_ids ?: OP_COMPARE(member->born, born);
}

static int by_key(const void *left, const void *right)
{
	const struct sched_member *other = right;

	return compare_with(left, other->pid, other->tid, other->born);
}

int sched_roster_read(struct sched_roster *roster, struct opd_report *report,
		      enum sched_scope scope, struct op_error *err)
{
	struct op_table *members = &roster->members;

	*members = OP_MAP(struct sched_member, name);

	const int rc = sched_each_gauge(report, &sched_tables[SCHED_THREADS], scope,
					SCHED_NR_THREAD_FIELDS, take_thread, members, err);

	if (rc)
		return rc < 0 ? rc : op_nomem(err);
	if (members->count)
		qsort(members->entries, members->count, members->entry_size, by_key);
	return 0;
}

void sched_roster_free(struct sched_roster *roster)
{
	op_table_free(&roster->members);
}

const struct sched_member *sched_roster_find(const struct sched_roster *roster, uint64_t pid,
					     uint64_t tid, uint64_t time)
{
	static const struct sched_member nobody = { .name = "", .process = "" };
	const struct sched_member *all = (const void *)roster->members.entries;
	size_t low = 0, high = roster->members.count;

	while (low < high) {
		const size_t middle = low + (high - low) / 2;

		if (compare_with(&all[middle], pid, tid, time) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low && all[low - 1].pid == pid && all[low - 1].tid == tid ? &all[low - 1] : &nobody;
}
