/* A feature is tried against a host that opens each source, closes it and records nothing. */
#include "libop/event_trial.h"

#include <opscope/text.h>

#include "libop/facts.h"
#include "libop/trace_format.h"

struct trial {
	struct opd_host host;
	const struct opd_ext_request *requests;
	size_t nr_requests;
	struct op_facts facts; /* read when they are first wanted */
	struct op_trace_formats formats;
	struct op_tried *tried; /* may be NULL */
	int nr_tables, nr_sources;
};

static void end_trial(struct trial *trial)
{
	op_trace_formats_free(&trial->formats);
}

/* A collector that may not sample the kernel goes on without it, where anything is left. */
static int try_encodings(struct op_event event, struct op_error *err)
{
	int rc = op_event_probe(&event, err);

	if ((rc != -EACCES && rc != -EPERM) || event.kernel_only)
		return rc;
	for (size_t i = 0; i < event.nr_encodings; i++) {
		struct perf_event_attr *attr = &event.encodings[i].attr;

		if (attr->exclude_user || attr->type == PERF_TYPE_TRACEPOINT)
			return rc;
		attr->exclude_kernel = attr->exclude_hv = attr->exclude_callchain_kernel = true;
	}

	struct op_error narrowed;
	int retried = op_event_probe(&event, &narrowed);

	/* A PMU that cannot leave the kernel out is kept from this user by the first refusal. */
	if (retried == 0 || retried == -EINVAL)
		return retried ? rc : 0;
	*err = narrowed;
	return retried;
}

static int try_tracepoint(struct op_tried *tried, const struct op_event *event,
			  struct op_error *err)
{
	const struct perf_event_attr *attr = &event->encodings[0].attr;

	op_vec_each(known, &tried->attrs)
		if (memcmp((const char *)known, (const char *)attr, sizeof(*attr)) == 0)
			return 0;

	int rc = try_encodings(*event, err);

	return rc == 0 && op_vec_push(&tried->attrs, *attr) < 0 ? op_nomem(err) : rc;
}

static int try_source(struct opd_host *host, const struct opd_source *theirs, struct op_error *err)
{
	struct op_event event = { .nr_encodings = 1 };
	struct op_encoding *encoding = &event.encodings[0];
	size_t size = sizeof(encoding->attr);
	struct op_tried *tried = op_container_of(host, struct trial, host)->tried;
	struct opd_source source;

	if (op_adopt(&source, sizeof(source), theirs, "source", err) < 0)
		return op_failure(err->code);
	if (!source.attr)
		return op_fail(err, EINVAL, "its source has no attr");
	memcpy(&encoding->attr, source.attr, OP_MIN(size, source.attr->size ?: size));
	if (source.pmu) {
		op_copy_text(encoding->pmu, sizeof(encoding->pmu), source.pmu);
		if (op_pmu_type(source.pmu, &encoding->attr.type, err) < 0)
			return op_failure(err->code);
	}
	event.kernel_only = source.flags & OPD_SOURCE_EXACT;
	if (tried && encoding->attr.type == PERF_TYPE_TRACEPOINT)
		return try_tracepoint(tried, &event, err);
	return try_encodings(event, err);
}

static int add_source(struct opd_host *host, const struct opd_source *source, struct op_error *err)
{
	return try_source(host, source, err)
		       ?: op_container_of(host, struct trial, host)->nr_sources++;
}

static const char *fact(struct opd_host *host, const char *key)
{
	struct op_facts *facts = &op_container_of(host, struct trial, host)->facts;

	if (!*facts->values[OP_FACT_ARCH])
		op_facts_read(facts);
	return op_facts_get(facts, key);
}

static const struct opd_ext_request *request(struct opd_host *host, size_t index)
{
	const struct trial *trial = op_container_of(host, struct trial, host);

	return index < trial->nr_requests ? &trial->requests[index] : NULL;
}

static const struct opd_tracepoint *find_tracepoint(struct opd_host *host, const char *name,
						    struct op_error *err)
{
	return op_trace_format_read(&op_container_of(host, struct trial, host)->formats, name, err);
}

#pragma GCC diagnostic ignored "-Wunused-parameter"

static int declare_event(struct opd_host *host, unsigned int counter, uint64_t period,
			 struct op_error *err)
{
	return 0;
}

static int declare_transient(struct opd_host *host, size_t ext_size, struct op_error *err)
{
	return 0;
}

static int declare_table(struct opd_host *host, const struct opd_table *table, struct op_error *err)
{
	return op_container_of(host, struct trial, host)->nr_tables++;
}

static void count(struct opd_host *host, const struct transient *trans, unsigned int counter,
		  uint64_t weight)
{
}

static void count_at(struct opd_host *host, struct sfile *sfile, uint64_t offset,
		     unsigned int counter, uint64_t samples, uint64_t weight)
{
}

static void count_named(struct opd_host *host, const struct opd_named_count *named)
{
}

static void emit_span(struct opd_host *host, int table, const struct opd_span *span,
		      const union opd_value *fields)
{
}

static void emit_gauge(struct opd_host *host, int table, uint64_t time,
		       const union opd_value *fields)
{
}

static void lose(struct opd_host *host, const char *cause, uint64_t records)
{
}

static bool find_mapping(struct opd_host *host, uint32_t pid, uint64_t address,
			 struct opd_mapping *mapping)
{
	return false;
}

OP_PRINTF(2, 3) static void log_nothing(struct opd_host *host, const char *fmt, ...)
{
}

static bool is_live(struct opd_host *host)
{
	return true;
}

static void append(struct opd_host *host, const char *name, const void *bytes, size_t size)
{
}

static uint32_t hold_site(struct opd_host *host, const struct transient *trans, unsigned int flags)
{
	return 0;
}

static uint32_t hold_data_site(struct opd_host *host, uint32_t pid, uint64_t address)
{
	return 0;
}

static void release_site(struct opd_host *host, uint32_t site)
{
}

static void count_site(struct opd_host *host, uint32_t site, unsigned int counter, uint64_t samples,
		       uint64_t weight)
{
}

static uint32_t hold_stack(struct opd_host *host, const struct opd_stack *stack)
{
	return 0;
}

static uint32_t hold_named_site(struct opd_host *host, uint32_t caller, const char *image,
				const char *symbol)
{
	return 0;
}

static uint32_t keep_site(struct opd_host *host, uint32_t site)
{
	return 0;
}

static const char *thread_name(struct opd_host *host, uint32_t pid, uint32_t tid)
{
	return "";
}

static const char *agent_text(struct opd_host *host, struct opd_agent *agent, uint64_t key)
{
	return NULL;
}

static uint32_t agent_site(struct opd_host *host, struct opd_agent *agent, uint64_t key,
			   uint32_t tid)
{
	return 0;
}

static bool each_thread(struct opd_host *host, void (*visit)(void *arg, uint32_t pid, uint32_t tid),
			void *arg)
{
	return false;
}

static int place_file(struct opd_host *host, const char *path, uint64_t address, bool is_shift,
		      struct op_error *err)
{
	return 0;
}

static void pair_clocks(struct opd_host *host, uint64_t time, uint64_t wall)
{
}

static bool takes_stacks(struct opd_host *host)
{
	return false;
}

/* Without designators, so that the compiler objects when the host gains a member. */
static const struct opd_host idle_host = {
	sizeof(idle_host),
	declare_event,
	declare_transient,
	declare_table,
	add_source,
	request,
	count,
	count_at,
	count_named,
	emit_span,
	emit_gauge,
	lose,
	find_mapping,
	log_nothing,
	is_live,
	fact,
	try_source,
	append,
	hold_site,
	hold_data_site,
	release_site,
	count_site,
	hold_stack,
	hold_named_site,
	keep_site,
	thread_name,
	agent_text,
	agent_site,
	find_tracepoint,
	each_thread,
	place_file,
	pair_clocks,
	takes_stacks,
};

struct opd_ext_request op_event_request(const struct op_event *event)
{
	return (struct opd_ext_request){
		.size = sizeof(struct opd_ext_request),
		.counter = event->counter,
		.count = event->spec.count,
		.is_rate = event->spec.is_rate,
		.kernel = event->spec.kernel,
		.user = event->spec.user,
		.mask = event->spec.mask,
	};
}

int op_feature_check(const struct op_feature *feature, const char *args,
		     const struct op_event *events, size_t nr_events, struct op_error *err)
{
	if (!feature->handlers.ext_check)
		return 0;

	OP_AUTO_FREE struct opd_ext_request *requests = calloc(nr_events + 1, sizeof(*requests));
	OP_AUTO(end_trial) struct trial trial = { .host = idle_host, .requests = requests };

	if (!requests)
		return op_nomem(err);
	for (size_t i = 0; i < nr_events; i++)
		if (strcmp(events[i].feature, feature->name) == 0)
			requests[trial.nr_requests++] = op_event_request(&events[i]);
	op_set_error(err, EINVAL, "it refuses its arguments");
	if (feature->handlers.ext_check(&trial.host, args, err) < 0)
		return op_fail_within(err, "feature %s", feature->name);
	return 0;
}

static int try_feature(const struct op_event *event, const struct op_feature *feature,
		       struct op_tried *tried, struct op_error *err)
{
	const struct opd_ext_request only = op_event_request(event);
	OP_AUTO(end_trial)
	struct trial trial = {
		.host = idle_host, .requests = &only, .nr_requests = 1, .tried = tried
	};
	void *state = NULL;

	op_set_error(err, EINVAL, "the feature %s does not start", feature->name);

	int rc = feature->handlers.ext_init(&state, &trial.host, "", err);

	if ((rc >= 0 || state) && feature->handlers.ext_deinit)
		feature->handlers.ext_deinit(state);
	return OP_MIN(rc, 0);
}

int op_event_try(const struct op_event *event, struct op_features *features, struct op_tried *tried,
		 struct op_error *err)
{
	const struct op_feature *feature;

	if (!event->feature[0])
		return try_encodings(*event, err);
	return op_features_find(features, event->feature, &feature, err)
		       ?: try_feature(event, feature, tried, err);
}
