#include "daemon/replay.h"

#include <inttypes.h>
#include <sys/stat.h>

#include <opscope/text.h>

#include "daemon/claims.h"
#include "daemon/collector_state.h"
#include "daemon/origin.h"
#include "daemon/perf_events.h"
#include "daemon/perf_file.h"
#include "libop/moment.h"

/* Of recorded time. A sync for every five seconds of it would take longer than the reading. */
#define WINDOW (60 * OP_SEC)
#define EARLY_BYTES ((uint64_t)16 << 20)
/* Each sync has features hand over all their sums, so with one at work syncs must be few. */
#define FEATURE_SYNC_BYTES ((size_t)24 << 20)
#define MAX_COUNTERS (1U << 20)

/* A counter's value when it was last read. One that threads inherit is read for each alone. */
struct reading {
	uint64_t id, tid;

	uint64_t value;
};

struct replay {
	struct opd_perf_file file;
	struct opd_origin origin;
	struct opd_collector *collector;
	struct opd_pipeline *pipeline;
	struct opd_syncer *syncer;
	const struct opd_config *config;

	bool has_begun, has_handed_over;
	struct op_error failure; /* its code is 0 until something fails */
	struct op_table readings;
	OP_VEC(struct opd_share) shares;
};

struct ksymbol_record {
	struct perf_event_header header;
	uint64_t address;
	uint32_t size;
	uint16_t type, flags;
	char name[];
};

static void check(struct replay *replay, int rc)
{
	if (rc < 0 && !replay->failure.code)
		op_set_error(&replay->failure, ENOMEM, "out of memory");
}

static int pass_on_failure(const struct replay *replay, struct op_error *err)
{
	if (replay->failure.code) {
		*err = replay->failure;
		return op_failure(err->code);
	}
	op_vec_each(feature, &replay->pipeline->features.loaded)
		if ((*feature)->has_failed)
			return opd_feature_blame(*feature, -(*feature)->failure.code, err);
	return 0;
}

/* A sample that is still parked would be counted in a later window than its own. */
static void hand_over(struct replay *replay)
{
	opd_unwinder_finish(&replay->pipeline->unwinder);
	opd_features_sync(&replay->pipeline->features);
	opd_syncer_hand_over(replay->syncer);
}

static uint64_t advance(struct replay *replay, struct reading now)
{
	if (replay->readings.count == MAX_COUNTERS && !op_table_find(&replay->readings, &now))
		return 0;

	struct reading *last = op_table_get(&replay->readings, &now);
	const uint64_t before = last ? last->value : now.value;

	check(replay, last ? 0 : -ENOMEM);
	if (last)
		last->value = now.value;
	/* A counter that has gone back is that of a new thread with an old id. */
	return now.value >= before ? now.value - before : now.value;
}

/* A sample that reads counters weighs what each has counted since the last. */
static void weigh(const struct opd_stream *stream, struct opd_sample *sample)
{
	struct replay *replay = stream->owner;
	struct opd_perf_header *header = &replay->file.header;
	const bool is_by_thread = stream->attr.inherit;

	replay->shares.count = 0;
	for (size_t i = 0; i < sample->nr_values; i++) {
		const struct opd_counter_value value = opd_sample_value(&stream->attr, sample, i);
		struct opd_perf_event *member = opd_perf_event_by_id(header, value.id);

		if (!member)
			continue;

		const uint64_t weight =
			advance(replay, (struct reading){ value.id, is_by_thread ? sample->tid : 0,
							  value.count });

		check(replay, opd_perf_declare(header, member, &replay->pipeline->tally));
		if (&member->stream == stream)
			sample->period = weight;
		else if (weight && member->is_declared && !member->stream.feature)
			check(replay,
			      op_vec_push(&replay->shares,
					  (struct opd_share){ member->stream.event, weight }));
	}
	sample->shares = replay->shares.at;
	sample->nr_shares = replay->shares.count;
}

/* In a pipe, what describes the events has come by the time that the first sample does. */
static void begin(struct replay *replay)
{
	struct opd_perf_header *header = &replay->file.header;

	replay->has_begun = true;
	replay->pipeline->unwinder.callers.machine = opd_perf_machine(header);
	replay->pipeline->features.recording = header;
	memset(replay->pipeline->last_times, 0, sizeof(replay->pipeline->last_times));
	op_vec_each(feature, &replay->pipeline->features.loaded)
		(*feature)->has_adopted = false;
	opd_perf_facts(header, &replay->pipeline->features.facts);
	check(replay, opd_tally_facts(&replay->pipeline->tally, &replay->pipeline->features.facts));
	op_vec_each(event, &header->events) {
		struct op_error err;

		if (!replay->failure.code &&
		    opd_offer_event(replay->collector, header, *event, &err) < 0)
			replay->failure = err;
	}
	check(replay, opd_perf_declare_all(header, &replay->pipeline->tally));
}

/* Unless perf paired the clocks, the last sample is taken to be as old as the file. */
static void set_clock(struct replay *replay, uint64_t time)
{
	const struct opd_perf_header *header = &replay->file.header;
	const uint64_t made = replay->origin.made ?: op_clock(CLOCK_REALTIME);
	struct opd_recorded_clock *clock = &replay->pipeline->tally.clock;

	if (!clock->start) {
		clock->start = time;
		clock->wall_offset =
			header->wall_offset ?: made - OP_MAX(header->last_sample_time, time);
	} else if (time > clock->start + WINDOW && replay->has_begun) {
		hand_over(replay);
		clock->start = time;
	}
	clock->now = OP_MAX(clock->now, time);
}

static int take_kernel_map(struct replay *replay, const struct perf_event_header *record)
{
	const struct ksymbol_record *symbol = (const void *)record;
	char name[OP_EVENT_NAME_SIZE];
	struct opd_mmap mmap = { .path = name };

	if (record->type != PERF_RECORD_KSYMBOL)
		return opd_record_mmap(record, &mmap) ? opd_origin_map(&replay->origin, &mmap) : 0;
	if (!opd_record_text(record, sizeof(*symbol)) ||
	    symbol->flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER)
		return 0;
	snprintf(name, sizeof(name), "[%.180s]", symbol->name);
	mmap.start = symbol->address;
	mmap.end = symbol->address + symbol->size;
	return mmap.start < mmap.end && !op_starts_with(name, "[kernel")
		       ? opd_origin_map(&replay->origin, &mmap)
		       : 0;
}

static void on_record(struct opd_perf_file *file, struct opd_perf_event *event,
		      const struct perf_event_header *record, uint64_t time)
{
	static const struct opd_stream made_up = { .name = "",
						   .event = OPDB_ALL,
						   .tracks_tasks = true };
	struct replay *replay = op_container_of(file, struct replay, file);
	const unsigned int mode = record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
	const bool is_map = record->type == PERF_RECORD_MMAP || record->type == PERF_RECORD_MMAP2;
	struct opd_sink *sink = &replay->pipeline->sink;

	if (time)
		set_clock(replay, time);
	if (record->type == PERF_RECORD_KSYMBOL || (is_map && mode == PERF_RECORD_MISC_KERNEL)) {
		check(replay, take_kernel_map(replay, record));
		return;
	}
	if (is_map &&
	    (mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER))
		return;
	if (!replay->has_begun && (time || record->type == PERF_RECORD_SAMPLE))
		begin(replay);
	if (record->type == PERF_RECORD_SAMPLE && !event->stream.owner) {
		check(replay, opd_perf_declare(&file->header, event, &replay->pipeline->tally));
		event->stream.owner = replay;
		event->stream.weigh =
			event->stream.attr.sample_type & PERF_SAMPLE_READ ? weigh : NULL;
	}
	if (replay->failure.code)
		return;
	sink->record(sink, event ? &event->stream : &made_up, record, OPD_NO_CPU);
	if (event)
		op_vec_each(twin, &event->twins)
			sink->record(sink, twin, record, OPD_NO_CPU);
}

static bool is_batch_full(const struct replay *replay)
{
	return replay->pipeline->features.loaded.count
		       ? opd_parcel_bytes(&replay->pipeline->tally.parcel) > FEATURE_SYNC_BYTES
		       : opd_syncer_is_large(replay->syncer);
}

static int on_pause(struct opd_perf_file *file, struct op_error *err)
{
	struct replay *replay = op_container_of(file, struct replay, file);
	const struct opd_config *config = replay->config;

	if (pass_on_failure(replay, err) < 0)
		return op_failure(err->code);
	/* An early batch has the store read the kernel's names while we go on, and not after us. */
	const bool is_early = !replay->has_handed_over && file->size_read > EARLY_BYTES &&
			      replay->origin.kernel && replay->origin.kernel->parcel_serial;

	if (is_early || is_batch_full(replay)) {
		replay->has_handed_over = true;
		hand_over(replay);
		replay->pipeline->tally.clock.start = replay->pipeline->tally.clock.now;
	}
	if (!replay->syncer->worker.is_busy && replay->syncer->has_parcel) {
		*err = replay->syncer->err;
		return op_failure(err->code);
	}
	return config->progress
		       ? config->progress(config->progress_arg, file->size_read, file->size, err)
		       : 0;
}

static void tell_of_flaws(struct replay *replay, const char *name)
{
	const struct opd_perf_file *file = &replay->file;
	const struct op_log *log = replay->config->log;
	struct opd_tally *tally = &replay->pipeline->tally;

	opd_tally_lose(tally, OPDB_ALL, OPDB_LOST_MALFORMED, file->nr_malformed);
	opd_tally_lose(tally, OPDB_ALL, OPDB_LOST_UNKNOWN, file->nr_unknown);
	if (file->nr_unknown)
		op_notice(log,
			  "%s: skipped %" PRIu64
			  " records of types that this opscope does not know",
			  name, file->nr_unknown);
	if (file->flaw) {
		opd_tally_lose(tally, OPDB_ALL, OPDB_LOST_CUT, 1);
		op_notice(log, "%s %s at byte %" PRIu64 "; what comes before has been read", name,
			  file->flaw,
			  file->flaw_offset ?: file->header.data_offset + file->size_read);
	} else if (file->header.lacks_features) {
		op_notice(log,
			  "%s is cut off after its samples, where its names and build-ids were",
			  name);
	}
	opd_origin_report(&replay->origin, name);
}

static uint64_t time_made(int fd)
{
	struct stat st;

	if (fstat(fd, &st) < 0 || !S_ISREG(st.st_mode))
		return 0;
	return op_ns_of(st.st_mtim);
}

static int play(struct replay *replay, const struct opd_recording *recording, struct op_error *err)
{
	struct opd_perf_file *file = &replay->file;

	if (opd_perf_file_open(file, recording->fd, recording->dir, recording->head, err) < 0 ||
	    opd_perf_file_read(file, err) < 0)
		return op_failure(err->code);
	if (!file->header.events.count)
		return op_fail(err, ENODATA,
			       "it ends before it has described any event; record it again");
	if (!replay->has_begun)
		begin(replay);
	opd_unwinder_finish(&replay->pipeline->unwinder);
	opd_suspend_features(replay->collector);
	tell_of_flaws(replay, recording->name);
	hand_over(replay);
	return pass_on_failure(replay, err);
}

int opd_replay(const struct opd_recording *recording, struct opd_collector *collector,
	       struct op_error *err)
{
	const struct opd_config *config = &collector->config;
	struct opd_pipeline *pipeline = &collector->pipeline;
	struct replay replay = {
		.file = { .record = on_record, .pause = on_pause },
		.origin = { config, &replay.file.header, &pipeline->images,
			    .made = time_made(recording->fd), .time = &pipeline->tally.clock.now },
		.pipeline = pipeline,
		.collector = collector,
		.syncer = &collector->syncer,
		.config = config,
		.readings = OP_MAP(struct reading, value),
	};

	pipeline->tally.clock = (struct opd_recorded_clock){ 0 };

	int rc = opd_origin_open(&replay.origin, err) ?: opd_resume_features(collector, err);

	rc = rc ?: play(&replay, recording, err);
	opd_unwinder_finish(&pipeline->unwinder);
	pipeline->features.recording = NULL;
	opd_tasks_forget_all(&pipeline->tasks);
	opd_origin_close(&replay.origin);
	opd_perf_file_close(&replay.file);
	op_table_free(&replay.readings);
	op_vec_free(&replay.shares);
	return rc < 0 ? op_fail_within(err, "cannot import %s", recording->name) : 0;
}
