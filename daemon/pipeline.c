#include "daemon/pipeline.h"

#include <inttypes.h>

static void lose(struct opd_pipeline *pipeline, const struct opd_stream *stream, const char *cause,
		 uint64_t count)
{
	const struct opd_feature *feature = stream->feature;

	if (stream->is_twin)
		return;
	if (stream->tracks_kernel) {
		opd_ksymbols_doubt(&pipeline->images.ksymbols);
		cause = OPDB_LOST_TRACKING;
	}
	opd_tally_lose(&pipeline->tally, feature ? opd_feature_loss_event(feature) : stream->event,
		       cause, count);
}

static unsigned int mode_of(const struct perf_event_header *record)
{
	return record->misc & PERF_RECORD_MISC_CPUMODE_MASK;
}

static struct transient make_transient(const struct opd_stream *stream,
				       const struct perf_event_header *record,
				       const struct opd_sample *sample)
{
	return (struct transient){
		.size = sizeof(struct transient),
		.source = stream->feature ? stream->source : -1,
		.in_kernel = mode_of(record) == PERF_RECORD_MISC_KERNEL,
		.pid = sample->pid,
		.tid = sample->tid,
		.cpu = sample->cpu,
		.time = sample->time,
		.pc = sample->ip,
		.period = sample->period,
		.addr = sample->addr,
		.phys_addr = sample->phys_addr,
		.latency = sample->weight,
		.data_src = sample->data_src,
		.raw = sample->raw,
		.raw_size = sample->raw_size,
		.attr = &stream->attr,
	};
}

static struct opd_place find_leaf(struct opd_pipeline *pipeline, struct opd_thread *thread,
				  const struct transient *trans, unsigned int mode)
{
	struct opd_image *const *fixed = pipeline->images.fixed;

	if (trans->in_kernel)
		return opd_images_kernel_place(&pipeline->images, trans->pc, trans->time);
	if (mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER)
		return (struct opd_place){ fixed[OPD_IMAGE_GUEST], 0 };
	if (mode == PERF_RECORD_MISC_HYPERVISOR)
		return (struct opd_place){ fixed[OPD_IMAGE_HYPERVISOR], 0 };

	const struct opd_map *map =
		opd_tasks_find_map(&pipeline->tasks, thread, trans->pc, trans->time);

	return map ? opd_map_place(map, trans->pc)
		   : (struct opd_place){ fixed[OPD_IMAGE_UNKNOWN], 0 };
}

static void count_hit(struct opd_pipeline *pipeline, const struct opd_passage *passage)
{
	const struct opd_stream *stream = passage->stream;
	const struct opd_sample *sample = passage->trace.sample;
	struct transient *trans = passage->trans;
	struct opd_hit *hit = passage->hit;

	trans->raw = NULL;
	trans->raw_size = 0;
	trans->attr = &stream->attr;
	trans->event = stream->feature ? NULL : stream->name;
	trans->app = hit->process->app->path;
	trans->image = hit->leaf.image->path;
	trans->offset = hit->leaf.offset;
	op_debug(pipeline->log, OP_TOPIC_SAMPLES,
		 "%s: %u/%u on CPU %u in %s+0x%" PRIx64 ", %zu callers", stream->name, trans->pid,
		 trans->tid, trans->cpu, trans->image, trans->offset, hit->depth);
	if (stream->feature) {
		opd_feature_sample(stream->feature, trans, hit);
		pipeline->tally.totals.samples += !pipeline->tally.no_room && !stream->is_twin;
	} else if (opd_features_observe(&pipeline->features, trans, hit) == OPD_KEEP) {
		opd_tally_hit(&pipeline->tally, hit, stream->event, trans->period);
		pipeline->tally.totals.samples += hit->has_key;
		if (stream->spared)
			lose(pipeline, stream, OPDB_LOST_BUDGET, stream->spared);
	} else {
		lose(pipeline, stream, OPDB_LOST_FILTERED, 1);
	}
	for (size_t i = 0; i < sample->nr_shares; i++)
		opd_tally_share(&pipeline->tally, hit, sample->shares[i]);
}

static void on_unwound(struct opd_unwinder *unwinder, const struct opd_passage *passage)
{
	count_hit(op_container_of(unwinder, struct opd_pipeline, unwinder), passage);
}

static void handle_sample(struct opd_pipeline *pipeline, const struct opd_stream *stream,
			  const struct perf_event_header *record, const struct opd_sample *sample)
{
	struct transient trans = make_transient(stream, record, sample);

	if (stream->feature && opd_feature_decode(stream->feature, &trans, record) != OPD_KEEP)
		return;

	struct opd_thread *thread =
		opd_tasks_sampled(&pipeline->tasks, sample->pid, sample->tid,
				  mode_of(record) == PERF_RECORD_MISC_USER, sample->time);

	if (!thread) {
		lose(pipeline, stream, OPDB_LOST_MEMORY, 1);
		return;
	}

	opd_tasks_find_cgroup(&pipeline->tasks, thread, sample->cgroup, sample->time);

	struct opd_hit hit = {
		.process = thread->process,
		.cgroup = thread->process->cgroup,
		.tid = sample->tid,
		.cpu = sample->cpu,
		.time = sample->time,
		.leaf = find_leaf(pipeline, thread, &trans, mode_of(record)),
	};

	if (!hit.leaf.image->is_wanted && !hit.process->app->is_wanted) {
		lose(pipeline, stream, OPDB_LOST_FILTERED, 1);
		return;
	}
	if (pipeline->settings->separate_thread)
		hit.thread_name = opd_thread_name(&pipeline->tasks, thread);
	if (mode_of(record) == PERF_RECORD_MISC_USER)
		hit.process->is_in_exec = false;

	const struct opd_passage passage = {
		.stream = stream,
		.trace = { &stream->attr, sample, hit.process->space, hit.process->is_in_exec,
			   mode_of(record) == PERF_RECORD_MISC_KERNEL },
		.trans = &trans,
		.ext_size = stream->feature ? stream->feature->ext_size : 0,
		.hit = &hit,
	};

	struct opd_callers *callers = &pipeline->unwinder.callers;

	if (callers->max_depth && (sample->chain_size || sample->regs)) {
		opd_unwinder_submit(&pipeline->unwinder, &passage);
		return;
	}
	if (sample->chain_size) {
		opd_callers_find_in_kernel(callers, sample);
		hit.callers = callers->at;
		hit.depth = callers->depth;
	}
	count_hit(pipeline, &passage);
}

/*
 * These three give 0, -ENOMEM or -EBADMSG. They pass over pid 0, which stands for every task
 * outside our pid namespace.
 */
static int handle_task(struct opd_pipeline *pipeline, const struct perf_event_header *header,
		       uint64_t time)
{
	struct opd_task_record record;
	int rc = 0;

	if (header->size < sizeof(record))
		return -EBADMSG;
	memcpy(&record, header, sizeof(record));
	record.time = time ?: record.time;
	if (!record.pid)
		return 0;
	if (header->type == PERF_RECORD_FORK)
		rc = opd_tasks_fork(&pipeline->tasks, &record);
	else
		opd_tasks_exit(&pipeline->tasks, &record);
	opd_features_task(&pipeline->features, &record);
	return rc;
}

static int handle_comm(struct opd_pipeline *pipeline, const struct perf_event_header *header,
		       uint64_t time)
{
	const struct opd_comm_record *record = (const void *)header;
	const char *name = opd_record_text(header, sizeof(*record));

	if (!name)
		return -EBADMSG;
	if (!record->pid)
		return 0;
	return opd_tasks_comm(&pipeline->tasks, record->pid, record->tid, name,
			      header->misc & PERF_RECORD_MISC_COMM_EXEC, time);
}

static int handle_mmap(struct opd_pipeline *pipeline, const struct perf_event_header *record,
		       uint64_t time)
{
	struct opd_mmap mmap;

	if (!opd_record_mmap(record, &mmap))
		return -EBADMSG;
	op_debug(pipeline->log, OP_TOPIC_MODULE, "%u maps %s at %" PRIx64 "-%" PRIx64, mmap.pid,
		 mmap.path, mmap.start, mmap.end);
	return mmap.pid ? opd_tasks_mmap(&pipeline->tasks, &mmap, time) : 0;
}

static int handle_cgroup(struct opd_pipeline *pipeline, const struct perf_event_header *header,
			 uint64_t time)
{
	const struct opd_cgroup_record *record = (const void *)header;
	const char *path = opd_record_text(header, sizeof(*record));

	if (!path)
		return -EBADMSG;
	opd_cgroups_add(&pipeline->tasks.cgroups, record->id, path, time);
	return 0;
}

static int handle_lost(struct opd_pipeline *pipeline, const struct opd_stream *stream,
		       const struct perf_event_header *header)
{
	const struct opd_lost_record *record = (const void *)header;

	if (header->size < sizeof(*record))
		return -EBADMSG;
	if (stream->tracks_tasks || stream->attr.mmap_data)
		opd_tasks_doubt(&pipeline->tasks);
	lose(pipeline, stream,
	     stream->tracks_tasks && stream->event == OPDB_ALL ? OPDB_LOST_TRACKING
							       : OPDB_LOST_OVERFLOW,
	     record->lost);
	return 0;
}

static int handle_other(struct opd_pipeline *pipeline, const struct opd_stream *stream,
			const struct perf_event_header *record, uint64_t time)
{
	switch (record->type) {
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		return stream->tracks_tasks ? handle_task(pipeline, record, time) : 0;
	case PERF_RECORD_COMM:
		return stream->tracks_tasks ? handle_comm(pipeline, record, time) : 0;
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		if (!stream->tracks_tasks && !(record->misc & PERF_RECORD_MISC_MMAP_DATA))
			return 0;
		return handle_mmap(pipeline, record, time);
	case PERF_RECORD_CGROUP:
		return handle_cgroup(pipeline, record, time);
	case PERF_RECORD_KSYMBOL:
		return stream->tracks_kernel
			       ? opd_ksymbols_record(&pipeline->images.ksymbols, record)
			       : 0;
	case PERF_RECORD_LOST:
		return handle_lost(pipeline, stream, record);
	case PERF_RECORD_LOST_SAMPLES:
		if (record->size < 2 * sizeof(uint64_t))
			return -EBADMSG;
		lose(pipeline, stream,
		     record->misc & OPD_MISC_FILTERED ? OPDB_LOST_FILTERED : OPDB_LOST_OVERFLOW,
		     ((const uint64_t *)(const void *)record)[1]);
		return 0;
	case PERF_RECORD_THROTTLE:
		lose(pipeline, stream, OPDB_LOST_THROTTLED, 1);
		return 0;
	default:
		return 0;
	}
}

/* Asking for data mappings brings records that the feature did not ask for. */
static bool is_for_feature(const struct opd_stream *stream, const struct perf_event_header *record)
{
	if (!stream->feature->all->sampling)
		return true;

	const struct perf_event_attr *attr = &stream->feature->sources.at[stream->source].attr;

	if (record->type == PERF_RECORD_MMAP || record->type == PERF_RECORD_MMAP2)
		return attr->mmap || attr->mmap2 || attr->mmap_data;
	return (record->type != PERF_RECORD_FORK && record->type != PERF_RECORD_EXIT) || attr->task;
}

/* perf gives all events of a CPU one ring, so a loss may be of any of them. */
static void follow_recorded_gaps(struct opd_pipeline *pipeline, const struct opd_stream *stream,
				 const struct perf_event_header *record,
				 const struct opd_sample *sample)
{
	uint64_t *last = &pipeline->last_times[sample->cpu % OP_COUNT_OF(pipeline->last_times)];
	const bool is_known = sample->cpu < OP_COUNT_OF(pipeline->last_times);

	if (record->type != PERF_RECORD_LOST) {
		if (is_known)
			*last = sample->time;
		return;
	}
	op_vec_each(feature, &pipeline->features.loaded)
		if ((*feature)->has_adopted && !stream->is_twin)
			opd_feature_gap(*feature, -1, sample->cpu,
					is_known ? OP_MIN(*last, sample->time) : 0, sample->time);
}

static void handle_record(struct opd_sink *sink, const struct opd_stream *stream,
			  const struct perf_event_header *record, uint32_t cpu)
{
	struct opd_pipeline *pipeline = op_container_of(sink, struct opd_pipeline, sink);
	struct opd_sample sample;

	if (!opd_record_decode(&stream->attr, record, &sample)) {
		lose(pipeline, stream, OPDB_LOST_MALFORMED, 1);
		return;
	}
	if (sample.cpu == OPD_NO_CPU)
		sample.cpu = cpu;
	sample.time += stream->time_shift;
	pipeline->features.time = sample.time;
	if (pipeline->features.recording)
		follow_recorded_gaps(pipeline, stream, record, &sample);
	if (record->type == PERF_RECORD_SAMPLE) {
		if (stream->weigh)
			stream->weigh(stream, &sample);
		handle_sample(pipeline, stream, record, &sample);
		return;
	}

	int rc = stream->is_twin ? 0 : handle_other(pipeline, stream, record, sample.time);

	if (rc < 0) {
		lose(pipeline, stream, rc == -ENOMEM ? OPDB_LOST_TRACKING : OPDB_LOST_MALFORMED, 1);
		opd_tasks_doubt(&pipeline->tasks);
	} else if (stream->feature && is_for_feature(stream, record)) {
		struct transient trans = make_transient(stream, record, &sample);

		opd_feature_decode(stream->feature, &trans, record);
	}
}

static void handle_loss(struct opd_sink *sink, const struct opd_stream *stream, const char *cause,
			uint64_t count)
{
	lose(op_container_of(sink, struct opd_pipeline, sink), stream, cause, count);
}

static void handle_gap(struct opd_sink *sink, const struct opd_stream *stream, uint32_t cpu,
		       uint64_t start, uint64_t end)
{
	(void)sink;
	opd_feature_gap(stream->feature, stream->source, cpu, start + stream->time_shift,
			end + stream->time_shift);
}

int opd_pipeline_open(struct opd_pipeline *pipeline, const struct op_settings *settings,
		      bool is_live, struct opd_loop *loop, const struct op_log *log,
		      struct op_error *err)
{
	/* A recording gives whatever stacks it has. */
	const unsigned int depth =
		settings->callgraph || is_live ? settings->callgraph : OP_MAX_CALLGRAPH;
	int rc = opd_images_init(&pipeline->images, &settings->images, is_live, log, err);

	pipeline->sink = (struct opd_sink){ handle_record, handle_loss, handle_gap };
	pipeline->settings = settings;
	pipeline->log = log;
	opd_tasks_init(&pipeline->tasks, &pipeline->images);
	opd_tally_init(&pipeline->tally, settings);
	pipeline->tally.jits = &pipeline->tasks.jits;
	pipeline->features = (struct opd_features){ .tally = &pipeline->tally,
						    .tasks = &pipeline->tasks,
						    .log = log };
	pipeline->unwinder.deliver = on_unwound;
	return rc < 0 ? rc
		      : opd_unwinder_open(&pipeline->unwinder, &pipeline->images, depth, loop, err);
}

void opd_pipeline_close(struct opd_pipeline *pipeline)
{
	opd_unwinder_close(&pipeline->unwinder);
	opd_features_free(&pipeline->features);
	opd_tally_free(&pipeline->tally);
	opd_tasks_free(&pipeline->tasks);
	opd_images_free(&pipeline->images);
}
