/* A plug-in with one event that works anywhere, and two whose PMU no machine has. */
#include <linux/perf_event.h>
#include <opscope/ext.h>

static const struct opd_ext_event events[] = {
	{ .size = sizeof(events[0]),
	  .name = "LISTED_FAULTS",
	  .unit = "events",
	  .description = "Faults <\"&\"> \033[2J\xff" },
	{ .size = sizeof(events[0]),
	  .name = "LISTED_ABSENT",
	  .unit = "ns",
	  .description = "Needs hardware" },
	{ .size = sizeof(events[0]),
	  .name = "LISTED_ABSENT_TOO",
	  .unit = "ns",
	  .description = "Needs the same" },
};

static const struct opd_ext_event *find_event(void *state, unsigned int counter)
{
	(void)state;
	return counter < sizeof(events) / sizeof(events[0]) ? &events[counter] : NULL;
}

static int init(void **state, struct opd_host *host, const char *args, struct op_error *err)
{
	const struct opd_ext_request *request = host->request(host, 0);
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_PAGE_FAULTS,
		.sample_period = 1,
	};
	struct opd_source source = { sizeof(source), .name = "listed", .attr = &attr };

	(void)state;
	(void)args;
	source.pmu = request && request->counter ? "absent" : NULL;
	return host->add_source(host, &source, err);
}

static const struct opd_ext_sfile_handlers sfile = { sizeof(sfile),
						     .find_counter_event = find_event };
static const struct opd_ext_handlers handlers = { sizeof(handlers), init, .ext_sfile = &sfile };

const struct opd_ext_options opd_ext_feature = { sizeof(opd_ext_feature), "listed",
						 "Has events to list", &handlers };
