#include "daemon/multiplex.h"

/* The two times are read a moment apart on each CPU. */
#define AS_GOOD_AS_ALWAYS 0.99

/* Gives the number of the event's samples. */
static uint64_t scale_weights(struct opd_tally *tally, uint32_t event, double factor)
{
	uint64_t samples = 0;

	opd_tally_flush(tally);
	op_table_each(struct opdb_count, count, &tally->parcel.batch.counts) {
		if (count->event != event)
			continue;
		count->weight = (uint64_t)OP_MIN((double)count->weight * factor, 0x1p63);
		samples += count->samples;
	}
	return samples;
}

void opd_scale_to_turns(struct opd_turns *turns, struct opd_times now, struct opd_tally *tally,
			uint32_t event, const struct op_log *log)
{
	const struct opdb_catalog *catalog = &tally->declared;
	const char *name = opdb_text(catalog, opdb_event(catalog, event)->name);

	/* The sums go back when a CPU does, taking its events with it. */
	if (now.enabled < turns->scaled.enabled || now.running < turns->scaled.running)
		turns->scaled = now;

	const double enabled = (double)(now.enabled - turns->scaled.enabled);
	const double running = (double)(now.running - turns->scaled.running);

	if (running >= AS_GOOD_AS_ALWAYS * enabled) {
		turns->scaled = now;
		return;
	}
	if (!turns->was_told && running > 0)
		op_notice(log,
			  "%s had a counter for %.0f%% of the time, so its weights are scaled "
			  "estimates; for exact ones, use fewer events at once",
			  name, 100 * running / enabled);
	else if (!turns->was_told)
		op_notice(
			log,
			"%s has not had a counter yet; use fewer events, or stop the NMI watchdog",
			name);
	turns->was_told = true;
	if (running == 0)
		return; /* this time is made up for once it has had a turn */
	turns->scaled = now;

	const double samples = (double)scale_weights(tally, event, enabled / running);

	opd_tally_lose(tally, event, OPDB_LOST_MULTIPLEXED,
		       (uint64_t)(samples * (enabled / running - 1) + 0.5));
}
