/*
 * The records of a perf.data, through the pipeline and the features that claim their events.
 * Nothing is stored, and each record is a copy of its own, so that the sanitizer sees a read past
 * its end.
 */
#include "daemon/claims.h"
#include "daemon/collector_state.h"
#include "daemon/origin.h"
#include "daemon/perf_events.h"
#include "daemon/perf_file.h"
#include "ext/builtin.h"
#include "tests/fuzz/fuzz.h"

struct player {
	struct opd_collector collector; /* only its config and its pipeline are set up */
	struct opd_perf_file file;
	struct opd_origin origin;
	bool has_begun;
};

static void begin(struct player *player)
{
	struct opd_pipeline *pipeline = &player->collector.pipeline;
	struct opd_perf_header *header = &player->file.header;
	struct op_error err;

	player->has_begun = true;
	pipeline->unwinder.callers.machine = opd_perf_machine(header);
	pipeline->features.recording = header;
	opd_perf_facts(header, &pipeline->features.facts);
	op_vec_each(event, &header->events) {
		(*event)->stream.tracks_kernel = true;
		opd_offer_event(&player->collector, header, *event, &err);
	}
}

static void on_record(struct opd_perf_file *file, struct opd_perf_event *event,
		      const struct perf_event_header *record, uint64_t time)
{
	struct player *player = op_container_of(file, struct player, file);
	struct opd_pipeline *pipeline = &player->collector.pipeline;

	(void)time;
	if (!event)
		return;

	OP_AUTO_FREE struct perf_event_header *copy = malloc(record->size);

	fuzz_assert(copy);
	memcpy(copy, record, record->size);
	if (!player->has_begun)
		begin(player);
	fuzz_assert(opd_perf_declare(&file->header, event, &pipeline->tally) == 0);
	pipeline->sink.record(&pipeline->sink, &event->stream, copy, OPD_NO_CPU);
	op_vec_each(twin, &event->twins)
		pipeline->sink.record(&pipeline->sink, twin, copy, OPD_NO_CPU);
	opd_record_id(&event->stream.attr, copy);
	opd_record_time(&event->stream.attr, copy);
	opd_record_swap(&event->stream.attr, copy);
}

static int on_pause(struct opd_perf_file *file, struct op_error *err)
{
	struct opd_pipeline *pipeline =
		&op_container_of(file, struct player, file)->collector.pipeline;
	OP_AUTO(opd_parcel_free) struct opd_parcel parcel = { 0 };

	(void)err;
	opd_parcel_init(&parcel);
	opd_features_sync(&pipeline->features);
	opd_tally_take(&pipeline->tally, &parcel);
	return 0;
}

static void play(struct player *player, const uint8_t *data, size_t size)
{
	OP_AUTO_FD int fd = fuzz_memory_file(data, size);
	struct op_error err;

	fuzz_assert(lseek(fd, OPD_PERF_PIPE_HEADER, SEEK_SET) > 0);
	if (opd_perf_file_open(&player->file, fd, -1, data, &err) == 0)
		opd_perf_file_read(&player->file, &err);
	opd_unwinder_finish(&player->collector.pipeline.unwinder);
	opd_suspend_features(&player->collector);
	on_pause(&player->file, &err);
	player->collector.pipeline.features.recording = NULL;
	opd_tasks_forget_all(&player->collector.pipeline.tasks);
	opd_origin_close(&player->origin);
	opd_perf_file_close(&player->file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct op_settings settings = { .separate_thread = true };
	OP_AUTO(op_features_free) struct op_features known = { .builtins = ext_opt_table };
	struct op_log quiet = { 0 };
	struct player player = {
		.collector.config = { &settings, &known, .log = &quiet, .offline = true },
		.collector.is_sampling = true,
		.file = { .record = on_record, .pause = on_pause },
	};
	struct opd_pipeline *pipeline = &player.collector.pipeline;
	struct op_error err;

	if (!opd_perf_recognise(data, size))
		return -1;
	player.origin =
		(struct opd_origin){ &player.collector.config, &player.file.header,
				     &pipeline->images, .time = &pipeline->tally.clock.now };
	fuzz_assert(opd_pipeline_open(pipeline, &settings, false, NULL, &quiet, &err) == 0 &&
		    opd_origin_open(&player.origin, &err) == 0);
	play(&player, data, size);
	opd_pipeline_close(pipeline);
	return 0;
}
