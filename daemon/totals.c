#include "daemon/totals.h"

#include <opscope/text.h>

#include "libdb/data.h"

static bool is_loss_of_records(const char *cause)
{
	static const char *const others[] = { OPDB_LOST_FILTERED, OPDB_LOST_MULTIPLEXED,
					      OPDB_LOST_CUT,	  OPDB_LOST_UNKNOWN,
					      OPDB_LOST_BUDGET,	  OPDB_LOST_SHORTAGE };

	for (size_t i = 0; i < OP_COUNT_OF(others); i++)
		if (strcmp(cause, others[i]) == 0)
			return false;
	return true;
}

static void add_cause(struct opd_totals *totals, const char *name, uint64_t count)
{
	size_t i = 0;

	while (i < totals->nr_causes &&
	       strncmp(totals->causes[i].name, name, sizeof(totals->causes[i].name) - 1) != 0)
		i++;
	if (i == OPD_MAX_CAUSES)
		return;
	if (i == totals->nr_causes)
		op_copy_text(totals->causes[totals->nr_causes++].name,
			     sizeof(totals->causes[i].name), name);
	totals->causes[i].count += count;
}

void opd_totals_add(struct opd_totals *totals, const struct opd_totals *more)
{
	totals->samples += more->samples;
	totals->spans += more->spans;
	totals->lost += more->lost;
	totals->throttles += more->throttles;
	totals->unmapped += more->unmapped;
	for (size_t i = 0; i < more->nr_causes; i++)
		add_cause(totals, more->causes[i].name, more->causes[i].count);
}

void opd_totals_lose(struct opd_totals *totals, const char *cause, uint64_t count)
{
	if (strcmp(cause, OPDB_LOST_THROTTLED) == 0)
		totals->throttles += count;
	else if (strcmp(cause, OPDB_LOST_UNMAPPED) == 0)
		totals->unmapped += count;
	else if (is_loss_of_records(cause))
		totals->lost += count;
	add_cause(totals, cause, count);
}
