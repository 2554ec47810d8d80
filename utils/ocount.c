/* ocount: counts events in a command, in processes or threads, or on CPUs. */
#include "utils/ocount.h"

#include <fcntl.h>
#include <sys/wait.h>

#include "daemon/launch.h"
#include "libop/place.h"

struct ocount {
	struct ocount_options options;
	struct opd_command command;
	bool cannot_run; /* the failure is the command's, and so is the exit status */
	struct opd_counts counts;
	struct opd_loop loop;
	struct opd_signals signals;
	struct opd_count_ends ends;
	struct opd_timer interval;
	FILE *out;
	uint64_t last_read, nr_printed;
	bool told_of_scaling, told_of_no_turn;
	bool is_finished; /* the last interval is out, or printing failed */
	bool was_cut;	  /* we told the command to end */
	int result;
};

static void on_signal(struct opd_signals *signals, const struct signalfd_siginfo *info)
{
	struct ocount *ocount = op_container_of(signals, struct ocount, signals);

	if (opd_command_take_signal(&ocount->command, info))
		ocount->loop.quit = true;
}

static void tell_of_turns(struct ocount *ocount)
{
	const struct op_log *log = &ocount->options.cli.log;

	for (size_t i = 0; i < ocount->options.events.count; i++) {
		const struct opd_total total =
			opd_counts_total(&ocount->counts, OPD_ALL_SUBJECTS, i);
		const bool is_known = opd_total_is_known(&total);
		bool *told = is_known ? &ocount->told_of_scaling : &ocount->told_of_no_turn;

		if (*told || opd_total_share(&total) == OPD_ALL_THE_TIME)
			continue;
		*told = true;
		if (is_known)
			op_notice(log,
				  "events that were counted for less than 100%% of the time are "
				  "scaled estimates; for exact counts, use fewer at once");
		else
			op_notice(log,
				  "%s never had a counter; count for longer, use fewer events, or "
				  "stop the NMI watchdog",
				  ocount->options.events.at[i].spec.name);
	}
}

static int fail_to_write(struct ocount *ocount)
{
	return op_fail_errno(&ocount->options.cli.err, "cannot write to %s",
			     ocount->options.output_file ?: "standard output");
}

static int open_output(struct ocount *ocount)
{
	OP_AUTO(op_place_close) struct op_place place = OP_NO_PLACE;
	const char *path = ocount->options.output_file;
	struct op_error *err = &ocount->options.cli.err;

	if (!path) {
		ocount->out = stdout;
		return 0;
	}
	if (op_place_find_output(&place, path, err) < 0)
		return op_fail_within(err, "cannot write to %s", path);

	OP_AUTO_FD int fd = op_place_open_output(&place, O_TRUNC);

	ocount->out = fd < 0 ? NULL : fdopen(fd, "w");
	if (!ocount->out)
		return fail_to_write(ocount);
	op_take_fd(&fd);
	return 0;
}

static int print_counts(struct ocount *ocount)
{
	const uint64_t now = op_now();
	const int rc = opd_counts_read(&ocount->counts, &ocount->options.cli.err);

	if (rc < 0)
		return rc;
	tell_of_turns(ocount);
	ocount_print(ocount->out, &ocount->options, &ocount->counts, now - ocount->last_read);
	ocount->last_read = now;
	return fflush(ocount->out) != 0 || ferror(ocount->out) ? fail_to_write(ocount) : 0;
}

static void on_interval(struct opd_timer *timer)
{
	struct ocount *ocount = op_container_of(timer, struct ocount, interval);

	ocount->result = print_counts(ocount);
	if (ocount->result == 0 && ++ocount->nr_printed != ocount->options.nr_intervals)
		return;
	ocount->is_finished = true;
	opd_timer_set(timer, 0, 0);
	/* While there is a command the loop goes on, so that it still gets its signals. */
	if (!ocount->command.pid) {
		ocount->loop.quit = true;
	} else if (ocount->result == 0 && ocount->ends.left) {
		op_notice(&ocount->options.cli.log, "that was the last interval; ending %s",
			  ocount->command.name);
		ocount->was_cut = kill(ocount->command.pid, SIGTERM) == 0;
	}
}

static int open_watches(struct ocount *ocount, struct op_error *err)
{
	static const int numbers[] = { SIGINT,	SIGTERM, SIGHUP,  SIGQUIT,
				       SIGUSR1, SIGUSR2, SIGALRM, 0 };
	struct opd_loop *loop = &ocount->loop;
	int rc = opd_loop_open(loop, err);

	rc = rc ?: opd_signals_open(&ocount->signals, loop, numbers, on_signal, err);
	rc = rc ?: opd_count_ends_open(&ocount->ends, &ocount->options.target, loop, err);
	return rc ?: opd_timer_open(&ocount->interval, loop, on_interval, err);
}

/* Gets everything ready, while the command has not run. The output file is replaced last. */
static int prepare(struct ocount *ocount)
{
	struct ocount_options *options = &ocount->options;
	struct opd_count_target *target = &options->target;
	struct op_error *err = &options->cli.err;
	int rc = 0;

	if (options->command) {
		rc = opd_command_hold(&ocount->command, options->command, err);
		if (rc == 0 && op_vec_push(&target->ids, ocount->command.pid) < 0)
			rc = op_nomem(err);
	}
	opd_ignore_write_signals();
	rc = rc ?: opd_count_events_settle(&options->events, target->kind == OPD_COUNT_CPUS, err);
	rc = rc
		     ?: opd_counts_open(&ocount->counts, &options->events, target,
					&options->cli.log, err);
	rc = rc ?: open_watches(ocount, err);
	if (rc < 0)
		return rc;
	return open_output(ocount);
}

static int begin(struct ocount *ocount)
{
	const struct ocount_options *options = &ocount->options;
	struct cli *cli = &ocount->options.cli;

	opd_count_events_tell(&options->events, &cli->log);
	ocount->last_read = op_now();

	int rc = opd_counts_start(&ocount->counts, &cli->err);

	if (rc == 0 && options->command) {
		rc = opd_command_release(&ocount->command, &cli->err);
		ocount->cannot_run = rc < 0;
	}
	if (rc == 0 && !options->command && !options->nr_intervals)
		op_notice(&cli->log, "counting; press Ctrl-C or run 'kill -INT %d' to end",
			  getpid());
	opd_timer_set(&ocount->interval, options->interval, options->interval);
	return rc;
}

static int count(struct ocount *ocount)
{
	const int rc = opd_loop_run(&ocount->loop, &ocount->options.cli.err);

	return rc ?: ocount->is_finished ? ocount->result : print_counts(ocount);
}

static int finish(struct ocount *ocount, int rc)
{
	if (ocount->out && ocount->out != stdout && fclose(ocount->out) != 0 && rc == 0)
		rc = fail_to_write(ocount);
	opd_timer_close(&ocount->interval, &ocount->loop);
	opd_count_ends_close(&ocount->ends);
	opd_signals_close(&ocount->signals, &ocount->loop);
	opd_loop_close(&ocount->loop);
	opd_counts_close(&ocount->counts);
	return rc;
}

int main(int argc, const char **argv)
{
	struct ocount ocount = { .loop.fd = -1, .signals.watch.fd = -1, .interval.watch.fd = -1 };
	bool has_run = false;

	opd_reserve_standard_fds();

	int rc = ocount_options_parse(&ocount.options, argc, argv);

	if (rc == 0 && !ocount.options.done) {
		rc = prepare(&ocount) ?: begin(&ocount);
		has_run = rc == 0 || ocount.cannot_run;
		rc = rc ?: count(&ocount);
	}
	rc = finish(&ocount, rc);

	const int wait_status = opd_command_wait(&ocount.command);
	const int status = ocount_options_close(&ocount.options, rc);

	if (ocount.was_cut && WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGTERM)
		return status;
	return has_run && wait_status ? opd_exit_like(wait_status) : status;
}
