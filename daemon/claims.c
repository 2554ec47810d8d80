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

static const struct op_feature *find_claimant(const struct opd_config *config,
					      const struct opd_recorded_event *event)
{
	op_features_load_all(config->features, config->log);
	op_vec_each(code, &config->features->loaded)
		if ((*code)->import.claims && (*code)->import.adopt && (*code)->import.claims(event))
			return *code;
	return NULL;
}

int opd_offer_event(struct opd_collector *collector, const struct opd_perf_header *header,
		    struct opd_perf_event *event, struct op_error *err)
{
	const struct opd_recorded_event offered = {
		.size = sizeof(offered),
		.name = event->stream.name ?: "",
		.pmu = opd_perf_pmu_name(header, event->stream.attr.type) ?: "",
		.attr = &event->stream.attr,
	};
	const struct op_feature *code = find_claimant(&collector->config, &offered);
	struct opd_feature *feature;

	if (!code)
		return 0;
	if (opd_feature_for_import(collector, code, &feature, err) < 0)
		return op_failure(err->code);

	const int source = code->import.adopt(feature->state, &offered, &feature->failure);

	if (source < 0)
		return opd_feature_blame(feature, source, err);
	if (source == OPD_NOT_ADOPTED)
		return 0;
	event->stream.name = event->stream.name ?: code->name;
	event->stream.feature = feature;
	event->stream.source = source;
	event->stream.event = OPDB_ALL;
	event->is_declared = true;
	return 0;
}
