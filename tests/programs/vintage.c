/*
 * A plug-in from another release, which counts the faults on the anonymous pages of pages.c.
 *
 * By default its tables are shorter than today's, and what follows them in memory aborts. With
 * -DNEWER=VALUE its handlers have one more member, with that value.
 */
#include <linux/perf_event.h>
#include <stdlib.h>

#include <opscope/ext.h>

#include "pages.h"

#define BEYOND ((void *)abort)

static int init(void **state, struct opd_host *host, const char *args, struct op_error *err)
{
	const struct perf_event_attr attr = {
		.size = PERF_ATTR_SIZE_VER0,
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_PAGE_FAULTS_MIN,
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_ADDR,
		.exclude_kernel = 1,
	};
	const struct opd_source source = { offsetof(struct opd_source, pmu), "old faults", &attr,
					   .pmu = "not-to-be-read" };

	(void)state, (void)args;
	if (host->add_source(host, &source, err) < 0)
		return op_failure(err->code);
	return host->declare_event(host, 0, 1, err);
}

static int decode(void *state, struct transient *trans, const struct perf_event_header *record,
		  struct op_error *err)
{
	(void)state, (void)record, (void)err;
	return anon_page(trans->addr) < 0 ? OPD_DROP : OPD_KEEP;
}

static const struct opd_ext_event *describe(void *state, unsigned int counter)
{
	static const struct opd_ext_event event = { offsetof(struct opd_ext_event, unit),
						    "vintage-faults", .unit = "not-to-be-read" };

	(void)state;
	return counter ? NULL : &event;
}

static const struct opd_ext_sfile_handlers sfile = { sizeof(sfile),
						     .find_counter_event = describe };
static const struct opd_ext_trans_handlers trans = {
	offsetof(struct opd_ext_trans_handlers, sample),
	decode,
	.sample = BEYOND,
	.tick = BEYOND,
};

static const struct {
	struct opd_ext_handlers known;
	size_t added;
} handlers = {
#ifdef NEWER
	{ sizeof(handlers), init, .ext_sfile = &sfile, .ext_trans = &trans },
	NEWER,
#else
	.known = { offsetof(struct opd_ext_handlers, ext_import), init, .ext_sfile = &sfile,
		   .ext_trans = &trans, .ext_views = BEYOND },
#endif
};

const struct opd_ext_options opd_ext_feature = { sizeof(opd_ext_feature), "vintage",
						 "From another release", &handlers.known, NULL };
