#include "daemon/claims.h"

#include "daemon/collector_state.h"
#include "daemon/perf_events.h"

int opd_feature_for_import(struct opd_collector *collector, const struct op_feature *code,
			   struct opd_feature **feature, struct op_error *err)
{
	struct opd_features *features = &collector->pipeline.features;

	if (!opd_features_find(features, code->name) &&
	    opd_collector_attach(collector, code->name, err) < 0)
		return op_failure(err->code);
	*feature = opd_features_find(features, code->name);
	return (*feature)->phase == OPD_FEATURE_PAUSED ? opd_feature_resume(*feature, err) : 0;
}

static int offer_to(struct opd_collector *collector, const struct op_feature *code,
		    const struct opd_recorded_event *offered, struct opd_perf_event *event,
		    struct op_error *err)
{
	struct opd_feature *feature = NULL;

	if (opd_feature_for_import(collector, code, &feature, err) < 0 || !feature)
		return op_failure(err->code);

	const int source = code->import.adopt(feature->state, offered, &feature->failure);

	if (source < 0)
		return opd_feature_blame(feature, source, err);
	if (source == OPD_NOT_ADOPTED)
		return 0;

	struct opd_stream stream = event->stream;

	feature->has_adopted = true;
	stream.name = stream.name ?: code->name;
	stream.feature = feature;
	stream.source = source & ~OPD_ALSO_ORDINARY;
	stream.event = OPDB_ALL;
	stream.is_twin = (source & OPD_ALSO_ORDINARY) || event->stream.feature;
	if (stream.is_twin)
		return op_vec_push(&event->twins, stream) < 0 ? op_nomem(err) : 0;
	event->stream = stream;
	event->is_declared = true;
	return 0;
}

int opd_offer_event(struct opd_collector *collector, const struct opd_perf_header *header,
		    struct opd_perf_event *event, struct op_error *err)
{
	const struct opd_config *config = &collector->config;
	const struct opd_recorded_event offered = {
		.size = sizeof(offered),
		.name = event->stream.name ?: "",
		.pmu = opd_perf_pmu_name(header, event->stream.attr.type) ?: "",
		.attr = &event->stream.attr,
	};

	op_features_load_all(config->features, config->log);
	for (size_t i = 0; i < config->features->loaded.count; i++) {
		const struct op_feature *code = config->features->loaded.at[i];

		if (code->import.claims && code->import.adopt && code->import.claims(&offered) &&
		    offer_to(collector, code, &offered, event, err) < 0)
			return op_failure(err->code);
	}
	return 0;
}
