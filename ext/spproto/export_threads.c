/*
 * The sched tables, as thread events. A consumer takes a run to begin at the swap before it, so
 * where a CPU was idle, or ran what was not profiled, thread 0 is made to leave it.
 */
#include <inttypes.h>

#include <opscope/table.h>
#include <opscope/vec.h>

#include "export.h"
#include "ext/sched/tables.h"

struct thread {
	uint64_t pid, tid, born;

	const char *name, *process;
};

struct process {
	uint64_t pid;

	uint64_t born;
	const char *name;
};

struct swap {
	uint64_t start, end, queue;
	uint32_t pid, tid, cpu;
	enum sched_reason reason;
};

struct threads {
	struct sp_writer *writer;
	struct op_table threads, processes;
	OP_VEC(struct swap) swaps;
	uint64_t start; /* the earliest time but 0 */
	uint64_t end;
	uint64_t nr_cut;
};

static void drop_threads(struct threads *threads)
{
	op_table_free(&threads->threads);
	op_table_free(&threads->processes);
	op_vec_free(&threads->swaps);
}

static void meet_time(struct threads *threads, uint64_t time)
{
	if (time && (!threads->start || time < threads->start))
		threads->start = time;
}

static const char *const thread_fields[] = {
	"pid", "tid", "born", "name", "process", "time", NULL
};

static int take_thread(void *arg, const union opd_value *row)
{
	struct threads *threads = arg;
	const struct thread found = { row[0].u, row[1].u, row[2].u, row[3].text, row[4].text };

	if (!found.tid)
		return 0;

	struct thread *thread = op_table_get(&threads->threads, &found);
	struct process *process = op_table_get(&threads->processes, &found.pid);

	if (!thread || !process)
		return op_nomem(threads->writer->err);
	*thread = found;
	process->born = process->name ? OP_MIN(process->born, found.born) : found.born;
	process->name = found.process;
	meet_time(threads, found.born ?: row[5].u);
	threads->end = OP_MAX(threads->end, row[5].u);
	return 0;
}

static const char *const swap_fields[] = { "start", "end", "address", "pid",
					   "tid",   "cpu", "reason",  NULL };

static int take_swap(void *arg, const union opd_value *row)
{
	struct threads *threads = arg;
	struct swap swap = { row[0].u,		 row[1].u,	     row[2].u,
			     (uint32_t)row[3].u, (uint32_t)row[4].u, (uint32_t)row[5].u,
			     SCHED_PREEMPTED };

	for (enum sched_reason reason = 0; reason < SCHED_NR_REASONS; reason++)
		if (strcmp(row[6].text, sched_reason_names[reason]) == 0)
			swap.reason = reason;
	meet_time(threads, swap.start);
	return op_vec_push(&threads->swaps, swap) < 0 ? op_nomem(threads->writer->err) : 0;
}

static void send_calibration(struct sp_writer *writer, uint64_t time)
{
	const uint64_t wall = writer->report->wall_time(writer->report, time);
	const uint64_t since = OP_MAX(wall, SP_EPOCH * OP_SEC) - SP_EPOCH * OP_SEC;

	sp_put(&writer->record, SP_CALIBRATION, 1);
	sp_put(&writer->record, time, 8);
	sp_put(&writer->record, OP_SEC, 8);
	sp_put(&writer->record, since / OP_SEC, 8);
	sp_put(&writer->record, since % OP_SEC, 4);
	sp_send(writer, SP_THREADS, 0, 1);
}

/* With @tid 0, of a process. */
static void send_birth(struct threads *threads, uint64_t pid, uint64_t tid, uint64_t time,
		       const char *name)
{
	struct op_buf *record = &threads->writer->record;
	const size_t fixed = tid ? SP_THREAD_SIZE : SP_PROCESS_SIZE;
	const size_t length = strnlen(name, SP_MAX_RECORD - fixed - 1);

	threads->nr_cut += name[length] != '\0';
	sp_put(record, tid ? SP_NEW_THREAD : SP_NEW_PROCESS, 1);
	sp_put(record, fixed + length + 1, 4);
	sp_put(record, pid, 4);
	if (tid)
		sp_put(record, tid, 4);
	sp_put(record, time, 8);
	op_put_bytes(record, name, length);
	sp_put(record, 0, 1);
	sp_send(threads->writer, SP_THREADS, 0, 1);
}

static void send_swap(struct sp_writer *writer, const struct swap *swap)
{
	sp_put(&writer->record, SP_FIRST_REASON + swap->reason, 1);
	sp_put(&writer->record, swap->end, 8);
	sp_put(&writer->record, swap->reason == SCHED_BLOCKED ? swap->queue : 0, 8);
	sp_put(&writer->record, swap->tid, 4);
	sp_put(&writer->record, swap->pid, 4);
	sp_send(writer, SP_THREADS, swap->cpu, 1);
}

static int by_cpu_and_time(const void *first, const void *second)
{
	const struct swap *a = first, *b = second;

	if (a->cpu != b->cpu)
		return OP_COMPARE(a->cpu, b->cpu);
	return OP_COMPARE(a->end, b->end) ?: OP_COMPARE(a->start, b->start);
}

static void send_swaps(struct threads *threads)
{
	op_vec_sort(&threads->swaps, by_cpu_and_time);
	op_vec_each(swap, &threads->swaps) {
		const bool is_first = swap == threads->swaps.at || swap[-1].cpu != swap->cpu;

		if (swap->start > (is_first ? 0 : swap[-1].end) &&
		    (!is_first || swap->start < swap->end))
			send_swap(threads->writer,
				  &(struct swap){ .end = swap->start, .cpu = swap->cpu });
		send_swap(threads->writer, swap);
	}

	/* Waits that are still open last until the last event. */
	const size_t count = threads->swaps.count;

	if (count && threads->end > threads->swaps.at[count - 1].end)
		send_swap(threads->writer,
			  &(struct swap){ .end = threads->end,
					  .cpu = threads->swaps.at[count - 1].cpu });
}

int sp_export_threads(struct sp_writer *writer)
{
	struct opd_report *report = writer->report;
	struct op_error *err = writer->err;
	OP_AUTO(drop_threads)
	struct threads threads = {
		.writer = writer,
		.threads = OP_MAP(struct thread, name),
		.processes = OP_MAP(struct process, born),
	};

	if (report->expect(report, &sched_tables[SCHED_THREADS], err) < 0 ||
	    report->expect(report, &sched_tables[SCHED_SWAPS], err) < 0 ||
	    (report->has(report, SCHED_THREAD_TABLE) &&
	     report->each_row(report, SCHED_THREAD_TABLE, thread_fields, take_thread, &threads,
			      err) < 0) ||
	    (report->has(report, SCHED_SWAP_TABLE) &&
	     report->each_row(report, SCHED_SWAP_TABLE, swap_fields, take_swap, &threads, err) < 0))
		return op_failure(err->code);
	if (!threads.threads.count && !threads.swaps.count)
		return 0;
	send_calibration(writer, threads.start);
	op_table_each(struct process, process, &threads.processes)
		send_birth(&threads, process->pid, 0, process->born, process->name);
	op_table_each(struct thread, thread, &threads.threads)
		send_birth(&threads, thread->pid, thread->tid, thread->born, thread->name);
	send_swaps(&threads);
	report->note(report, "%s",
		     threads.swaps.count
			     ? "swaps lose their wake-ups, stacks and the names of their queues"
			     : "the session kept no swaps, so threads have only their names");
	if (threads.nr_cut)
		report->note(report, "%" PRIu64 " names of threads and processes are cut",
			     threads.nr_cut);
	return 0;
}
