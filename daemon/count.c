#include "daemon/count.h"

#include <sys/ioctl.h>
#include <sys/resource.h>

#include "libop/perf_open.h"

static struct op_perf_request request_for(const struct opd_counts *counts, const char *name,
					  const struct op_encoding *encoding, pid_t subject)
{
	const bool is_cpu = counts->kind == OPD_COUNT_CPUS;
	struct op_perf_request request = {
		.name = name,
		.attr = encoding->attr,
		.pid = is_cpu ? -1 : subject,
		.cpu = is_cpu ? subject : -1,
	};
	struct perf_event_attr *attr = &request.attr;

	attr->sample_period = attr->sample_type = 0;
	attr->freq = false;
	attr->precise_ip = 0;
	attr->read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
	attr->disabled = true;
	attr->enable_on_exec = counts->kind == OPD_COUNT_COMMAND;
	attr->inherit = !is_cpu && counts->kind != OPD_COUNT_THREADS;
	return request;
}

static int explain(const struct op_perf_request *request, int code, struct op_error *err)
{
	if (code == -EINVAL && request->cpu < 0 && request->attr.type >= PERF_TYPE_MAX)
		return op_fail(err, EINVAL,
			       "cannot open event %s: its PMU rejects these settings, or cannot "
			       "follow a thread; try its defaults, with --system-wide",
			       request->name);
	return op_perf_explain(request, code, err);
}

static int open_encoding(struct opd_counts *counts, size_t event,
			 const struct op_encoding *encoding, struct op_error *err)
{
	const char *name = counts->events->at[event].spec.name;
	struct op_cpuset cpus;

	if (op_pmu_cpus(encoding->pmu, &cpus, err) < 0)
		return op_failure(err->code);
	for (size_t i = 0; i < counts->subjects.count; i++) {
		const pid_t subject = counts->subjects.at[i];
		struct op_perf_request request = request_for(counts, name, encoding, subject);

		if (request.cpu >= 0 && !op_cpuset_has(&cpus, (unsigned int)request.cpu))
			continue;

		struct opd_counter counter = { .fd = op_perf_open(&request),
					       .cell = i * counts->events->count + event };

		if (counter.fd == -ESRCH)
			continue; /* it has ended since it was listed */
		if (counter.fd < 0)
			return explain(&request, counter.fd, err);
		if (op_vec_push(&counts->counters, counter) < 0) {
			close(counter.fd);
			return op_nomem(err);
		}
	}
	return 0;
}

static int open_event(struct opd_counts *counts, size_t index, const struct op_log *log,
		      struct op_error *err)
{
	const struct op_event *event = &counts->events->at[index];
	const size_t earlier = counts->counters.count;

	for (size_t i = 0; i < event->nr_encodings; i++) {
		const struct op_encoding *encoding = &event->encodings[i];
		const size_t before = counts->counters.count;

		if (open_encoding(counts, index, encoding, err) < 0)
			return op_failure(err->code);
		op_debug(log, OP_TOPIC_MISC, "%s: type %u, config %#llx%s%s, counters opened: %zu",
			 event->spec.name, encoding->attr.type, encoding->attr.config,
			 encoding->pmu[0] ? " on " : "", encoding->pmu,
			 counts->counters.count - before);
	}
	if (counts->counters.count > earlier)
		return 0;
	if (counts->kind == OPD_COUNT_CPUS)
		return op_fail(err, ENODEV, "none of these CPUs counts %s; try --system-wide",
			       event->spec.name);
	return op_fail(err, ESRCH, "there is nothing left to count; every target has ended");
}

/* There is a descriptor for each event and subject, which soon passes the usual 1024. */
static void allow_all_descriptors(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

static size_t nr_cells(const struct opd_counts *counts)
{
	return counts->subjects.count * counts->events->count;
}

int opd_counts_open(struct opd_counts *counts, const struct opd_count_events *events,
		    const struct opd_count_target *target, const struct op_log *log,
		    struct op_error *err)
{
	*counts = (struct opd_counts){ .events = events, .kind = target->kind };
	allow_all_descriptors();

	/*
	 * Only once: a thread that turns up later may have inherited counters, and would get two.
	 */
	int rc = opd_count_subjects(target, &counts->subjects, err);

	for (size_t i = 0; rc == 0 && i < events->count; i++)
		rc = open_event(counts, i, log, err);
	if (rc < 0)
		return rc;
	counts->cells = calloc(nr_cells(counts) ?: 1, sizeof(*counts->cells));
	return counts->cells ? 0 : op_nomem(err);
}

void opd_counts_close(struct opd_counts *counts)
{
	op_vec_each(counter, &counts->counters)
		close(counter->fd);
	op_vec_free(&counts->counters);
	op_vec_free(&counts->subjects);
	free(op_take(&counts->cells));
}

int opd_counts_start(struct opd_counts *counts, struct op_error *err)
{
	if (counts->kind == OPD_COUNT_COMMAND)
		return 0;
	op_vec_each(counter, &counts->counters)
		if (ioctl(counter->fd, PERF_EVENT_IOC_ENABLE, 0) < 0)
			return op_fail_errno(err, "cannot start a counter");
	return 0;
}

int opd_counts_read(struct opd_counts *counts, struct op_error *err)
{
	memset(counts->cells, 0, nr_cells(counts) * sizeof(*counts->cells));
	op_vec_each(counter, &counts->counters) {
		struct opd_reading now = counter->last;

		if (read(counter->fd, &now, sizeof(now)) < 0)
			return op_fail_errno(err, "cannot read a counter");
		opd_reading_join(&counts->cells[counter->cell],
				 opd_reading_advance(&counter->last, now));
	}
	return 0;
}

struct opd_total opd_counts_total(const struct opd_counts *counts, size_t subject, size_t event)
{
	const size_t first = subject == OPD_ALL_SUBJECTS ? 0 : subject;
	const size_t end = subject == OPD_ALL_SUBJECTS ? counts->subjects.count : subject + 1;
	struct opd_total total = { 0 };

	for (size_t i = first; i < end; i++)
		opd_total_add(&total, counts->cells[i * counts->events->count + event]);
	/* A CPU is never idle as a thread is: with no time, it lacks the event or is offline. */
	if (counts->kind == OPD_COUNT_CPUS && !total.enabled)
		opd_total_add(&total, (struct opd_reading){ .enabled = 1 });
	return total;
}
