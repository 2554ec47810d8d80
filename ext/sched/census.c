#include "census.h"

#include <limits.h>
#include <sys/syscall.h>

#include <opscope/file.h>

#include "records.h"

/* At each sync, since the buffers fill meanwhile. */
#define MOST_CHECKS 500
/* One that has lasted so long is unlikely to give way to another while we look. */
#define LONG_WAIT (20 * OP_MSEC)
/* Between syncs we look more often, so at fewer. */
#define MOST_POLLED 50
#define LONG_POLLED_WAIT (100 * OP_MSEC)
#define KERNEL_IMAGE "[kernel]"

struct census {
	struct sched_ledger *ledger;
	struct sched_machine *machine;
	uint64_t now;
	unsigned int nr_checks;
};

static bool read_about(const struct sched_thread *thread, const char *file, char *line, size_t size)
{
	char path[PATH_MAX];

	return op_path(path, "/proc/%u/task/%u/%s", thread->pid, thread->tid, file) == 0 &&
	       op_read_line(path, line, size) >= 0;
}

/* As ps shows it; 'X' if it is gone. A name may hold a line end, and gives '?'. */
static char state_letter(const struct sched_thread *thread)
{
	char line[1024];

	if (!read_about(thread, "stat", line, sizeof(line)))
		return 'X';

	const char *end = strrchr(line, ')');

	if (!end || end[1] != ' ' || !end[2])
		return '?';
	return end[2];
}

/* The line is the call's number, its six arguments if there is a call, then sp and pc. */
static void describe_wait(struct sched_ledger *ledger, struct sched_thread *thread, uint64_t now)
{
	struct opd_host *host = ledger->host;
	struct sched_wait *wait = &thread->wait;
	uint64_t words[9] = { 0 };
	size_t count = 0;
	char line[256];

	if (read_about(thread, "syscall", line, sizeof(line)))
		for (char *at = line; count < OP_COUNT_OF(words) && *at && *at != 'r'; count++)
			words[count] = strtoull(at, &at, 0);

	const struct opd_stack stack = { .size = sizeof(stack),
					 .pid = thread->pid,
					 .tid = thread->tid,
					 .time = now,
					 .addresses = &words[count ? count - 1 : 0],
					 .depth = count >= 3 && words[count - 1] };

	wait->place.site = sched_ledger_keep(ledger, host->hold_stack(host, &stack));
	if (count == OP_COUNT_OF(words) && words[0] == SYS_futex && sched_is_futex_wait(words[2]))
		wait->queue =
			(struct sched_queue){ words[1], SCHED_QUEUE_FUTEX,
					      ledger->output.variable(&ledger->output, thread->pid,
								      words[1]) };
	if (!read_about(thread, "wchan", line, sizeof(line)) || !*line || *line == '0')
		return;
	wait->place.function =
		sched_ledger_keep(ledger, host->hold_named_site(host, 0, KERNEL_IMAGE, line));
	wait->place.site = sched_ledger_keep(
		ledger, host->hold_named_site(host, wait->place.site, KERNEL_IMAGE, line));
}

static bool is_asleep(char letter)
{
	return strchr("SDITtP", letter);
}

static void count_in(void *arg, uint32_t pid, uint32_t tid)
{
	const struct census *census = arg;
	const char letter = state_letter(&(struct sched_thread){ .pid = pid, .tid = tid });
	struct sched_thread *thread = letter == 'R' || is_asleep(letter)
					      ? sched_meet(census->machine, pid, tid, census->now)
					      : NULL;

	if (!thread)
		return;
	sched_assume(thread, letter == 'R' ? SCHED_IS_RUNNING : SCHED_IS_BLOCKED, census->now);
	if (letter != 'R')
		describe_wait(census->ledger, thread, census->now);
}

void sched_take_census(struct sched_ledger *ledger, struct sched_machine *machine)
{
	struct census census = { ledger, machine, op_now(), 0 };

	ledger->host->each_thread(ledger->host, count_in, &census);

	/* That took a while, in which nothing was being watched. */
	const uint64_t now = op_now();

	op_table_each(struct sched_thread, thread, &machine->threads)
		thread->began = thread->booked = now;
}

/* Few threads go from one sync to the next without a switch, unless they sleep. */
static bool is_suspect(const struct sched_thread *thread)
{
	return thread->state != SCHED_IS_BLOCKED && thread->state != SCHED_HAS_ENDED &&
	       (thread->state == SCHED_IS_UNKNOWN || thread->is_assumed || thread->is_silent);
}

static void check(void *arg, uint32_t pid, uint32_t tid)
{
	struct census *census = arg;
	struct sched_thread *thread = sched_find(census->machine, tid);

	if (!thread || thread->pid != pid || !is_suspect(thread))
		return;
	thread->is_listed = true;
	if ((thread->state != SCHED_IS_UNKNOWN && !thread->is_assumed) ||
	    census->nr_checks++ >= MOST_CHECKS || !is_asleep(state_letter(thread)))
		return;
	/* If it was thought to be running, it fell asleep just as the sources started. */
	if (thread->is_assumed)
		thread->state = SCHED_IS_UNKNOWN;
	sched_assume(thread, SCHED_IS_BLOCKED, census->now);
	describe_wait(census->ledger, thread, census->now);
}

/* Only before a wait is first handed over, since that gives it its row. */
static bool is_worth_describing(const struct sched_thread *thread, uint64_t begun_by)
{
	const struct sched_wait *wait = &thread->wait;

	return thread->state == SCHED_IS_BLOCKED && !thread->is_assumed && wait->is_new &&
	       thread->began < begun_by && !wait->queue.kind && !wait->place.ticket &&
	       !wait->place.function;
}

void sched_describe_long_waits(struct sched_ledger *ledger, struct sched_machine *machine,
			       uint64_t now)
{
	unsigned int nr_described = 0;

	op_table_each(struct sched_thread, thread, &machine->threads)
		if (is_worth_describing(thread, now - LONG_POLLED_WAIT) &&
		    nr_described++ < MOST_POLLED)
			describe_wait(ledger, thread, now);
}

/* One that is not listed may have ended a moment ago, so its exit gets one more sync to come. */
void sched_check_census(struct sched_ledger *ledger, struct sched_machine *machine, uint64_t now)
{
	struct census census = { ledger, machine, now, 0 };
	bool has_suspects = false;

	op_table_each(struct sched_thread, thread, &machine->threads) {
		if (is_worth_describing(thread, now - LONG_WAIT) &&
		    census.nr_checks++ < MOST_CHECKS / 2)
			describe_wait(ledger, thread, now);
		thread->is_listed = false;
		has_suspects |= is_suspect(thread);
	}
	if (!has_suspects || !ledger->host->each_thread(ledger->host, check, &census))
		return;
	op_table_each(struct sched_thread, thread, &machine->threads) {
		const bool is_absent = is_suspect(thread) && !thread->is_listed;

		if (is_absent && thread->is_absent)
			sched_abandon(machine, thread);
		thread->is_absent = is_absent;
	}
}
