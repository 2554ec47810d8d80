/*
 * The state machine and the ledger, on made-up sequences.
 * The host adds up the rows that it gets.
 */
#include "ext/sched/ledger.h"
#include "ext/sched/sources.h"
#include "tests/unit/unit.h"

#define PID 7
#define PROGRAM 1
#define VARIABLE 2
#define STACK 3
#define NR_SITES 4

static struct sched_machine machine;
static struct sched_ledger ledger;
static uint64_t sums[SCHED_NR_TABLES][OPD_MAX_FIELDS], counted[NR_SITES][SCHED_NR_COUNTERS];
static unsigned int nr_overflows, nr_tables;
static int holds[NR_SITES];
static const struct sched_waker waker = { "waker", 9 };

#define THREADS(field) sums[SCHED_THREADS][SCHED_THREAD_##field]
#define WAITS(field) sums[SCHED_WAITS][SCHED_WAIT_##field]

#pragma GCC diagnostic ignored "-Wunused-parameter"

static int declare_table(struct opd_host *host, const struct opd_table *table, struct op_error *e)
{
	return (int)nr_tables++;
}

static void emit_gauge(struct opd_host *host, int table, uint64_t time,
		       const union opd_value *fields)
{
	for (size_t i = 0; i < sched_tables[table].nr_fields; i++)
		if (sched_tables[table].fields[i].type != OPD_TEXT)
			sums[table][i] += fields[i].u;
	nr_overflows += table != SCHED_STATUS && table != SCHED_SWAPS && !fields[0].u;
}

static void emit_span(struct opd_host *host, int table, const struct opd_span *span,
		      const union opd_value *fields)
{
	emit_gauge(host, table, span->end, fields);
}

static uint32_t hold_stack(struct opd_host *host, const struct opd_stack *stack)
{
	holds[PROGRAM]++;
	return PROGRAM;
}

static uint32_t hold_data_site(struct opd_host *host, uint32_t pid, uint64_t address)
{
	holds[VARIABLE]++;
	return VARIABLE;
}

static void release_site(struct opd_host *host, uint32_t site)
{
	ck_assert_int_gt(holds[site]--, 0);
}

static void count_site(struct opd_host *host, uint32_t site, unsigned int counter, uint64_t samples,
		       uint64_t weight)
{
	ck_assert(!site || holds[site]);
	counted[site][counter] += weight;
}

static const char *thread_name(struct opd_host *host, uint32_t pid, uint32_t tid)
{
	return "thread";
}

static void set_up(void)
{
	static struct opd_host host = { .declare_table = declare_table,
					.emit_gauge = emit_gauge,
					.emit_span = emit_span,
					.hold_stack = hold_stack,
					.hold_data_site = hold_data_site,
					.release_site = release_site,
					.count_site = count_site,
					.thread_name = thread_name };

	sched_ledger_init(&ledger, &host, true);
	assert_ok(sched_ledger_declare(&ledger, &err));
	sched_machine_init(&machine, &ledger.output);
}

static void tear_down(void)
{
	sched_machine_free(&machine);
	sched_ledger_free(&ledger);
}

static void in(uint32_t tid, uint32_t cpu, uint64_t time)
{
	sched_switch_in(&machine, &(struct sched_switch){ time, PID, tid, cpu });
}

static void out(uint32_t tid, uint32_t cpu, uint64_t time, enum sched_reason reason)
{
	sched_switch_out(&machine, &(struct sched_switch){ time, PID, tid, cpu }, reason);
}

static void wake(uint32_t tid, uint64_t time)
{
	sched_wake(&machine, sched_find(&machine, tid), time, &waker);
}

static void sync_at(uint64_t now)
{
	sched_ledger_sync(&ledger, &machine, now, 0, "test");
}

static void assert_times(uint64_t running, uint64_t runnable, uint64_t blocked, uint64_t unknown)
{
	ck_assert_uint_eq(THREADS(RUNNING), running);
	ck_assert_uint_eq(THREADS(RUNNABLE), runnable);
	ck_assert_uint_eq(THREADS(BLOCKED), blocked);
	ck_assert_uint_eq(THREADS(UNKNOWN), unknown);
	ck_assert_uint_eq(WAITS(BLOCKED), blocked);
}

START_TEST(a_life_adds_up_across_cpus_and_syncs)
{
	sched_born(&machine, PID, 1, 100);
	in(1, 0, 110);
	sched_find(&machine, 1)->intent.futex = 0x1000;
	out(1, 0, 200, SCHED_BLOCKED);
	sync_at(500);
	ck_assert_uint_eq(WAITS(BLOCKED), 300);
	ck_assert_uint_eq(WAITS(OPEN), 1);
	ck_assert_int_eq(holds[VARIABLE], 1);
	wake(1, 1200);
	in(1, 1, 1230);
	out(1, 1, 1300, SCHED_EXITED);
	out(1, 1, 1310, SCHED_BLOCKED);
	sync_at(2000);
	assert_times(160, 40, 1000, 0);
	ck_assert_uint_eq(WAITS(WAITS), 1);
	ck_assert_uint_eq(WAITS(OPEN), 1);
	ck_assert_uint_eq(THREADS(MIGRATIONS), 1);
	ck_assert_uint_eq(sums[SCHED_WAKERS][SCHED_WAKER_BLOCKED], 1000);
	ck_assert_uint_eq(sums[SCHED_DELAYS][SCHED_DELAY_TOTAL], 40);
	ck_assert_uint_eq(counted[PROGRAM][SCHED_WALL_TIME], 1200);
	ck_assert_int_eq(holds[VARIABLE] + holds[PROGRAM], 0);
}
END_TEST

START_TEST(a_run_ends_in_doubt_when_another_thread_has_its_cpu)
{
	machine.knows_cpus = true;
	in(1, 0, 100);
	in(2, 1, 100);
	in(3, 0, 300);
	sync_at(1000);
	assert_times(900 + 700, 0, 0, 900);
}
END_TEST

START_TEST(a_wakeup_may_come_before_the_switch)
{
	in(1, 0, 100);
	wake(1, 190);
	out(1, 0, 200, SCHED_BLOCKED);
	in(1, 0, 300);
	sync_at(300);
	assert_times(100, 100, 0, 0);
}
END_TEST

START_TEST(nothing_is_invented_across_a_gap)
{
	in(1, 0, 100);
	out(1, 0, 200, SCHED_BLOCKED);
	in(2, 1, 200);
	sched_lose(&machine, SCHED_LOST_SWITCHES, 0, 300, 1000);
	out(2, 1, 400, SCHED_BLOCKED);
	wake(1, 500);
	in(1, 0, 2000);
	sync_at(2000);
	assert_times(300, 0, 100, 1700 + 1600);
	ck_assert_uint_eq(sums[SCHED_STATUS][SCHED_STATUS_DROPPED], 2);
	ck_assert_uint_eq(sums[SCHED_DELAYS][SCHED_DELAY_DELAYS], 0);
}
END_TEST

START_TEST(a_lost_wakeup_or_an_unpaired_switch_is_dropped)
{
	in(1, 0, 100);
	out(1, 0, 200, SCHED_BLOCKED);
	sched_lose(&machine, SCHED_LOST_WAKEUPS, 1, 250, 280);
	in(1, 0, 300);
	out(1, 0, 400, SCHED_PREEMPTED);
	out(1, 1, 900, SCHED_EXITED);
	sync_at(1000);
	assert_times(200, 0, 0, 600);
	ck_assert_uint_eq(sums[SCHED_STATUS][SCHED_STATUS_DROPPED], 2);
}
END_TEST

START_TEST(a_stack_may_come_after_its_wait_is_over)
{
	in(1, 0, 100);
	sched_find(&machine, 1)->leaving.ticket = 1;
	out(1, 0, 200, SCHED_BLOCKED);
	sync_at(300);
	in(1, 0, 700);
	sched_find(&machine, 1)->leaving.ticket = 2;
	out(1, 0, 800, SCHED_BLOCKED);
	holds[STACK]++;
	sched_ledger_place(&ledger,
			   &(struct sched_place){ 1, sched_ledger_keep(&ledger, STACK), STACK });
	sched_ledger_sync(&ledger, &machine, 830, 3, "test");
	ck_assert_uint_eq(counted[STACK][SCHED_BLOCKED_TIME], 500);
	ck_assert_uint_eq(counted[PROGRAM][SCHED_BLOCKED_TIME], 30);
	ck_assert_uint_eq(sums[SCHED_SWAPS][SCHED_SWAP_QUEUE], STACK);
	ck_assert_uint_eq(WAITS(WAITS), 2);
}
END_TEST

START_TEST(an_exec_by_a_later_thread_ends_it)
{
	in(PID, 0, 100);
	in(8, 1, 100);
	out(PID, 0, 200, SCHED_EXITED);
	sched_exec(&machine, &(struct sched_switch){ 300, PID, PID, 1 });
	sync_at(1000);
	assert_times(100 + 200 + 700, 0, 0, 0);
	ck_assert_ptr_null(sched_find(&machine, 8));
}
END_TEST

START_TEST(what_is_past_a_ceiling_goes_to_an_overflow_row)
{
	machine.max_threads = 10;
	ledger.max_rows = 4;
	for (uint32_t tid = 1; tid <= 12; tid++) {
		in(tid, 0, 100);
		out(tid, 0, 100, SCHED_BLOCKED);
		if (tid <= 10)
			wake(tid, 200);
		in(tid, 0, 205);
	}
	sync_at(205);
	assert_times(0, 50, 1000, 0);
	ck_assert_uint_eq(sums[SCHED_THREADS][SCHED_THREAD_SWAPS + SCHED_BLOCKED], 12);
	ck_assert_uint_eq(sums[SCHED_WAKERS][SCHED_WAKER_WAKEUPS], 10);
	ck_assert_uint_eq(sums[SCHED_DELAYS][SCHED_DELAY_DELAYS], 10);
	ck_assert_uint_eq(nr_overflows, 4);
}
END_TEST

START_TEST(state_bits_follow_the_kernel)
{
	const struct sched_state_bits bits =
		sched_parse_states("__print_flags(s, \"|\", { 1, \"S\"} , { 4, \"T\" }, { 0x40, "
				   "\"x\" }, { 512, \"P\" }) {");

	ck_assert_uint_eq(bits.asleep, 1 + 4 + 64 + 512);
	ck_assert_uint_eq(bits.stopped, 4);
	ck_assert_uint_eq(bits.dead, 64);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests, a_life_adds_up_across_cpus_and_syncs);
	tcase_add_test(tests, a_run_ends_in_doubt_when_another_thread_has_its_cpu);
	tcase_add_test(tests, a_wakeup_may_come_before_the_switch);
	tcase_add_test(tests, nothing_is_invented_across_a_gap);
	tcase_add_test(tests, a_lost_wakeup_or_an_unpaired_switch_is_dropped);
	tcase_add_test(tests, a_stack_may_come_after_its_wait_is_over);
	tcase_add_test(tests, an_exec_by_a_later_thread_ends_it);
	tcase_add_test(tests, what_is_past_a_ceiling_goes_to_an_overflow_row);
	tcase_add_test(tests, state_bits_follow_the_kernel);
}
