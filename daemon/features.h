/*
 * The features that a collector has loaded, and the calling of their handlers. The other
 * direction, what they call, is in host.c.
 */
#ifndef DAEMON_FEATURES_H
#define DAEMON_FEATURES_H

#include "daemon/placed.h"
#include "daemon/sites.h"
#include "daemon/stream.h"
#include "libop/event.h"
#include "libop/feature.h"
#include "libop/trace_format.h"

#define OPD_UNDECLARED UINT32_MAX

struct opd_feature_counter {
	bool is_declared, is_sampled;
	uint64_t period;
	uint32_t event; /* the tally's id for it, or OPD_UNDECLARED */
};

struct opd_feature_table {
	uint32_t id;
	struct opdb_fields fields;
};

struct opd_feature_source {
	char name[OP_EVENT_NAME_SIZE];
	char pmu[OP_PMU_NAME_SIZE];
	char filter[1024];
	struct perf_event_attr attr;
	unsigned int flags;
};

struct opd_feature_sfile {
	struct opd_image *image; /* held */

	struct sfile *sfile;
};

enum opd_feature_state {
	OPD_FEATURE_DETACHED,
	OPD_FEATURE_PAUSED, /* attached, while sampling is off */
	OPD_FEATURE_RUNNING,
};

struct opd_feature {
	struct opd_host host;
	struct opd_features *all;
	const struct op_feature *code;
	char *args;
	void *state;

	enum opd_feature_state phase;
	bool is_ready;	 /* ext_init has returned */
	bool has_failed; /* it gets no more records; the collector is to detach it */
	struct op_error failure;

	OP_VEC(struct opd_ext_request) requests;
	OP_VEC(struct opd_feature_counter) counters;
	OP_VEC(struct opd_feature_table) tables;
	OP_VEC(struct opd_feature_source) sources;
	void *ext; /* its part of the transient */
	size_t ext_size;
	struct op_table sfiles;
	struct opd_sites sites;
	struct opd_placed placed;
	struct op_trace_formats formats;
	bool has_adopted; /* an event of the recording being read */
};

/* Set the first three members, and zero the rest. */
struct opd_features {
	struct opd_tally *tally;
	struct opd_tasks *tasks;
	const struct op_log *log;

	struct opd_sampling *sampling;		 /* NULL if the data comes from files */
	const struct opd_perf_header *recording; /* while a perf.data is being read */
	bool is_daemon;
	struct op_facts facts;
	OP_VEC(struct opd_feature *) loaded;
	OP_VEC(struct opd_feature *) observers; /* those running that have an observe handler */
	struct opd_hit *hit;			/* while a handler is being shown a sample */
	struct opd_syncer *importing;		/* while a feature reads a file */
	uint64_t file_time;			/* when that file was written, by the wall clock */
	uint64_t time;				/* of the record being handled */
	uint64_t drained; /* live records from before this time have been handled */
	char thread_name[OPD_THREAD_NAME_SIZE]; /* the last that had to be read for a feature */
};

static inline struct opd_feature *opd_feature_of(struct opd_host *host)
{
	return op_container_of(host, struct opd_feature, host);
}

/* Runs ext_init. Those of @events that are the feature's become its requests, and must last. */
int opd_features_load(struct opd_features *features, const struct op_feature *code,
		      const char *args, const struct op_event *events, size_t nr_events,
		      struct opd_feature **feature, struct op_error *err);
void opd_features_unload(struct opd_features *features, struct opd_feature *feature);
void opd_features_free(struct opd_features *features);
struct opd_feature *opd_features_find(const struct opd_features *features, const char *name);

/* Puts the events that the feature declared in the session. */
int opd_feature_publish(struct opd_feature *feature, struct op_error *err);
/* The event that its sources' losses count under. */
uint32_t opd_feature_loss_event(const struct opd_feature *feature);

/* Makes a handler's failure, @result, the caller's. */
int opd_feature_blame(const struct opd_feature *feature, int result, struct op_error *err);

/* These call ext_attach and ext_detach. Suspending leaves it paused. */
int opd_feature_resume(struct opd_feature *feature, struct op_error *err);
void opd_feature_suspend(struct opd_feature *feature);

/* Passes on a handler's result. If it is a failure, marks the feature and gives OPD_DROP. */
int opd_feature_check(struct opd_feature *feature, int result);

static inline bool opd_feature_is_active(const struct opd_feature *feature)
{
	return feature->phase == OPD_FEATURE_RUNNING && !feature->has_failed;
}

/* These two give OPD_KEEP or OPD_DROP. */
int opd_feature_decode(struct opd_feature *feature, struct transient *trans,
		       const struct perf_event_header *record);
int opd_features_observe(struct opd_features *features, struct transient *trans,
			 struct opd_hit *hit);
void opd_feature_sample(struct opd_feature *feature, const struct transient *trans,
			struct opd_hit *hit);
void opd_feature_gap(struct opd_feature *feature, int source, uint32_t cpu, uint64_t start,
		     uint64_t end);
void opd_features_task(struct opd_features *features, const struct opd_task_record *record);

bool opd_features_want_polls(const struct opd_features *features);
void opd_features_poll(struct opd_features *features);

/* Before each sync: the tick and sync handlers. */
void opd_features_sync(struct opd_features *features);

void opd_features_print(const struct opd_features *features, FILE *out);

#endif
