/* optop: the hottest applications and symbols, live. */
#include <locale.h>
#include <sys/wait.h>

#include <opscope/text.h>

#include "daemon/launch.h"
#include "utils/top/keeper.h"
#include "utils/top/options.h"
#include "utils/top/screen.h"
#include "utils/top/source.h"

#define FIRST_DELAY (250 * OP_MSEC)
#define PATIENCE (3 * OP_SEC) /* until a refresh is said to be late */
#define REST_FACTOR 9	      /* keeps reading within a tenth of a CPU */

struct optop {
	struct top_options options;
	struct top_model model;
	struct top_source source;
	struct top_keeper keeper;
	struct top_screen screen;

	struct opd_loop loop;
	struct opd_timer timer;
	struct opd_signals signals;
	struct opd_watch keys, ending;

	bool has_run;	  /* a collector has answered, or left samples */
	bool is_last_job; /* it began after our own collector had ended */
	uint64_t frames;
	int result, signal;
};

static void quit(struct optop *top, int result)
{
	top->result = top->result ?: result;
	top->loop.quit = true;
}

static void show(struct optop *top)
{
	if (top_model_update(&top->model) < 0)
		quit(top, op_nomem(&top->options.cli.err));
	else if (top->screen.curses)
		top_screen_draw(&top->screen, &top->model);
}

static void refresh_soon(struct optop *top)
{
	if (!top->source.worker.is_busy)
		opd_timer_set(&top->timer, 1, 0);
}

static void on_timer(struct opd_timer *timer)
{
	struct optop *top = op_container_of(timer, struct optop, timer);

	if (top->source.worker.is_busy) {
		top->model.state = "waiting for the collector";
		if (!top->options.batch)
			show(top);
	} else if (!top->model.is_paused && !top->is_last_job) {
		top->is_last_job = top->keeper.has_ended;
		opd_worker_start(&top->source.worker);
		opd_timer_set(timer, PATIENCE, 0);
	}
}

static const char *state_of(const struct optop *top)
{
	if (top->is_last_job)
		return top->keeper.ending.wait_status ? "failed" : "ended";
	if (top->source.is_running)
		return top->source.is_sampling ? NULL : "not sampling";
	if (top->keeper.pid)
		return top->has_run ? NULL : "starting";
	return "not running";
}

static void print_frame(struct optop *top)
{
	struct cli *cli = &top->options.cli;

	if (top->source.err.code)
		op_notice(&cli->log, "%s", top->source.err.text);
	if (top_print_frame(&top->model, top->options.limit) < 0)
		quit(top, op_nomem(&cli->err));
	if (fflush(stdout) != 0 || ++top->frames == top->options.frames || top->is_last_job)
		quit(top, 0);
}

/* Without a collector the last samples stay in sight. */
static void take_news(struct optop *top)
{
	struct top_source *source = &top->source;
	struct top_model *model = &top->model;

	if (source->has_snapshot && (source->is_running || source->snapshot.events.count))
		top_model_set_snapshot(model, &source->snapshot);
	top->has_run |= source->is_running || model->snapshot.events.count || !top->keeper.pid;
	op_copy_text(model->problem, sizeof(model->problem),
		     source->err.code ? source->err.text : "");
}

static void on_news(struct opd_worker *worker)
{
	struct optop *top = op_container_of(worker, struct optop, source.worker);
	const uint64_t rest = OP_MAX(top->options.interval, top->source.cpu_ns * REST_FACTOR);

	if (top->model.is_paused)
		top->is_last_job = false;
	else
		take_news(top);
	top->model.state = state_of(top);
	/* operf has said why it could not begin. */
	if (top->is_last_job && !top->has_run && top->keeper.ending.wait_status) {
		quit(top, 0);
		return;
	}
	show(top);
	if (top->options.batch && !top->result && (top->has_run || top->is_last_job))
		print_frame(top);
	opd_timer_set(&top->timer, top->keeper.has_ended ? 1 : rest, 0);
}

static void on_ending(struct opd_watch *watch, uint32_t events)
{
	struct optop *top = op_container_of(watch, struct optop, ending);

	(void)events;
	opd_loop_unwatch(&top->loop, watch);
	top_keeper_hear(&top->keeper);
	refresh_soon(top);
}

static void on_keys(struct opd_watch *watch, uint32_t events)
{
	struct optop *top = op_container_of(watch, struct optop, keys);
	const bool was_paused = top->model.is_paused;
	const int rc = events & (EPOLLHUP | EPOLLERR)
			       ? 1
			       : top_screen_read_keys(&top->screen, &top->model);

	if (rc) {
		quit(top, rc < 0 ? op_nomem(&top->options.cli.err) : 0);
		return;
	}
	if (was_paused && !top->model.is_paused)
		refresh_soon(top);
	top_screen_draw(&top->screen, &top->model);
}

static void on_signal(struct opd_signals *signals, const struct signalfd_siginfo *info)
{
	struct optop *top = op_container_of(signals, struct optop, signals);

	if (info->ssi_signo == SIGTSTP) {
		top_screen_suspend(&top->screen);
	} else if (info->ssi_signo == SIGCONT || info->ssi_signo == SIGWINCH) {
		top_screen_renew(&top->screen, info->ssi_signo == SIGCONT);
		show(top);
	} else {
		top->signal = (int)info->ssi_signo;
		quit(top, 0);
	}
}

/* Plain frames need none of this: a signal may simply end us, as the keeper cleans up. */
static int open_screen(struct optop *top, struct op_error *err)
{
	static const int numbers[] = { SIGHUP,	SIGINT,	  SIGQUIT, SIGUSR1, SIGUSR2,
				       SIGPIPE, SIGALRM,  SIGTERM, SIGXCPU, SIGCONT,
				       SIGTSTP, SIGWINCH, 0 };

	top->keys = (struct opd_watch){ STDIN_FILENO, on_keys };
	return opd_signals_open(&top->signals, &top->loop, numbers, on_signal, err)
		       ?: opd_loop_watch(&top->loop, &top->keys, EPOLLIN, err)
		       ?: top_screen_open(&top->screen, err);
}

static int open_model(struct top_model *model, const struct top_options *options)
{
	model->target = options->target;
	model->skips_apps = options->symbols;
	model->state = "starting";
	op_copy_text(model->event_name, sizeof(model->event_name), options->event);
	if (top_model_init(model) < 0)
		return -ENOMEM;
	op_copy_text(top_level(model)->filter, TOP_FILTER_SIZE, options->filter);
	return 0;
}

static int run(struct optop *top, struct op_error *err)
{
	struct top_options *options = &top->options;
	const bool is_own = !*options->dir;

	if (!options->batch && top_screen_check(err) < 0) {
		op_notice(&options->cli.log, "%s; printing plain frames, as --batch does",
			  err->text);
		options->batch = true;
	}
	if (open_model(&top->model, options) < 0)
		return op_nomem(err);
	if (is_own && top_keeper_start(&top->keeper, &options->operf, !options->batch, err) < 0)
		return op_failure(err->code);
	top->source.dir = is_own ? top->keeper.dir : options->dir;
	top->source.window = options->window;
	top->source.reads_alone = is_own;
	top->source.worker.done = on_news;
	top->ending = (struct opd_watch){ top->keeper.fd, on_ending };
	if (opd_loop_open(&top->loop, err) < 0 ||
	    opd_timer_open(&top->timer, &top->loop, on_timer, err) < 0 ||
	    (is_own && opd_loop_watch(&top->loop, &top->ending, EPOLLIN, err) < 0) ||
	    (!options->batch && open_screen(top, err) < 0) ||
	    top_source_open(&top->source, &top->loop, err) < 0)
		return op_failure(err->code);
	show(top);
	if (!is_own)
		refresh_soon(top);
	else
		opd_timer_set(&top->timer, options->batch ? options->interval : FIRST_DELAY, 0);
	return opd_loop_run(&top->loop, err) ?: top->result;
}

/* A piece of the output may begin or end within an escape sequence, so none is let through. */
static void print_held_output(const struct top_ending *ending)
{
	const char *end = ending->output + ending->size;

	for (const char *at = ending->output; at < end;) {
		char text[sizeof(ending->output) + 1];
		size_t size = 0;

		while (at < end && *at && !strchr("\t\n\r", *at))
			text[size++] = *at++;
		text[size] = '\0';
		op_put_printable(stderr, text);
		if (at == end)
			break;
		if (*at != '\r' || at + 1 == end || at[1] != '\n')
			fputs(*at == '\t' ? "\t" : *at ? "\n" : "\\x00", stderr);
		at++;
	}
}

int main(int argc, const char **argv)
{
	struct optop top = {
		.loop.fd = -1,
		.timer.watch.fd = -1,
		.signals.watch.fd = -1,
		.source.cancel_fd = -1,
	};
	const struct top_ending *ending = &top.keeper.ending;

	opd_reserve_standard_fds();
	setlocale(LC_CTYPE, "");

	int rc = top_options_parse(&top.options, argc, argv);

	if (rc == 0 && !top.options.done)
		rc = run(&top, &top.options.cli.err);
	top_screen_close(&top.screen);
	top_source_close(&top.source);

	/* An end that we bring about is no failure of the command. */
	const int wait_status = top.signal ? W_EXITCODE(0, top.signal) : ending->wait_status;

	top_keeper_stop(&top.keeper);
	print_held_output(ending);
	opd_timer_close(&top.timer, &top.loop);
	opd_signals_close(&top.signals, &top.loop);
	opd_loop_close(&top.loop);
	top_model_free(&top.model);
	return top_options_close(&top.options, rc) ?: opd_exit_like(wait_status);
}
