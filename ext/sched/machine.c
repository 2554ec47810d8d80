#include "machine.h"

/* The longest that a thread takes to leave its CPU, once a waker has found it on its way. */
#define LEAVING_TIME OP_MSEC
/* A thread still switches after its exit, while it gives back its memory. */
#define AFTERLIFE (2 * OP_SEC)
#define MAX_SEATS 65536

struct seat {
	uint32_t cpu;

	uint32_t tid;
};

void sched_machine_init(struct sched_machine *machine, struct sched_output *output)
{
	*machine = (struct sched_machine){ .output = output,
					   .threads = OP_MAP(struct sched_thread, pid),
					   .seats = OP_MAP(struct seat, tid),
					   .max_threads = SCHED_MAX_THREADS };
}

void sched_machine_free(struct sched_machine *machine)
{
	op_table_free(&machine->threads);
	op_table_free(&machine->seats);
}

static uint64_t since(uint64_t then, uint64_t now)
{
	return now > then ? now - then : 0;
}

static void book(struct sched_thread *thread, uint64_t time)
{
	const uint64_t length = since(thread->booked, time);

	thread->booked += length;
	thread->counts.times[thread->state] += length;
	if (thread->state == SCHED_IS_RUNNING)
		thread->unplaced += length;
	else if (thread->state == SCHED_IS_RUNNABLE)
		thread->wait.runnable += length;
	else if (thread->state == SCHED_IS_BLOCKED)
		thread->wait.blocked += length;
}

static void enter(struct sched_thread *thread, enum sched_state state, uint64_t time)
{
	book(thread, time);
	thread->state = state;
	thread->began = time;
	thread->is_assumed = thread->is_silent = thread->is_absent = false;
}

static void hand_over_wait(struct sched_machine *machine, struct sched_thread *thread)
{
	struct sched_wait *wait = &thread->wait;

	wait->is_open = thread->state == SCHED_IS_BLOCKED;
	if (!wait->blocked && !wait->runnable && !wait->is_new && !wait->was_open &&
	    !wait->ends_sleep && !wait->ends_delay)
		return;
	if (!wait->place.site && !wait->place.ticket)
		wait->place.site = machine->output->program(machine->output, thread);
	machine->output->wait(machine->output, thread, wait);
	wait->blocked = wait->runnable = 0;
	wait->is_new = wait->ends_sleep = wait->ends_delay = false;
	wait->was_open = wait->is_open;
}

static void close_wait(struct sched_machine *machine, struct sched_thread *thread)
{
	hand_over_wait(machine, thread);
	thread->wait = (struct sched_wait){ 0 };
}

static void hand_over(struct sched_machine *machine, struct sched_thread *thread, uint64_t now)
{
	static const struct sched_counts nothing;

	hand_over_wait(machine, thread);
	if (thread->unplaced || memcmp(&thread->counts, &nothing, sizeof(nothing)) != 0)
		machine->output->thread(machine->output, thread, now);
	thread->counts = nothing;
	thread->unplaced = 0;
}

/* What is not yet booked of the thread's state cannot be trusted. */
static void drop(struct sched_machine *machine, struct sched_thread *thread)
{
	machine->dropped += thread->state != SCHED_IS_UNKNOWN;
	thread->state = SCHED_IS_UNKNOWN;
	thread->is_assumed = false;
	thread->leaving = (struct sched_place){ 0 };
	close_wait(machine, thread);
}

struct sched_thread *sched_find(struct sched_machine *machine, uint32_t tid)
{
	struct sched_thread *thread = op_table_find(&machine->threads, &tid);

	return thread && thread->state != SCHED_HAS_ENDED ? thread : NULL;
}

static struct sched_thread new_thread(uint32_t pid, uint32_t tid, uint64_t time)
{
	return (struct sched_thread){ .tid = tid,
				      .pid = pid,
				      .cpu = SCHED_ANY_CPU,
				      .state = SCHED_IS_UNKNOWN,
				      .began = time,
				      .booked = time };
}

struct sched_thread *sched_meet(struct sched_machine *machine, uint32_t pid, uint32_t tid,
				uint64_t time)
{
	struct sched_thread *thread = op_table_find(&machine->threads, &tid);

	if (thread) {
		thread->pid = thread->pid ?: pid;
		return thread->state != SCHED_HAS_ENDED ? thread : NULL;
	}
	if (machine->threads.count < machine->max_threads &&
	    (thread = op_table_get(&machine->threads, &tid)))
		*thread = new_thread(pid, tid, time);
	return thread;
}

static void end(struct sched_machine *machine, struct sched_thread *thread, uint64_t time)
{
	enter(thread, SCHED_HAS_ENDED, time);
	thread->ended = time;
	hand_over_wait(machine, thread);
	machine->output->thread(machine->output, thread, time);
	thread->wait = (struct sched_wait){ 0 };
	thread->counts = (struct sched_counts){ 0 };
	thread->unplaced = 0;
}

void sched_abandon(struct sched_machine *machine, struct sched_thread *thread)
{
	drop(machine, thread);
	end(machine, thread, thread->booked);
}

/* The id is given to another thread. */
static struct sched_thread *renew(struct sched_machine *machine, uint32_t pid, uint32_t tid,
				  uint64_t time)
{
	struct sched_thread *thread = op_table_find(&machine->threads, &tid);

	if (!thread)
		thread = sched_meet(machine, pid, tid, time);
	else if (thread->state != SCHED_HAS_ENDED)
		sched_abandon(machine, thread);
	if (thread) {
		*thread = new_thread(pid, tid, time);
		thread->born = time;
	}
	return thread;
}

void sched_born(struct sched_machine *machine, uint32_t pid, uint32_t tid, uint64_t time)
{
	struct sched_thread *thread = renew(machine, pid, tid, time);

	if (thread && time >= machine->switches_lost_until)
		thread->state = SCHED_IS_RUNNABLE;
}

/* A recording can lack a switch without admitting it. Whoever had the CPU is then long gone. */
static void take_seat(struct sched_machine *machine, const struct sched_switch *at)
{
	struct seat *seat = machine->knows_cpus && at->cpu < MAX_SEATS
				    ? op_table_get(&machine->seats, &at->cpu)
				    : NULL;

	if (!seat || seat->tid == at->tid)
		return;

	struct sched_thread *before = sched_find(machine, seat->tid);

	if (before && before->state == SCHED_IS_RUNNING && before->cpu == at->cpu &&
	    !before->is_assumed)
		drop(machine, before);
	seat->tid = at->tid;
}

/* The record shows that the thread is on a CPU, whatever we thought. */
static void find_running(struct sched_machine *machine, struct sched_thread *thread,
			 const struct sched_switch *at)
{
	if (thread->state == SCHED_IS_RUNNING && (thread->cpu == at->cpu || thread->is_assumed))
		return;
	if (thread->is_assumed) {
		thread->wait.is_new = false;
		thread->state = SCHED_IS_RUNNING;
		close_wait(machine, thread);
		return;
	}

	const struct sched_place leaving = thread->leaving;

	drop(machine, thread);
	enter(thread, SCHED_IS_RUNNING, at->time);
	thread->leaving = leaving;
	thread->cpu = at->cpu;
}

/* A thread that is not its process's first takes that one's id, and its own just vanishes. */
void sched_exec(struct sched_machine *machine, const struct sched_switch *at)
{
	struct sched_thread *thread = sched_meet(machine, at->pid, at->tid, at->time);

	if (!thread) {
		op_table_each(struct sched_thread, other, &machine->threads)
			if (other->pid == at->pid && other->state != SCHED_HAS_ENDED)
				end(machine, other, at->time);
		thread = renew(machine, at->pid, at->tid, at->time);
	}
	if (thread && at->time >= machine->switches_lost_until)
		find_running(machine, thread, at);
}

static void end_sleep(struct sched_thread *thread, uint64_t time, const struct sched_waker *waker)
{
	thread->wait.slept = since(thread->began, time);
	thread->wait.waker = *waker;
	thread->wait.ends_sleep = true;
	thread->counts.wakeups++;
	enter(thread, SCHED_IS_RUNNABLE, time);
}

void sched_wake(struct sched_machine *machine, struct sched_thread *thread, uint64_t time,
		const struct sched_waker *waker)
{
	if (thread->state == SCHED_IS_BLOCKED) {
		end_sleep(thread, time, waker);
	} else if (thread->state == SCHED_IS_RUNNING) {
		thread->woken_early = time;
		thread->early_waker = *waker;
	} else if (thread->state == SCHED_IS_UNKNOWN && time >= machine->switches_lost_until) {
		thread->counts.wakeups++;
		thread->wait.waker = *waker;
		enter(thread, SCHED_IS_RUNNABLE, time);
	}
}

/* A blocked thread runs, and no wake-up has been seen since it left. */
static void explain_return(struct sched_machine *machine, struct sched_thread *thread,
			   uint64_t time)
{
	if (thread->began < machine->wakeups_lost_until)
		drop(machine, thread);
	else if (thread->woken_early && since(thread->woken_early, thread->began) < LEAVING_TIME)
		end_sleep(thread, thread->began, &thread->early_waker);
	else
		thread->wait.slept = since(thread->began, time);
}

void sched_switch_in(struct sched_machine *machine, const struct sched_switch *at)
{
	struct sched_thread *thread = sched_meet(machine, at->pid, at->tid, at->time);

	if (!thread)
		return;
	take_seat(machine, at);
	if (thread->state == SCHED_IS_BLOCKED)
		explain_return(machine, thread, at->time);
	if (thread->state == SCHED_IS_RUNNABLE) {
		thread->wait.delay = since(thread->began, at->time);
		thread->wait.ends_delay = true;
	} else if (thread->state == SCHED_IS_RUNNING && thread->is_assumed) {
		thread->state = SCHED_IS_RUNNABLE; /* which looks the same from outside */
	} else if (thread->state == SCHED_IS_RUNNING) {
		drop(machine, thread);
	}
	thread->counts.migrations += thread->cpu != SCHED_ANY_CPU && thread->cpu != at->cpu;
	thread->cpu = at->cpu;
	thread->woken_early = 0;
	thread->leaving = (struct sched_place){ 0 };
	enter(thread, SCHED_IS_RUNNING, at->time);
}

static struct sched_queue queue_of(struct sched_machine *machine, const struct sched_thread *thread)
{
	const struct sched_intent *intent = &thread->intent;
	const uint64_t address = intent->lock ?: intent->futex;

	if (!address)
		return (struct sched_queue){ 0 };
	return (struct sched_queue){
		.address = address,
		.kind = intent->lock ? SCHED_QUEUE_LOCK : SCHED_QUEUE_FUTEX,
		.site = machine->output->variable(machine->output, thread->pid, address),
	};
}

/* An intent explains one switch, so that one whose end we missed can do little harm. */
static void use_intent(struct sched_machine *machine, struct sched_thread *thread,
		       struct sched_swap *swap)
{
	struct sched_intent *intent = &thread->intent;

	if (swap->end < machine->intents_lost_until)
		*intent = (struct sched_intent){ 0 };
	if (swap->reason == SCHED_PREEMPTED) {
		swap->reason = intent->yields ? SCHED_YIELDED : SCHED_PREEMPTED;
		intent->yields = false;
		return;
	}
	if (swap->reason == SCHED_BLOCKED && intent->suspends)
		swap->reason = SCHED_SUSPENDED;
	if (swap->reason == SCHED_BLOCKED)
		swap->queue = queue_of(machine, thread);
	*intent = (struct sched_intent){ 0 };
}

static void begin_wait(struct sched_machine *machine, struct sched_thread *thread,
		       const struct sched_swap *swap)
{
	const bool blocks = swap->reason == SCHED_BLOCKED || swap->reason == SCHED_SUSPENDED;

	if (swap->end < machine->switches_lost_until) {
		machine->dropped++;
		enter(thread, SCHED_IS_UNKNOWN, swap->end);
		return;
	}
	enter(thread, blocks ? SCHED_IS_BLOCKED : SCHED_IS_RUNNABLE, swap->end);
	thread->wait.queue = swap->queue;
	thread->wait.place = swap->place;
	thread->wait.is_new = blocks;
	/* Now, since by the time that the wait is handed over it may be another program. */
	if (!swap->place.site && !swap->place.ticket)
		thread->wait.place.site = machine->output->program(machine->output, thread);
}

void sched_switch_out(struct sched_machine *machine, const struct sched_switch *at,
		      enum sched_reason reason)
{
	struct sched_thread *thread = sched_meet(machine, at->pid, at->tid, at->time);

	if (!thread) {
		machine->overflow.swaps[reason] += !op_table_find(&machine->threads, &at->tid);
		return;
	}
	take_seat(machine, at);
	find_running(machine, thread, at);

	struct sched_swap swap = {
		.start = OP_MIN(thread->began, at->time),
		.end = at->time,
		.slept = thread->wait.slept,
		.delay = thread->wait.delay,
		.pid = thread->pid,
		.tid = thread->tid,
		.cpu = at->cpu,
		.reason = reason,
		.place = thread->leaving,
		.waker = thread->wait.waker,
	};

	use_intent(machine, thread, &swap);
	close_wait(machine, thread);
	thread->cpu = at->cpu;
	thread->leaving = (struct sched_place){ 0 };
	thread->counts.swaps[swap.reason]++;
	machine->output->swap(machine->output, &swap);
	if (reason == SCHED_EXITED)
		end(machine, thread, at->time);
	else
		begin_wait(machine, thread, &swap);
}

uint64_t sched_sampled(struct sched_machine *machine, const struct sched_switch *at, uint64_t most)
{
	struct sched_thread *thread = sched_find(machine, at->tid);

	if (!thread || thread->state != SCHED_IS_RUNNING)
		return 0;
	book(thread, at->time);
	thread->is_silent = thread->is_absent = false;

	const uint64_t length = OP_MIN(thread->unplaced, most);

	thread->unplaced -= length;
	return length;
}

void sched_place(struct sched_machine *machine, uint32_t tid, const struct sched_place *place)
{
	struct sched_thread *thread = sched_find(machine, tid);
	const struct sched_place known = { 0, place->site, place->function };

	if (thread && thread->leaving.ticket == place->ticket)
		thread->leaving = known;
	else if (thread && thread->wait.place.ticket == place->ticket)
		thread->wait.place = known;
}

void sched_assume(struct sched_thread *thread, enum sched_state state, uint64_t time)
{
	enter(thread, state, time);
	thread->is_assumed = true;
	thread->wait = (struct sched_wait){ .is_new = state == SCHED_IS_BLOCKED };
}

/* Any thread may have run on that CPU meanwhile, but for one that was running on another. */
void sched_lose(struct sched_machine *machine, unsigned int lost, uint32_t cpu, uint64_t start,
		uint64_t end)
{
	if (lost & SCHED_LOST_WAKEUPS)
		machine->wakeups_lost_until = OP_MAX(machine->wakeups_lost_until, end);
	if (lost & (SCHED_LOST_INTENTS | SCHED_LOST_SWITCHES))
		machine->intents_lost_until = OP_MAX(machine->intents_lost_until, end);
	if (lost & SCHED_LOST_SWITCHES)
		machine->switches_lost_until = OP_MAX(machine->switches_lost_until, end);
	op_table_each(struct sched_thread, thread, &machine->threads) {
		const bool is_elsewhere = thread->state == SCHED_IS_RUNNING &&
					  !thread->is_assumed && cpu != SCHED_ANY_CPU &&
					  thread->cpu != cpu;

		if (lost & (SCHED_LOST_INTENTS | SCHED_LOST_SWITCHES))
			thread->intent = (struct sched_intent){ 0 };
		if (!(lost & SCHED_LOST_SWITCHES) || thread->state >= SCHED_IS_UNKNOWN ||
		    is_elsewhere)
			continue;
		book(thread, start);
		drop(machine, thread);
	}
}

void sched_sync(struct sched_machine *machine, uint64_t now)
{
	for (uint32_t id = machine->threads.count; id-- > 0;) {
		struct sched_thread *thread = op_table_at(&machine->threads, id);

		if (thread->state == SCHED_HAS_ENDED) {
			if (since(thread->ended, now) > AFTERLIFE)
				op_table_remove(&machine->threads, thread);
		} else {
			if (!thread->is_absent)
				book(thread, now);
			hand_over(machine, thread, now);
			thread->is_silent = true;
		}
	}
}
