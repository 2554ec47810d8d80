#include "daemon/compactor.h"

#include <inttypes.h>
#include <malloc.h>

/* Parts come of age, and readers let go of old files, without anything being sealed. */
#define CHECK_PERIOD OPDB_MINUTE

static void *run(void *arg)
{
	struct opd_compactor *compactor = arg;

	compactor->result = opdb_compact(&compactor->compaction, &compactor->err);
	if (compactor->compaction.nr_packs)
		malloc_trim(0);
	return NULL;
}

static void tell_of_failure(struct opd_compactor *compactor, const struct op_error *err)
{
	if (err->code != compactor->last_failure)
		op_log_detail(compactor->log, "%s; trying again later", err->text);
	compactor->last_failure = err->code;
}

static void finish(struct opd_compactor *compactor)
{
	const struct opdb_compaction *done = &compactor->compaction;

	compactor->has_thread = false;
	if (compactor->result < 0)
		tell_of_failure(compactor, &compactor->err);
	else if (done->nr_packs)
		compactor->last_failure = 0;
	if (done->nr_packs || done->dropped_bytes)
		op_debug(compactor->log, OP_TOPIC_SFILE,
			 "made %u packs, and dropped %" PRIu64 " spans and %" PRIu64
			 " bytes of history",
			 done->nr_packs, done->dropped_spans, done->dropped_bytes);
}

void opd_compactor_set_budget(struct opd_compactor *compactor, const struct opdb_budget *budget)
{
	if (budget->bytes != compactor->budget.bytes || budget->age != compactor->budget.age)
		compactor->due = 0;
	compactor->budget = *budget;
}

void opd_compactor_before_commit(struct opd_compactor *compactor, struct opdb_writer *writer,
				 uint64_t now, bool can_wait)
{
	struct op_error err;

	if (!compactor->budget.bytes)
		return;

	const int rc = opdb_writer_seal(writer, &compactor->budget, now, can_wait, &err);

	if (rc < 0)
		tell_of_failure(compactor, &err);
	else if (rc > 0)
		compactor->due = 0;
}

void opd_compactor_after_commit(struct opd_compactor *compactor, const struct opdb_writer *writer,
				uint64_t now)
{
	if (compactor->has_thread && pthread_tryjoin_np(compactor->thread, NULL) == 0)
		finish(compactor);
	if (compactor->has_thread || !compactor->budget.bytes || op_now() < compactor->due)
		return;
	compactor->compaction = (struct opdb_compaction){
		.dir = compactor->compaction.dir,
		.budget = compactor->budget,
		.present = opdb_writer_present(writer, now),
	};
	/*
	 * It inherits our mask, which blocks every signal.
	 * If it cannot start, the next sync tries.
	 */
	compactor->has_thread = pthread_create(&compactor->thread, NULL, run, compactor) == 0;
	if (compactor->has_thread)
		compactor->due = op_now() + OP_MIN(CHECK_PERIOD, compactor->budget.age / 4);
}

void opd_compactor_stop(struct opd_compactor *compactor)
{
	if (!compactor->has_thread)
		return;
	compactor->compaction.should_stop = true;
	pthread_join(compactor->thread, NULL);
	finish(compactor);
	compactor->due = 0;
}
