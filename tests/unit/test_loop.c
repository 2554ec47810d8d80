#include <sys/eventfd.h>

#include "daemon/loop.h"
#include "tests/unit/unit.h"

static struct opd_loop loop;
static struct opd_watch watches[2];
static struct opd_timer timers[2];
static unsigned int calls;

static void run(void)
{
	assert_ok(opd_loop_run(&loop, &err));
}

static void unwatch_both(struct opd_watch *watch, uint32_t events)
{
	(void)watch;
	ck_assert_uint_eq(events, EPOLLIN);
	opd_loop_unwatch(&loop, &watches[0]);
	opd_loop_unwatch(&loop, &watches[1]);
	calls++;
	loop.quit = true;
}

START_TEST(a_removed_watch_is_not_called_though_it_was_ready)
{
	assert_ok(opd_loop_open(&loop, &err));
	for (int i = 0; i < 2; i++) {
		watches[i] = (struct opd_watch){ eventfd(1, 0), unwatch_both };
		assert_ok(opd_loop_watch(&loop, &watches[i], EPOLLIN, &err));
	}
	run();
	ck_assert_uint_eq(calls, 1);
}

START_TEST(watching_again_changes_the_events)
{
	assert_ok(opd_loop_open(&loop, &err));
	watches[0] = (struct opd_watch){ eventfd(1, 0), unwatch_both };
	watches[1].fd = -1;
	assert_ok(opd_loop_watch(&loop, &watches[0], EPOLLOUT, &err));
	assert_ok(opd_loop_watch(&loop, &watches[0], EPOLLIN, &err));
	run();
	ck_assert_uint_eq(calls, 1);
	assert_fails(opd_loop_watch(&loop, &watches[1], EPOLLIN, &err), "cannot watch");
}

static void quit_every_third(struct opd_timer *timer)
{
	(void)timer;
	loop.quit = ++calls % 3 == 0;
}

START_TEST(a_timer_repeats_and_the_loop_can_run_again)
{
	uint64_t start = op_now();

	assert_ok(opd_loop_open(&loop, &err));
	assert_ok(opd_timer_open(&timers[0], &loop, quit_every_third, &err));
	opd_timer_set(&timers[0], OP_MSEC, OP_MSEC);
	run();
	run();
	ck_assert_uint_eq(calls, 6);
	ck_assert_uint_ge(op_now() - start, 6 * OP_MSEC);
	opd_timer_close(&timers[0], &loop);
	ck_assert_int_eq(timers[0].watch.fd, -1);
	opd_loop_close(&loop);
}

static void disarm_both(struct opd_timer *timer)
{
	(void)timer;
	opd_timer_set(&timers[0], 0, 0);
	opd_timer_set(&timers[1], 0, 0);
	calls++;
	loop.quit = true;
}

START_TEST(a_disarmed_timer_does_not_fire_though_it_was_due)
{
	assert_ok(opd_loop_open(&loop, &err));
	for (int i = 0; i < 2; i++) {
		assert_ok(opd_timer_open(&timers[i], &loop, disarm_both, &err));
		opd_timer_set(&timers[i], 1, 0);
	}
	usleep(1000);
	run();
	ck_assert_uint_eq(calls, 1);
}

void add_tests(TCase *tests)
{
	tcase_add_test(tests, a_removed_watch_is_not_called_though_it_was_ready);
	tcase_add_test(tests, watching_again_changes_the_events);
	tcase_add_test(tests, a_timer_repeats_and_the_loop_can_run_again);
	tcase_add_test(tests, a_disarmed_timer_does_not_fire_though_it_was_due);
}
