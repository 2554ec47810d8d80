/*
 * many_cpus RECORDING ROUNDS SESSION-DIR
 *
 * A made-up machine of 256 CPUs at 1 kHz. RECORDING is perf's pipe format, of one CPU, with stack
 * copies. Each CPU plays it over and over from a place of its own, under pids of its own.
 *
 * The records go into rings like the kernel's, which the daemon's merge drains into a live
 * collector. For each of several slices of the run, it prints the CPU nanoseconds that a sample
 * took on the loop's thread and on all threads.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "daemon/collector_state.h"
#include "daemon/merge.h"
#include "daemon/perf_input.h"

#define NR_CPUS 256
#define ROUND_SAMPLES 16 /* of each CPU: a quarter of a ring, at which the daemon is woken */
#define SAMPLE_RING ((size_t)4 << 20)
#define TRACKING_RING ((size_t)128 << 10)
#define LARGEST_RECORD 65528
#define WARM_UP_ROUNDS 16
#define NR_SLICES 5
#define FIRST_PID (1U << 23) /* above any real one, so /proc shows nothing */
#define WORD sizeof(uint64_t)

struct cpu {
	size_t next; /* in the script */
	uint32_t lap;
	struct opd_port samples, tracking;
};

static struct perf_event_attr attr;
static OP_VEC(const struct perf_event_header *) script;
static struct cpu cpus[NR_CPUS];
static uint64_t nr_samples;
static struct op_error err;

static void must(bool holds, const char *otherwise)
{
	if (holds)
		return;
	fprintf(stderr, "many_cpus: %s\n", *err.text ? err.text : otherwise);
	exit(1);
}

/* ---- The recording ---- */

static void load(const char *path)
{
	const uint64_t misplacing =
		PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU;
	OP_AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct stat st;

	must(fd >= 0 && fstat(fd, &st) == 0, "cannot open the recording");

	const char *at =
		mmap(NULL, (size_t)st.st_size, PROT_READ, MAP_SHARED | MAP_POPULATE, fd, 0);
	const char *const end = at + st.st_size;

	must(at != MAP_FAILED, "cannot map the recording");
	for (at += 2 * WORD; at < end;) {
		const struct perf_event_header *record = (const void *)at;
		const bool is_map =
			record->type == PERF_RECORD_MMAP || record->type == PERF_RECORD_MMAP2;

		must(record->size && record->size <= end - at, "the recording is damaged");
		at += record->size;
		if (record->type == OPD_PERF_ATTR)
			memcpy(&attr, record + 1, PERF_ATTR_SIZE_VER5);
		if (record->type == OPD_PERF_FINISHED_ROUND || record->type == PERF_RECORD_LOST ||
		    record->type == PERF_RECORD_LOST_SAMPLES ||
		    (is_map && record->misc & PERF_RECORD_MISC_MMAP_DATA))
			continue;
		if (record->type < OPD_PERF_ATTR && opd_record_time(&attr, record))
			must(op_vec_push(&script, record) == 0, "out of memory");
	}
	must(script.count && attr.sample_type & PERF_SAMPLE_STACK_USER &&
		     !(attr.sample_type & misplacing),
	     "the recording must be of one event, with stack copies and without CPU numbers");
}

/* ---- Its records, as a made-up CPU's ---- */

/* Past the cache where that can be done, since a real record was written by another CPU. */
static void put_in_ring(struct opd_ring *ring, const uint64_t *words, size_t count)
{
	uint64_t *data = (uint64_t *)(void *)ring->data;
	const size_t first = ring->page->data_head / WORD, mask = ring->size / WORD - 1;

	for (size_t i = 0; i < count; i++)
#ifdef __x86_64__
		__builtin_ia32_movnti64((long long *)&data[(first + i) & mask],
					(long long)words[i]);
#else
		data[(first + i) & mask] = words[i];
#endif
}

/* Like the kernel, it leaves as they are the bytes beyond @used of a copy's @size. */
static void put(struct opd_ring *ring, const void *bytes, size_t used, size_t size)
{
	must(ring->page->data_head + size - ring->page->data_tail <= ring->size, "a ring is full");
	put_in_ring(ring, bytes, used / WORD);
	ring->page->data_head += size;
}

static uint64_t renumber(const struct cpu *cpu, uint64_t two_ids)
{
	const uint64_t base =
		FIRST_PID + (((uint64_t)cpu->lap % 64 * NR_CPUS + (uint64_t)(cpu - cpus)) << 16);

	return (two_ids & UINT64_C(0xffff0000ffff)) + (base << 32 | base);
}

static void play_sample(struct cpu *cpu, const struct perf_event_header *record, uint64_t time)
{
	static struct opd_record_copy head, tail;
	struct opd_sample sample;

	must(opd_record_decode(&attr, record, &sample), "a sample is damaged");

	/* The head ends with the copy's size, and the tail begins with how much of it is used. */
	const uint64_t *words = (const void *)record;
	const size_t nr_head =
		sample.stack ? (size_t)(sample.stack - (const uint8_t *)record) / WORD : 0;

	if (!nr_head)
		return;

	const size_t nr_tail = (record->size - words[nr_head - 1]) / WORD - nr_head;
	const size_t around = (nr_head + nr_tail) * WORD;
	const size_t size = LARGEST_RECORD - around;

	memcpy(head.words, words, nr_head * WORD);
	memcpy(tail.words, words + record->size / WORD - nr_tail, nr_tail * WORD);
	memcpy(head.words,
	       &(struct perf_event_header){ record->type, record->misc, (uint16_t)(around + size) },
	       WORD);
	head.words[2] = renumber(cpu, head.words[2]);
	head.words[3] = time;
	head.words[nr_head - 1] = size;
	tail.words[0] = OP_MIN(sample.stack_size, size) / WORD * WORD;
	put(&cpu->samples.ring, head.words, nr_head * WORD, nr_head * WORD);
	put(&cpu->samples.ring, sample.stack, tail.words[0], size);
	put(&cpu->samples.ring, tail.words, nr_tail * WORD, nr_tail * WORD);
	nr_samples++;
}

static void play_other(struct cpu *cpu, const struct perf_event_header *record, uint64_t time)
{
	static struct opd_record_copy copy;
	uint64_t *words = memcpy(copy.words, record, record->size);
	const size_t count = record->size / WORD - !!(attr.sample_type & PERF_SAMPLE_ID);

	words[1] = renumber(cpu, words[1]);
	if (record->type == PERF_RECORD_FORK || record->type == PERF_RECORD_EXIT) {
		words[2] = renumber(cpu, words[2]);
		words[3] = time;
	}
	words[count - 2] = renumber(cpu, words[count - 2]);
	words[count - 1] = time;
	put(&cpu->tracking.ring, words, record->size, record->size);
}

static uint32_t pid_of(const struct perf_event_header *record)
{
	return ((const uint32_t *)(const void *)record)[record->type == PERF_RECORD_SAMPLE ? 4 : 2];
}

/* Tells of the processes that still have samples to come at the CPU's starting place. */
static void begin(struct cpu *cpu, uint64_t time)
{
	static bool is_alive[1 << 16];

	cpu->next = script.count * (size_t)(cpu - cpus) / NR_CPUS;
	memset(is_alive, 0, sizeof(is_alive));
	for (size_t i = cpu->next; i < script.count; i++)
		is_alive[(uint16_t)pid_of(script.at[i])] = true;
	for (size_t i = 0; i < cpu->next; i++)
		if (script.at[i]->type != PERF_RECORD_SAMPLE &&
		    is_alive[(uint16_t)pid_of(script.at[i])])
			play_other(cpu, script.at[i], time++);
}

/* The CPUs take turns in time, so that no two samples in a row are of one ring. */
static void play_round(uint64_t from, uint64_t to)
{
	const uint64_t step = (to - from) / ROUND_SAMPLES / NR_CPUS;

	for (struct cpu *cpu = cpus; cpu < cpus + NR_CPUS; cpu++) {
		for (uint64_t count = 0; count < ROUND_SAMPLES;) {
			const struct perf_event_header *record = script.at[cpu->next];
			const uint64_t time =
				from +
				(count * NR_CPUS + (uint64_t)(cpu - cpus) * 101 % NR_CPUS) * step;

			if (record->type == PERF_RECORD_SAMPLE) {
				play_sample(cpu, record, time + step / 2);
				count++;
			} else {
				play_other(cpu, record, time);
			}
			cpu->next = (cpu->next + 1) % script.count;
			cpu->lap += !cpu->next;
		}
	}
}

/* ---- The daemon ---- */

struct machine {
	struct opd_loop loop;
	struct opd_timer timer;
	struct opd_collector *collector;
	struct opd_tap samples, tracking;
	struct opd_taps taps;
	struct opd_merge merge;
	uint64_t played_until;
	uint64_t playing; /* the CPU time of our own part */
	unsigned long rounds_left;
};

static void add_port(struct opd_tap *tap, struct opd_port *port, uint32_t cpu)
{
	const size_t page = (size_t)getpagesize(), size = page + tap->ring_size;
	uint8_t *base = mmap(NULL, size, PROT_READ | PROT_WRITE,
			     MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	must(base != MAP_FAILED && op_vec_push(&tap->ports, port) == 0, "out of memory");
	*port = (struct opd_port){
		.tap = tap,
		.cpu = cpu,
		.ring = { .page = (void *)base, .data = base + page, .size = tap->ring_size }
	};
	/* Real rings are not in step, so their records do not compete for the same cache sets. */
	port->ring.page->data_head = port->ring.page->data_tail = port->ring.tail =
		cpu * UINT64_C(104729) * WORD;
}

static void add_taps(struct machine *machine)
{
	machine->samples = (struct opd_tap){ .stream = { .name = "cpu-clock", .attr = attr },
					     .ring_size = SAMPLE_RING };
	machine->tracking = (struct opd_tap){
		.stream = { .name = "", .attr = attr, .event = OPDB_ALL, .tracks_tasks = true },
		.ring_size = TRACKING_RING
	};
	for (uint32_t cpu = 0; cpu < NR_CPUS; cpu++) {
		add_port(&machine->samples, &cpus[cpu].samples, cpu);
		add_port(&machine->tracking, &cpus[cpu].tracking, cpu);
	}
	must(op_vec_push(&machine->taps, &machine->tracking) == 0 &&
		     op_vec_push(&machine->taps, &machine->samples) == 0 &&
		     opd_merge_prepare(&machine->merge, &machine->taps, &err) == 0,
	     "out of memory");
}

static void on_round(struct opd_timer *timer)
{
	struct machine *machine = op_container_of(timer, struct machine, timer);
	const uint64_t from = machine->played_until;

	machine->playing -= op_clock(CLOCK_THREAD_CPUTIME_ID);
	play_round(from, machine->played_until = op_now());
	machine->playing += op_clock(CLOCK_THREAD_CPUTIME_ID);
	opd_merge_drain(&machine->merge, &machine->taps, &machine->collector->pipeline.sink);
	opd_syncer_watch_size(&machine->collector->syncer);
	machine->loop.quit = !--machine->rounds_left;
	opd_timer_set(timer, machine->loop.quit ? 0 : 1, 0);
}

static void run_rounds(struct machine *machine, unsigned long count)
{
	machine->rounds_left = count;
	machine->loop.quit = false;
	opd_timer_set(&machine->timer, 1, 0);
	must(opd_loop_run(&machine->loop, &err) == 0, "");
}

/* A collector needs a target, which adds no samples if it sleeps. */
static pid_t start_sleeper(void)
{
	const pid_t pid = fork();

	must(pid >= 0, "cannot fork");
	if (pid)
		return pid;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	_exit(pause());
}

static void drain_rounds(unsigned long nr_rounds, const char *path)
{
	static struct machine machine;
	struct op_settings settings = { .pid = start_sleeper(), .callgraph = OP_MAX_CALLGRAPH };
	struct op_log log = { .program = "many_cpus", .terminal = stderr };
	struct op_features features = { 0 };
	struct opdb_session_dir dir;
	const struct opd_config config = {
		&settings, &features, &dir, &log, 1000, .is_daemon = true
	};

	must(op_settings_set(&settings, OP_SETTING(events), "cpu-clock", &err) == 0 &&
		     opdb_dir_open(&dir, path, &err) == 0 && opdb_dir_lock(&dir, &err) == 0 &&
		     opd_loop_open(&machine.loop, &err) == 0 &&
		     opd_timer_open(&machine.timer, &machine.loop, on_round, &err) == 0 &&
		     opd_collector_open(&machine.collector, &config, &machine.loop, &err) == 0 &&
		     opd_collector_start(machine.collector, &err) == 0,
	     "");
	machine.collector->pipeline.tally.nr_cpus = NR_CPUS;
	add_taps(&machine);
	machine.played_until = op_now() - OP_MSEC;
	for (struct cpu *cpu = cpus; cpu < cpus + NR_CPUS; cpu++)
		begin(cpu, machine.played_until - OP_MSEC);
	for (int round = 0; round < WARM_UP_ROUNDS; round++) {
		run_rounds(&machine, 1);
		opd_collector_settle(machine.collector);
	}
	for (int slice = 0; slice < NR_SLICES; slice++) {
		const uint64_t loop = op_clock(CLOCK_THREAD_CPUTIME_ID) - machine.playing;
		const uint64_t all = op_clock(CLOCK_PROCESS_CPUTIME_ID) - machine.playing;
		const uint64_t before = nr_samples;

		run_rounds(&machine, OP_MAX(nr_rounds / NR_SLICES, 1U));

		const uint64_t count = OP_MAX(nr_samples - before, 1U);

		printf("%" PRIu64 " %" PRIu64 "\n",
		       (op_clock(CLOCK_THREAD_CPUTIME_ID) - machine.playing - loop) / count,
		       (op_clock(CLOCK_PROCESS_CPUTIME_ID) - machine.playing - all) / count);
	}
	must(opd_collector_finish(machine.collector, &err) == 0, "");
	opd_collector_free(machine.collector);
}

int main(int argc, char **argv)
{
	must(argc == 4, "usage: many_cpus RECORDING ROUNDS SESSION-DIR");
	load(argv[1]);
	drain_rounds(strtoul(argv[2], NULL, 10), argv[3]);
	fprintf(stderr, "%" PRIu64 " samples\n", nr_samples);
	return 0;
}
