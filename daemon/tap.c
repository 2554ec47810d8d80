#include "daemon/tap.h"

#include <sys/ioctl.h>

#include "libop/perf_open.h"

#define MAX_ATTEMPTS 5

static void close_port(struct opd_port *port)
{
	opd_ring_unmap(&port->ring);
	op_vec_each(fd, &port->fds)
		close(*fd);
	op_vec_free(&port->fds);
	free(port);
}

static void close_ports_from(struct opd_tap *tap, size_t first)
{
	while (tap->ports.count > first)
		close_port(tap->ports.at[--tap->ports.count]);
}

void opd_tap_close(struct opd_tap *tap)
{
	close_ports_from(tap, 0);
	op_vec_free(&tap->ports);
}

static struct opd_port **find_port(const struct opd_tap *tap, uint32_t cpu)
{
	op_vec_each(port, &tap->ports)
		if ((*port)->cpu == cpu)
			return port;
	return NULL;
}

void opd_tap_close_cpu(struct opd_tap *tap, uint32_t cpu)
{
	struct opd_port **port = find_port(tap, cpu);

	if (!port)
		return;
	close_port(*port);
	op_vec_remove(&tap->ports, port);
}

/* Takes from @attr something that may be why it was refused. False if nothing is left to take. */
static bool ask_for_less(struct perf_event_attr *attr, int code, bool is_exact)
{
	if (code == EINVAL && (attr->read_format & OPD_FORMAT_LOST)) {
		attr->read_format &= ~(uint64_t)OPD_FORMAT_LOST;
		return true;
	}
	if (code == EINVAL && attr->exclude_guest) {
		attr->exclude_guest = 0;
		return true;
	}
	if ((code == EACCES || code == EPERM) && !is_exact && !attr->exclude_kernel &&
	    !attr->exclude_user) {
		attr->exclude_kernel = attr->exclude_hv = attr->exclude_callchain_kernel = 1;
		return true;
	}
	return false;
}

/*
 * A refusal seldom says what was too much, and AMD's CPUs refuse precision in the same words as an
 * old kernel does a new field. So each level of precision starts afresh with everything else.
 */
static int negotiate(struct op_perf_request *request, const struct opd_stream *stream)
{
	unsigned int spare_precision = stream->spare_precision;

	for (struct perf_event_attr wanted = request->attr;; wanted.precise_ip--) {
		int fd;

		request->attr = wanted;
		do
			fd = op_perf_open(request);
		while (fd < 0 && ask_for_less(&request->attr, -fd, stream->is_exact));
		if (fd >= 0 || !spare_precision--)
			return fd;
	}
}

/* Nobody asked for the stream that follows processes, so its name would only puzzle. */
static int explain(const struct opd_tap *tap, const struct op_perf_request *request, int code,
		   struct op_error *err)
{
	if (!tap->stream.tracks_tasks)
		return op_perf_explain(request, code, err);
	op_perf_cause(request, code, err);
	return op_fail_within(err, "cannot profile");
}

static uint32_t watermark_of(const struct opd_tap *tap)
{
	const struct perf_event_attr *attr = &tap->stream.attr;

	/* A program's files are best opened while it still runs, so tracking wakes us at once. */
	if (tap->stream.tracks_tasks)
		return 1;
	return (uint32_t)tap->ring_size / (attr->freq && attr->sample_freq <= OPD_SLOW_HZ ? 2 : 4);
}

static int open_event(struct opd_port *port, const struct opd_target *target, pid_t subject,
		      struct op_error *err)
{
	struct opd_tap *tap = port->tap;
	struct op_perf_request request = {
		.name = tap->stream.name,
		.attr = tap->stream.attr,
		.pid = subject,
		.cpu = (int)port->cpu,
		.flags = target->cgroup_fd >= 0 ? PERF_FLAG_PID_CGROUP : 0,
	};
	const bool is_first = tap->ports.count == 1 && !port->fds.count;

	request.attr.disabled = 1;
	request.attr.enable_on_exec = target->awaits_exec;
	request.attr.inherit = target->pid != 0;
	request.attr.watermark = 1;
	request.attr.wakeup_watermark = watermark_of(tap);

	int fd = is_first ? negotiate(&request, &tap->stream) : op_perf_open(&request);

	if (fd < 0)
		return explain(tap, &request, -fd, err);
	if (request.attr.precise_ip != tap->stream.attr.precise_ip)
		tap->stream.spare_precision = 0;
	tap->stream.attr = request.attr;
	return fd;
}

static int open_port(struct opd_port *port, const struct opd_target *target,
		     const struct opd_pids *subjects, struct op_error *err)
{
	const size_t size = port->tap->ring_size;
	const char *filter = port->tap->stream.filter;

	op_vec_each(subject, subjects) {
		OP_AUTO_FD int fd = open_event(port, target, *subject, err);

		if (fd == -ESRCH)
			continue; /* the thread has just ended */
		if (fd < 0)
			return fd;
		if (filter && ioctl(fd, PERF_EVENT_IOC_SET_FILTER, filter) < 0)
			return op_fail_errno(err, "the kernel refuses the filter '%s' for %s",
					     filter, port->tap->stream.name);
		if (!port->fds.count && opd_ring_map(&port->ring, fd, size) < 0) {
			op_perf_explain_mmap(size, errno, err);
			return err->code == EPERM || err->code == ENOMEM ? OPD_RINGS_TOO_LARGE
									 : op_failure(err->code);
		}
		if (port->fds.count && ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, port->fds.at[0]) < 0)
			return op_fail_errno(err, "cannot share the buffer of %s between threads",
					     port->tap->stream.name);
		if (op_vec_push(&port->fds, fd) < 0)
			return op_nomem(err);
		op_take_fd(&fd);
	}
	if (!port->fds.count)
		return op_fail(err, ESRCH, "there is no running process %d; name one with --pid",
			       target->pid);
	return 0;
}

static int open_ports(struct opd_tap *tap, const struct opd_target *target,
		      const struct op_cpuset *cpus, const struct opd_pids *subjects,
		      struct op_error *err)
{
	struct op_cpuset own;
	int rc = op_pmu_cpus(tap->pmu, &own, err);

	op_cpuset_each(cpu, cpus) {
		if (rc < 0 || !op_cpuset_has(&own, cpu) || find_port(tap, cpu))
			continue;

		struct opd_port *port = NULL;

		if (op_vec_reserve(&tap->ports, 1) < 0 || !(port = calloc(1, sizeof(*port))))
			return op_nomem(err);
		*port = (struct opd_port){ .tap = tap, .cpu = cpu };
		tap->ports.at[tap->ports.count++] = port;
		rc = open_port(port, target, subjects, err);
	}
	return rc;
}

static int compare_pids(const void *left, const void *right)
{
	return OP_COMPARE(*(const pid_t *)left, *(const pid_t *)right);
}

static bool has_new_subjects(const struct opd_target *target, struct opd_pids *known)
{
	OP_AUTO_FREE struct opd_pids now = { 0 };

	op_vec_sort(known, compare_pids);
	opd_target_subjects(target, &now);
	op_vec_each(subject, &now)
		if (!bsearch(subject, known->at, known->count, sizeof(*subject), compare_pids))
			return true;
	return false;
}

static void switch_port(const struct opd_port *port, bool enable)
{
	op_vec_each(fd, &port->fds)
		ioctl(*fd, enable ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

/*
 * A thread born meanwhile may or may not have inherited the event, and opening it as well could
 * count it twice. So we start again. Where threads never stop coming, they are brief ones.
 */
int opd_tap_open(struct opd_tap *tap, const struct opd_target *target, const struct op_cpuset *cpus,
		 struct op_error *err)
{
	const size_t first = tap->ports.count;

	for (int attempt = 1;; attempt++) {
		OP_AUTO_FREE struct opd_pids subjects = { 0 };
		const struct op_perf_request request = { .name = tap->stream.name };
		int rc = opd_target_subjects(target, &subjects);

		rc = rc < 0 ? explain(tap, &request, rc, err)
			    : open_ports(tap, target, cpus, &subjects, err);
		if (rc == 0 && (attempt == MAX_ATTEMPTS || !has_new_subjects(target, &subjects)))
			break;
		close_ports_from(tap, first);
		if (rc < 0)
			return rc;
	}
	for (size_t i = first; tap->enabled && i < tap->ports.count; i++)
		switch_port(tap->ports.at[i], true);
	return 0;
}

void opd_tap_enable(struct opd_tap *tap, bool enable)
{
	op_vec_each(port, &tap->ports)
		switch_port(*port, enable);
	tap->enabled = enable;
}

struct opd_port_reading opd_port_read(const struct opd_port *port)
{
	struct opd_port_reading sum = { 0 };
	uint64_t values[8];

	op_vec_each(fd, &port->fds) {
		ssize_t size = read(*fd, values, sizeof(values));

		if (size < (ssize_t)sizeof(*values))
			continue;
		sum.events += values[0];
		if ((port->tap->stream.attr.read_format & OPD_FORMAT_TIMES) == OPD_FORMAT_TIMES &&
		    size >= 3 * (ssize_t)sizeof(*values)) {
			sum.enabled += values[1];
			sum.running += values[2];
		}
		if (port->tap->stream.attr.read_format & OPD_FORMAT_LOST)
			sum.lost += values[(size_t)size / sizeof(*values) - 1];
	}
	return sum;
}
