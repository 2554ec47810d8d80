#include "daemon/syncer.h"

#include "libop/shortage.h"

#define EARLY_SYNC_BYTES ((size_t)4 << 20)
#define WAIT_SLICE_MS 5
#define MAX_TALLY_BYTES ((size_t)64 << 20)

static void work(struct opd_worker *worker)
{
	struct opd_syncer *syncer = op_container_of(worker, struct opd_syncer, worker);

	syncer->result = 0;
	if (syncer->has_parcel)
		syncer->result = opd_store_commit(&syncer->store, &syncer->parcel, &syncer->err);
	if (syncer->result < 0)
		return;
	syncer->has_parcel = false;
	if (syncer->serving)
		syncer->result = opd_store_serve(&syncer->store, syncer->serving, &syncer->err);
}

static void take_parcel(struct opd_syncer *syncer)
{
	syncer->gather(syncer);
	opd_parcel_clear(&syncer->parcel);
	opd_tally_take(syncer->tally, &syncer->parcel);
	syncer->tally->no_room = NULL;
}

/* The settings can change while we run, so each job is told afresh. */
static void pass_on_budget(struct opd_syncer *syncer)
{
	const struct op_settings *settings = syncer->config->settings;
	const struct opdb_budget budget = {
		.bytes = (uint64_t)(settings->max_size_kb ?: OP_DEFAULT_MAX_SIZE_KB) << 10,
		.age = (settings->max_age_s ?: OP_DEFAULT_MAX_AGE_S) * OP_SEC,
	};

	if (syncer->config->is_daemon || settings->max_size_kb)
		opd_compactor_set_budget(&syncer->store.compactor, &budget);
}

static void start_job(struct opd_syncer *syncer)
{
	struct opd_request *request = syncer->requests;

	if (syncer->worker.is_busy || (!request && !syncer->is_due))
		return;
	pass_on_budget(syncer);
	syncer->serving = NULL;
	if (request && request->action == OPD_RESET) {
		take_parcel(syncer);
		syncer->has_parcel = false;
		syncer->serving = request;
	} else if (!syncer->has_parcel) {
		if (syncer->may_write)
			take_parcel(syncer);
		syncer->has_parcel = syncer->may_write;
		syncer->serving = request;
		syncer->is_due = false;
	} else {
		syncer->gather(syncer);
		opd_tally_close_files(syncer->tally);
		syncer->stored(syncer);
	}
	opd_worker_start(&syncer->worker);
}

static void tell_of_change(struct opd_syncer *syncer)
{
	const bool is_last = syncer->requests && syncer->requests->is_last;

	if (syncer->has_parcel && !syncer->is_failing && !is_last && syncer->store.is_live)
		op_log_detail(syncer->log, "%s; samples are kept in memory meanwhile",
			      syncer->err.text);
	else if (!syncer->has_parcel && syncer->is_failing)
		op_log_detail(syncer->log, "samples are being stored again");
	syncer->is_failing = syncer->has_parcel;
	if (syncer->is_failing)
		syncer->failure = syncer->err;
}

/* Whatever was done without, in any thread, the next sync says that something was. */
static void tell_of_shortage(struct opd_syncer *syncer)
{
	if (!op_shortage_take())
		return;
	if (!syncer->nr_shortages++)
		op_notice(syncer->log,
			  "memory ran out, so the profile may have gaps; reports will say so");
	opd_tally_lose(syncer->tally, OPDB_ALL, OPDB_LOST_SHORTAGE, 1);
}

static void done(struct opd_worker *worker)
{
	struct opd_syncer *syncer = op_container_of(worker, struct opd_syncer, worker);
	struct opd_request *request = syncer->requests;
	const bool is_answered = request && (request == syncer->serving ||
					     (syncer->has_parcel && request->action != OPD_RESET));

	tell_of_change(syncer);
	tell_of_shortage(syncer);
	if (syncer->has_parcel) {
		syncer->is_due = false; /* the next tick is soon enough to try again */
		opd_parcel_unpin(&syncer->parcel);
	} else {
		opd_parcel_clear(&syncer->parcel);
	}
	syncer->stored(syncer);
	if (is_answered) {
		const struct op_error err = syncer->err;

		syncer->requests = request->next;
		request->done(request, syncer->result < 0 ? &err : NULL);
	}
	start_job(syncer);
}

int opd_syncer_open(struct opd_syncer *syncer, const struct opd_config *config,
		    struct opd_loop *loop, struct op_error *err)
{
	syncer->log = config->log;
	syncer->config = config;
	syncer->worker = (struct opd_worker){ .work = work, .done = done };
	opd_parcel_init(&syncer->parcel);
	if (opd_store_open(&syncer->store, config, err) < 0)
		return op_failure(err->code);
	return opd_worker_open(&syncer->worker, loop, err);
}

void opd_syncer_close(struct opd_syncer *syncer)
{
	opd_worker_close(&syncer->worker);
	opd_store_close(&syncer->store);
	opd_parcel_free(&syncer->parcel);
}

void opd_syncer_sync(struct opd_syncer *syncer)
{
	syncer->is_due = true;
	start_job(syncer);
}

void opd_syncer_submit(struct opd_syncer *syncer, struct opd_request *request)
{
	struct opd_request **end = &syncer->requests;

	while (*end)
		end = &(*end)->next;
	request->next = NULL;
	*end = request;
	start_job(syncer);
}

void opd_syncer_watch_size(struct opd_syncer *syncer)
{
	const size_t bytes = opd_tally_load(syncer->tally);

	if (bytes > MAX_TALLY_BYTES)
		syncer->tally->no_room = syncer->is_failing ? OPDB_LOST_WRITE : OPDB_LOST_MEMORY;
	if (bytes > EARLY_SYNC_BYTES && !syncer->is_failing)
		opd_syncer_sync(syncer);
}

bool opd_syncer_is_large(const struct opd_syncer *syncer)
{
	return opd_tally_load(syncer->tally) > EARLY_SYNC_BYTES;
}

void opd_syncer_hand_over(struct opd_syncer *syncer)
{
	if (syncer->worker.is_busy)
		opd_worker_wait(&syncer->worker);
	if (syncer->has_parcel) {
		opd_syncer_watch_size(syncer);
		return;
	}
	opd_tally_take(syncer->tally, &syncer->parcel);
	syncer->has_parcel = true;
	syncer->serving = NULL;
	opd_worker_start(&syncer->worker);
}

struct last_sync {
	struct opd_request request;
	struct op_error *err;
	int result;
};

static void note_result(struct opd_request *request, const struct op_error *err)
{
	struct last_sync *last = op_container_of(request, struct last_sync, request);

	if (!err)
		return;
	*last->err = *err;
	last->result = op_failure(err->code);
}

static int sync_and_wait(struct opd_syncer *syncer, void (*meanwhile)(void *arg), void *arg,
			 struct op_error *err)
{
	struct last_sync last = {
		.request = { .action = OPD_DUMP, .is_last = true, .done = note_result }, .err = err
	};

	opd_syncer_submit(syncer, &last.request);
	while (syncer->worker.is_busy) {
		while (meanwhile && !opd_worker_poll(&syncer->worker, WAIT_SLICE_MS))
			meanwhile(arg);
		opd_worker_wait(&syncer->worker);
	}
	return last.result;
}

int opd_syncer_finish(struct opd_syncer *syncer, void (*meanwhile)(void *arg), void *arg,
		      struct op_error *err)
{
	const uint64_t nr_shortages = syncer->nr_shortages;
	const int rc = sync_and_wait(syncer, meanwhile, arg, err);

	/* Losses that waited for memory, and the shortage itself, need one more. */
	return syncer->nr_shortages == nr_shortages ? rc
						    : sync_and_wait(syncer, meanwhile, arg, err);
}
