/*
 * A plug-in that keeps the sites of places.c: those of its page faults, and those that it lists in
 * its file. They are counted only once it has gone. The argument "maps" has data mappings followed,
 * and "misuse" releases a site twice. It aborts where the host breaks a promise.
 */
#include <assert.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <string.h>

#include <opscope/ext.h>

#include "pages.h"

enum counter {
	FAULTS,
	TOLD,
	NR_COUNTERS
};

struct keeper {
	struct opd_host *host;
	bool misuses;
	int table, nr_faults;
	bool is_gone;
	uint32_t faults[ANON_PAGES];
};

static int keeper_init(void **state, struct opd_host *host, const char *args, struct op_error *err)
{
	static const struct opd_field fields[] = { { "label", OPD_TEXT, NULL },
						   { "site", OPD_SITE, NULL } };
	const struct opd_table table = { sizeof(table), OPD_GAUGES, "kept",
					 "Sites",	fields,	    .nr_fields = 2 };
	const struct perf_event_attr attr = {
		.size = sizeof(attr),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_PAGE_FAULTS_MIN,
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_ADDR,
		.exclude_kernel = 1,
	};
	const struct opd_source source = { sizeof(source), "faults", &attr,
					   .flags = strcmp(args, "maps") ? 0
									 : OPD_SOURCE_DATA_MAPS };
	struct keeper *keeper = *state = calloc(1, sizeof(*keeper));

	assert(keeper && OPD_HAS(host, thread_name));
	keeper->host = host;
	keeper->misuses = strcmp(args, "misuse") == 0;
	keeper->table = host->declare_table(host, &table, err);
	if (keeper->table < 0 || host->add_source(host, &source, err) < 0)
		return op_failure(err->code);
	return host->declare_event(host, FAULTS, 1, err) ?: host->declare_event(host, TOLD, 1, err);
}

static const struct opd_ext_event *keeper_event(void *state, unsigned int counter)
{
	static const struct opd_ext_event events[NR_COUNTERS] = {
		{ sizeof(events[0]), "kept-faults", "events", .description = "From samples" },
		{ sizeof(events[0]), "kept-told", "events", .description = "From addresses" },
	};

	(void)state;
	return counter < NR_COUNTERS ? &events[counter] : NULL;
}

static void emit(struct keeper *keeper, const char *label, uint32_t site, uint64_t time)
{
	const union opd_value row[] = { { .text = label }, { .u = site } };

	keeper->host->emit_gauge(keeper->host, keeper->table, time, row);
}

static int keeper_sample(void *state, const struct transient *trans, struct op_error *err)
{
	struct keeper *keeper = state;
	struct opd_host *host = keeper->host;
	const int page = anon_page(trans->addr);

	(void)err;
	if (page < 0)
		return 0;
	keeper->nr_faults++;
	keeper->faults[page] = host->hold_site(host, trans, 0);
	assert(keeper->faults[page] && host->hold_site(host, trans, 0) == keeper->faults[page]);
	host->release_site(host, keeper->faults[page]);
	if (page == 0) {
		emit(keeper, "whole", keeper->faults[page], trans->time);
		emit(keeper, "leaf", host->hold_site(host, trans, OPD_SITE_NO_CALLERS),
		     trans->time);
	}
	return 0;
}

/* Each kind of site has a weight of its own. */
static void count_stack(struct opd_host *host, struct opd_stack stack)
{
	const uint32_t site = host->hold_stack(host, &stack);

	assert(host->keep_site(host, site) == site);
	host->release_site(host, site);
	host->count_site(host, site, TOLD, 1, 1);
	host->count_site(host, host->hold_named_site(host, site, "[gpu]", "gemm"), TOLD, 1, 2);
	host->release_site(host, site);
	stack.depth = 1;
	stack.flags = OPD_STACK_TRUNCATED;
	host->count_site(host, host->hold_stack(host, &stack), TOLD, 1, 3);
	stack.depth = stack.flags = 0;
	host->count_site(host, host->hold_stack(host, &stack), TOLD, 1, 4);
	stack.app = "/bin/far";
	host->count_site(
		host, host->hold_named_site(host, host->hold_stack(host, &stack), "[gpu]", "scan"),
		TOLD, 1, 5);
	host->count_site(host, host->hold_named_site(host, 0, "[gpu]", "sort"), TOLD, 1, 6);
	host->count_site(host, 0, TOLD, 1, 7);
}

static int keeper_task_exit(void *state, uint32_t pid, uint32_t tid, uint64_t time,
			    struct op_error *err)
{
	struct keeper *keeper = state;
	struct opd_host *host = keeper->host;
	uint64_t at[3];
	const struct opd_stack stack = { sizeof(stack), pid, tid, time, at, .depth = 3 };
	const struct opd_stack pc = {
		sizeof(pc), pid, tid, time, at, 1, .flags = OPD_STACK_FROM_PC
	};
	char line[128], label[32];

	if (strcmp(host->thread_name(host, pid, tid), "places") != 0)
		return 0;

	FILE *file = fopen("places", "re");

	if (!file)
		return op_fail(err, ENOENT, "the program left no file");
	while (fgets(line, sizeof(line), file)) {
		if (sscanf(line, "data %31s %" SCNx64, label, at) == 2)
			emit(keeper, label, host->hold_data_site(host, pid, *at), time);
		else if (sscanf(line, "stack %" SCNx64 " %" SCNx64 " %" SCNx64, at, at + 1,
				at + 2) == 3)
			count_stack(host, stack);
		else if (sscanf(line, "code %" SCNx64, at) == 1)
			host->count_site(host, host->hold_stack(host, &pc), TOLD, 1, 8);
	}
	fclose(file);
	keeper->is_gone = true;
	return 0;
}

/* The faults are counted at each sync after the program's end, and are never released. */
static int keeper_tick(void *state, uint64_t now, struct op_error *err)
{
	struct keeper *keeper = state;
	struct opd_host *host = keeper->host;

	(void)err;
	/* Samples that wait for unwind rules can come after the exit. */
	if (!keeper->is_gone || keeper->nr_faults < ANON_PAGES)
		return 0;
	emit(keeper, "tick", 0, now);
	for (int page = 0; page < ANON_PAGES; page++)
		host->count_site(host, keeper->faults[page], FAULTS, 1, 1);
	if (keeper->misuses) {
		const uint32_t site = host->hold_named_site(host, 0, "[gpu]", "once");

		host->release_site(host, site);
		host->release_site(host, site);
	}
	return 0;
}

static bool keeper_claims(const struct opd_recorded_event *event)
{
	return event->attr->config == PERF_COUNT_SW_PAGE_FAULTS_MIN;
}

static int keeper_adopt(void *state, const struct opd_recorded_event *event, struct op_error *err)
{
	(void)state, (void)event, (void)err;
	return 0;
}

struct listing {
	struct opd_report *report;
	struct op_error *err;
};

static int list_site(void *arg, const union opd_value *values)
{
	const struct listing *listing = arg;
	struct opd_report *report = listing->report;
	struct opd_frame frame = { .size = sizeof(frame) }, caller = frame;

	if (report->describe(report, values[1].u, &frame, listing->err) < 0 ||
	    report->describe(report, frame.caller, &caller, listing->err) < 0)
		return op_failure(listing->err->code);

	const union opd_value row[] = {
		values[0],
		{ .text = frame.app },
		{ .text = frame.image },
		{ .text = frame.symbol ?: "" },
		{ .u = frame.symbol_offset },
		{ .u = frame.address },
		{ .text = caller.symbol ?: "" },
	};

	return report->add_row(report, row, listing->err);
}

static int view_sites(struct opd_report *report, struct op_error *err)
{
	static const char *const fields[] = { "label", "site", NULL };
	static const struct opd_field columns[] = {
		{ "label", OPD_TEXT, NULL },  { "app", OPD_TEXT, NULL },
		{ "image", OPD_TEXT, NULL },  { "symbol", OPD_TEXT, NULL },
		{ "within", OPD_UINT, NULL }, { "linked", OPD_UINT, NULL },
		{ "caller", OPD_TEXT, NULL },
	};

	return report->set_columns(report, columns, sizeof(columns) / sizeof(*columns), err)
		       ?: report->each_row(report, "kept", fields, list_site,
					   &(struct listing){ report, err }, err);
}

static const struct opd_ext_sfile_handlers sfile = { sizeof(sfile),
						     .find_counter_event = keeper_event };
static const struct opd_ext_trans_handlers trans = { sizeof(trans), .sample = keeper_sample,
						     .task_exit = keeper_task_exit,
						     .tick = keeper_tick };
static const struct opd_ext_import_handlers import = { sizeof(import), .claims = keeper_claims,
						       .adopt = keeper_adopt };
static const struct opd_ext_view view = { sizeof(view), "kept-sites", "Sites", .run = view_sites };
static const struct opd_ext_view *const views[] = { &view, NULL };
static const struct opd_ext_handlers handlers = {
	.size = sizeof(handlers),
	.ext_init = keeper_init,
	.ext_deinit = free,
	.ext_sfile = &sfile,
	.ext_trans = &trans,
	.ext_import = &import,
	.ext_views = views,
};

const struct opd_ext_options opd_ext_feature = { sizeof(opd_ext_feature), "keeper", "Keeps sites",
						 .handlers = &handlers };
