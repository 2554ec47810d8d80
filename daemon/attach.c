/* Attaching and detaching features, before sampling begins or while it runs. */
#include "daemon/collector_state.h"

static bool wants_data_maps(const struct opd_features *features)
{
	op_vec_each(feature, &features->loaded)
		op_vec_each(source, &(*feature)->sources)
			if ((*feature)->phase != OPD_FEATURE_DETACHED &&
			    (source->flags & OPD_SOURCE_DATA_MAPS))
				return true;
	return false;
}

static int resume(struct opd_collector *collector, struct opd_feature *feature,
		  struct op_error *err)
{
	int rc = opd_feature_resume(feature, err);

	if (rc < 0 || !collector->sampling.live)
		return rc;
	opd_live_enable(collector->sampling.live, feature, true);
	opd_agents_start(&collector->agents, feature);
	opd_collector_plan_poll(collector);
	return 0;
}

static void suspend(struct opd_collector *collector, struct opd_feature *feature)
{
	if (feature->phase != OPD_FEATURE_RUNNING)
		return;
	if (collector->sampling.live)
		opd_live_enable(collector->sampling.live, feature, false);
	opd_agents_stop(&collector->agents, feature);
	opd_collector_settle(collector);
	opd_feature_suspend(feature);
}

static void detach(struct opd_collector *collector, struct opd_feature *feature)
{
	suspend(collector, feature);
	if (collector->sampling.live)
		opd_live_remove(collector->sampling.live, feature);
	feature->phase = OPD_FEATURE_DETACHED;
	collector->pipeline.tasks.wants_data_maps = wants_data_maps(&collector->pipeline.features);
}

static int attach(struct opd_collector *collector, struct opd_feature *feature,
		  struct op_error *err)
{
	struct opd_tasks *tasks = &collector->pipeline.tasks;
	const bool had_data_maps = tasks->wants_data_maps;

	/* To know of every child that the sources must be opened on. */
	opd_collector_drain(collector);
	feature->phase = OPD_FEATURE_PAUSED;
	if (opd_agents_check(&collector->agents, feature, err) < 0 ||
	    (collector->sampling.live &&
	     opd_sampling_open_sources(&collector->sampling, feature, err) < 0) ||
	    opd_feature_publish(feature, err) < 0 ||
	    (collector->is_sampling && resume(collector, feature, err) < 0)) {
		detach(collector, feature);
		return op_failure(err->code);
	}
	tasks->wants_data_maps = wants_data_maps(&collector->pipeline.features);
	if (collector->is_sampling && tasks->wants_data_maps && !had_data_maps)
		opd_collector_scan(collector);
	return 0;
}

/* A detached feature keeps its state, unless it has failed or is now given other arguments. */
static int attach_named(struct opd_collector *collector, const char *name, const char *args,
			struct op_error *err)
{
	struct opd_features *features = &collector->pipeline.features;
	const struct op_feature *code;

	if (op_features_find(collector->config.features, name, &code, err) < 0)
		return op_failure(err->code);

	struct opd_feature *feature = opd_features_find(features, code->name);

	if (feature && feature->phase != OPD_FEATURE_DETACHED)
		return op_fail(err, EBUSY, "feature %s is already attached; detach it first",
			       code->name);
	if (feature && !feature->has_failed && strcmp(feature->args, args) == 0)
		return attach(collector, feature, err);
	if (feature)
		opd_features_unload(features, feature);
	if (opd_features_load(features, code, args, collector->sampling.derived.at,
			      collector->sampling.derived.count, &feature, err) < 0)
		return op_failure(err->code);

	int rc = attach(collector, feature, err);

	if (rc < 0)
		opd_features_unload(features, feature);
	return rc;
}

int opd_collector_attach(struct opd_collector *collector, const char *spec, struct op_error *err)
{
	char name[OP_FEATURE_NAME_SIZE];
	const char *args;

	opd_detach_failed(collector);
	if (op_feature_split(spec, name, &args, err) < 0)
		return op_failure(err->code);
	return attach_named(collector, name, args, err);
}

int opd_collector_detach(struct opd_collector *collector, const char *name, struct op_error *err)
{
	const struct op_feature *code;

	if (op_features_find(collector->config.features, name, &code, err) < 0)
		return op_failure(err->code);

	struct opd_feature *feature = opd_features_find(&collector->pipeline.features, code->name);

	if (!feature || feature->phase == OPD_FEATURE_DETACHED)
		return op_fail(
			err, ENOENT,
			"feature %s is not attached; 'opcontrol --status' lists those that are",
			code->name);
	detach(collector, feature);
	return 0;
}

int opd_attach_configured(struct opd_collector *collector, struct op_error *err)
{
	const struct op_strings *specs = &collector->config.settings->features;

	op_vec_each(spec, specs) {
		OP_AUTO(op_buf_free) struct op_buf args = { 0 };
		char name[OP_FEATURE_NAME_SIZE];
		const struct op_feature *code;
		const char *own;

		if (op_feature_split(*spec, name, &own, err) < 0 ||
		    op_features_find(collector->config.features, name, &code, err) < 0)
			return op_failure(err->code);
		if (!opd_features_find(&collector->pipeline.features, name) &&
		    (op_settings_join_args(specs, code, &args, err) < 0 ||
		     attach_named(collector, name, (const char *)args.bytes, err) < 0))
			return op_failure(err->code);
	}
	op_vec_each(event, &collector->sampling.derived)
		if (!opd_features_find(&collector->pipeline.features, event->feature) &&
		    attach_named(collector, event->feature, "", err) < 0)
			return op_failure(err->code);
	return 0;
}

int opd_resume_features(struct opd_collector *collector, struct op_error *err)
{
	op_vec_each(feature, &collector->pipeline.features.loaded)
		if ((*feature)->phase == OPD_FEATURE_PAUSED && resume(collector, *feature, err) < 0)
			return op_failure(err->code);
	return 0;
}

void opd_suspend_features(struct opd_collector *collector)
{
	op_vec_each(feature, &collector->pipeline.features.loaded)
		suspend(collector, *feature);
}

void opd_detach_failed(struct opd_collector *collector)
{
	op_vec_each(feature, &collector->pipeline.features.loaded)
		if ((*feature)->has_failed && (*feature)->phase != OPD_FEATURE_DETACHED)
			detach(collector, *feature);
}
