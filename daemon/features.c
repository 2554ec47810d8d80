#include "daemon/features.h"

#include <opscope/text.h>

#include "daemon/host.h"
#include "daemon/sfile.h"
#include "libop/event_trial.h"

struct opd_feature *opd_features_find(const struct opd_features *features, const char *name)
{
	op_vec_each(feature, &features->loaded)
		if (strcmp((*feature)->code->name, name) == 0)
			return *feature;
	return NULL;
}

static void free_feature(struct opd_feature *feature)
{
	op_vec_each(table, &feature->tables)
		opdb_fields_free(&table->fields);
	op_vec_free(&feature->tables);
	op_vec_free(&feature->requests);
	op_vec_free(&feature->counters);
	op_vec_free(&feature->sources);
	op_table_free(&feature->sfiles);
	opd_sites_free(&feature->sites);
	opd_placed_free(&feature->placed);
	op_trace_formats_free(&feature->formats);
	free(feature->ext);
	free(feature->args);
	free(feature);
}

void opd_features_unload(struct opd_features *features, struct opd_feature *feature)
{
	struct opd_feature **place = features->loaded.at;

	opd_feature_suspend(feature);
	opd_sfiles_close(feature);
	if (feature->code->handlers.ext_deinit && (feature->is_ready || feature->state))
		feature->code->handlers.ext_deinit(feature->state);
	while (*place != feature)
		place++;
	op_vec_remove(&features->loaded, place);
	free_feature(feature);
}

void opd_features_free(struct opd_features *features)
{
	while (features->loaded.count)
		opd_features_unload(features, features->loaded.at[features->loaded.count - 1]);
	op_vec_free(&features->loaded);
	op_vec_free(&features->observers);
}

static int add_requests(struct opd_feature *feature, const struct op_event *events, size_t count)
{
	for (const struct op_event *event = events; count--; event++)
		if (strcmp(event->feature, feature->code->name) == 0 &&
		    op_vec_push(&feature->requests, op_event_request(event)) < 0)
			return -ENOMEM;
	return 0;
}

/* A handler may fail without saying why. */
int opd_feature_blame(const struct opd_feature *feature, int result, struct op_error *err)
{
	*err = feature->failure;
	if (!*err->text)
		op_set_error(err, -result, "%s", strerror(-result));
	return op_fail_within(err, "feature %s", feature->code->name);
}

int opd_features_load(struct opd_features *features, const struct op_feature *code,
		      const char *args, const struct op_event *events, size_t nr_events,
		      struct opd_feature **feature, struct op_error *err)
{
	struct opd_feature *made = NULL;

	if (op_vec_reserve(&features->loaded, 1) < 0 || !(made = calloc(1, sizeof(*made))))
		return op_nomem(err);
	features->loaded.at[features->loaded.count++] = made;
	made->host = opd_host_functions;
	made->all = features;
	made->code = code;
	made->args = strdup(args);
	made->sfiles = OP_MAP(struct opd_feature_sfile, sfile);
	opd_sites_init(&made->sites, features->tally);

	int rc = !made->args || add_requests(made, events, nr_events) < 0
			 ? op_nomem(&made->failure)
			 : code->handlers.ext_init(&made->state, &made->host, made->args,
						   &made->failure);

	if (rc < 0) {
		rc = opd_feature_blame(made, rc, err);
		opd_features_unload(features, made);
		return rc;
	}
	made->is_ready = true;
	*feature = made;
	return 0;
}

static uint32_t stored_flags(const struct opd_feature *feature, unsigned int number, uint32_t flags)
{
	op_vec_each(request, &feature->requests)
		if (request->counter == number)
			flags &= ~(uint32_t)OPD_EVENT_DETAIL;
	return (flags & OPD_EVENT_NO_KERNEL ? 0U : OPDB_EVENT_KERNEL) |
	       (flags & OPD_EVENT_NO_USER ? 0U : OPDB_EVENT_USER) |
	       (flags & OPD_EVENT_RATE ? OPDB_EVENT_RATE : 0) |
	       (flags & OPD_EVENT_DETAIL ? OPDB_EVENT_DETAIL : 0) |
	       (flags & OPD_EVENT_NET ? OPDB_EVENT_NET : 0) |
	       (flags & OPD_EVENT_MEAN ? OPDB_EVENT_MEAN : 0);
}

static int publish_event(struct opd_feature *feature, unsigned int number, struct op_error *err)
{
	struct opd_feature_counter *counter = &feature->counters.at[number];
	struct opd_ext_event event;

	if (!op_feature_event(feature->code, feature->state, number, &event))
		return op_fail(
			err, EINVAL,
			"feature %s declares counter %u, but its find_counter_event does not "
			"describe it",
			feature->code->name, number);

	const struct opd_event_description description = {
		.name = event.name,
		.mask = event.mask,
		.unit = event.unit ?: "events",
		.description = event.description,
		.feature = feature->code->name,
		.flags = stored_flags(feature, number, event.flags),
		.period = counter->period,
	};
	int id = opd_tally_event(feature->all->tally, &description);

	if (id < 0)
		return op_nomem(err);
	counter->event = (uint32_t)id;
	counter->is_sampled = event.flags & OPD_EVENT_SAMPLED;
	return 0;
}

int opd_feature_publish(struct opd_feature *feature, struct op_error *err)
{
	for (unsigned int number = 0; number < feature->counters.count; number++)
		if (feature->counters.at[number].is_declared &&
		    publish_event(feature, number, err) < 0)
			return op_failure(err->code);
	return 0;
}

uint32_t opd_feature_loss_event(const struct opd_feature *feature)
{
	uint32_t only = OPDB_ALL;

	op_vec_each(counter, &feature->counters) {
		if (counter->is_declared && only != OPDB_ALL)
			return OPDB_ALL;
		if (counter->is_declared)
			only = counter->event;
	}
	return only;
}

int opd_feature_resume(struct opd_feature *feature, struct op_error *err)
{
	const struct op_feature *code = feature->code;
	struct opd_features *all = feature->all;

	if (op_vec_reserve(&all->observers, 1) < 0)
		return op_nomem(err);
	feature->failure = (struct op_error){ 0 };

	int rc = code->handlers.ext_attach
			 ? code->handlers.ext_attach(feature->state, &feature->failure)
			 : 0;

	if (rc < 0)
		return opd_feature_blame(feature, rc, err);
	if (code->trans.observe)
		all->observers.at[all->observers.count++] = feature;
	feature->phase = OPD_FEATURE_RUNNING;
	return 0;
}

/* A feature that closed its books at a later time would get records from before that. */
static void tick(struct opd_feature *feature, uint64_t drained)
{
	const uint64_t now = feature->all->tally->clock.now ?: drained ?: op_now();

	if (feature->code->trans.tick && opd_feature_is_active(feature))
		opd_feature_check(
			feature, feature->code->trans.tick(feature->state, now, &feature->failure));
}

void opd_feature_suspend(struct opd_feature *feature)
{
	if (feature->phase != OPD_FEATURE_RUNNING)
		return;
	tick(feature, 0);
	op_vec_each(observer, &feature->all->observers)
		if (*observer == feature)
			op_vec_remove(&feature->all->observers, observer);
	if (feature->code->handlers.ext_detach)
		feature->code->handlers.ext_detach(feature->state);
	feature->phase = OPD_FEATURE_PAUSED;
}

int opd_feature_check(struct opd_feature *feature, int result)
{
	if (result >= 0)
		return result;
	if (!*feature->failure.text)
		op_set_error(&feature->failure, -result, "%s", strerror(-result));
	/* An import ends with the failure, and says so itself. */
	if (!feature->has_failed && feature->all->sampling)
		op_notice(feature->all->log, "feature %s failed and is detached: %s",
			  feature->code->name, feature->failure.text);
	feature->has_failed = true;
	return OPD_DROP;
}

static void *fresh_ext(const struct opd_feature *feature)
{
	return feature->ext ? memset(feature->ext, 0, feature->ext_size) : NULL;
}

int opd_feature_decode(struct opd_feature *feature, struct transient *trans,
		       const struct perf_event_header *record)
{
	if (!opd_feature_is_active(feature))
		return OPD_DROP;
	trans->ext = fresh_ext(feature);
	if (!feature->code->trans.decode)
		return OPD_KEEP;
	return opd_feature_check(feature, feature->code->trans.decode(feature->state, trans, record,
								      &feature->failure));
}

int opd_features_observe(struct opd_features *features, struct transient *trans,
			 struct opd_hit *hit)
{
	int verdict = OPD_KEEP;

	features->hit = hit;
	op_vec_each(observer, &features->observers) {
		struct opd_feature *feature = *observer;

		if (feature->has_failed)
			continue;
		trans->ext = fresh_ext(feature);

		int result = feature->code->trans.observe(feature->state, trans, &feature->failure);

		/* The sample is not the feature's, so its failure does not cost it. */
		if (opd_feature_check(feature, result) == OPD_DROP && result >= 0)
			verdict = OPD_DROP;
	}
	features->hit = NULL;
	return verdict;
}

void opd_feature_sample(struct opd_feature *feature, const struct transient *trans,
			struct opd_hit *hit)
{
	if (feature->has_failed)
		return;
	feature->all->hit = hit;
	if (feature->code->trans.sample)
		opd_feature_check(feature, feature->code->trans.sample(feature->state, trans,
								       &feature->failure));
	else
		feature->host.count(&feature->host, trans, 0, trans->period);
	feature->all->hit = NULL;
}

void opd_feature_gap(struct opd_feature *feature, int source, uint32_t cpu, uint64_t start,
		     uint64_t end)
{
	if (feature->code->trans.gap && opd_feature_is_active(feature))
		feature->code->trans.gap(feature->state, source, cpu, start, end);
}

void opd_features_task(struct opd_features *features, const struct opd_task_record *record)
{
	op_vec_each(each, &features->loaded) {
		struct opd_feature *feature = *each;
		__auto_type handler = record->header.type == PERF_RECORD_FORK
					      ? feature->code->trans.task_start
					      : feature->code->trans.task_exit;

		if (handler && opd_feature_is_active(feature))
			opd_feature_check(feature, handler(feature->state, record->pid, record->tid,
							   record->time, &feature->failure));
	}
}

static bool wants_polls(const struct opd_feature *feature)
{
	return feature->code->trans.poll && opd_feature_is_active(feature);
}

bool opd_features_want_polls(const struct opd_features *features)
{
	op_vec_each(feature, &features->loaded)
		if (wants_polls(*feature))
			return true;
	return false;
}

void opd_features_poll(struct opd_features *features)
{
	op_vec_each(each, &features->loaded) {
		struct opd_feature *feature = *each;

		if (wants_polls(feature))
			opd_feature_check(feature,
					  feature->code->trans.poll(feature->state, op_now(),
								    &feature->failure));
	}
}

void opd_features_sync(struct opd_features *features)
{
	op_vec_each(feature, &features->loaded) {
		tick(*feature, features->drained);
		opd_sites_sweep(&(*feature)->sites);
		opd_sfiles_sync(*feature);
	}
}

void opd_features_print(const struct opd_features *features, FILE *out)
{
	static const char *const phases[] = {
		[OPD_FEATURE_DETACHED] = "detached",
		[OPD_FEATURE_PAUSED] = "paused",
		[OPD_FEATURE_RUNNING] = "attached",
	};

	op_vec_each(each, &features->loaded) {
		const struct opd_feature *feature = *each;

		fprintf(out, "Feature %s%s", feature->code->name, *feature->args ? ":" : "");
		op_put_printable(out, feature->args);
		fprintf(out, ": %s", feature->has_failed ? "failed: " : phases[feature->phase]);
		if (feature->has_failed)
			op_put_printable(out, feature->failure.text);
		fputc('\n', out);
		if (feature->code->handlers.ext_print_stats)
			feature->code->handlers.ext_print_stats(feature->state, out);
	}
}
