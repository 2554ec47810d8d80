/* The control lock, and the back ends that are called under it. */
#include "libopagent/trace_private.h"

#define EXIT_PATIENCE (10 * OP_SEC)

/* One that is retired is all zero. */
struct source {
	struct optrace_source is;
	uint32_t kinds; /* as it was last told */
};

static pthread_mutex_t control = PTHREAD_MUTEX_INITIALIZER;

/* The rest is under that lock. */
static int holders_cancel_state;
static struct source sources[OPTRACE_MAX_SOURCES];
static size_t nr_sources;
static bool has_found_tools, is_polling;

bool trace_lock_control(uint64_t patience)
{
	if (!trace_self.controls) {
		/* ThreadSanitizer does not know the call that takes another clock. */
		const struct timespec until = trace_timespec(op_clock(CLOCK_REALTIME) + patience);

		if (patience == NEVER ? pthread_mutex_lock(&control)
				      : pthread_mutex_timedlock(&control, &until))
			return false;
		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &holders_cancel_state);
	}
	trace_self.controls++;
	return true;
}

void trace_release_control(void)
{
	const int cancel_state = holders_cancel_state;

	if (--trace_self.controls)
		return;
	pthread_mutex_unlock(&control);
	pthread_setcancelstate(cancel_state, NULL);
}

static bool wants_polls(void)
{
	for (struct source *source = sources; source < sources + nr_sources; source++)
		if (source->is.flags & OPTRACE_SOURCE_POLL)
			return true;
	return false;
}

void trace_unlock_control(void)
{
	if (trace_self.controls == 1) {
		while (trace_settle_tools() || trace_tell_sources())
			continue;
		if (!is_polling && wants_polls() && (optrace_kinds() || trace_has_askers()))
			is_polling = trace_wake(&trace_controller);
	}
	trace_release_control();
}

enum optrace_status trace_settle(void)
{
	if (trace_self.controls)
		return OPTRACE_OK;
	if (trace_self.callbacks)
		return trace_wake(&trace_controller) ? OPTRACE_OK : OPTRACE_NO_RESOURCES;
	trace_lock_control(NEVER);
	trace_unlock_control();
	return OPTRACE_OK;
}

bool trace_tell_sources(void)
{
	bool has_told = false;

	for (struct source *source = sources; source < sources + nr_sources; source++) {
		const uint32_t kinds = optrace_kinds();

		if (source->kinds == kinds)
			continue;
		source->kinds = kinds;
		if (source->is.changed)
			source->is.changed(kinds, source->is.data);
		has_told = true;
	}
	return has_told;
}

static void flush_source(const struct source *source)
{
	if (source->is.flush && optrace_kinds())
		source->is.flush(source->is.data);
}

void trace_flush_sources(void)
{
	for (struct source *source = sources; source < sources + nr_sources; source++)
		flush_source(source);
}

/* Unlocking asks the tools, which is all that a poll is. */
uint64_t trace_control_work(void)
{
	trace_lock_control(NEVER);
	for (struct source *source = sources; source < sources + nr_sources; source++)
		if (source->is.flags & OPTRACE_SOURCE_POLL && source->is.tick && source->kinds)
			source->is.tick(source->is.data);

	const bool again = is_polling = wants_polls();

	trace_unlock_control();
	return again ? optrace_now() + OPTRACE_POLL_MS * OP_MSEC : NEVER;
}

/*
 * exit() may have been called by a callback, or by a signal handler that has interrupted us.
 * Nothing can be waited for then.
 */
bool trace_lock_for_exit(void)
{
	return !trace_self.callbacks && !trace_self.controls && trace_lock_control(EXIT_PATIENCE);
}

/* Its runtime may be torn down next, so it hears no more. */
static void retire_source(int status, void *data)
{
	struct source *source = data;

	(void)status;
	if (!trace_lock_for_exit())
		return;
	flush_source(source);
	*source = (struct source){ 0 };
	trace_release_control();
}

static enum optrace_status add_source(const struct optrace_source *source,
				      const struct trace_found *found)
{
	if (!has_found_tools) {
		STORE(has_found_tools, true);
		trace_start_found(found);
	}
	if (nr_sources == OPTRACE_MAX_SOURCES || on_exit(retire_source, &sources[nr_sources]))
		return OPTRACE_NO_RESOURCES;
	sources[nr_sources++] = (struct source){ .is = *source };
	return OPTRACE_OK;
}

enum optrace_status optrace_add_source(const struct optrace_source *source)
{
	const int saved = errno;
	struct trace_found found = { 0 };
	struct optrace_source ours;
	enum optrace_status status = trace_adopt(&ours, sizeof(ours), source, sizeof(ours));

	if (status)
		return status;
	if (ours.flags & ~(uint64_t)(OPTRACE_SOURCE_POLL | OPTRACE_SOURCE_FORKS))
		return OPTRACE_NOT_IMPLEMENTED;
	if (trace_self.callbacks)
		return OPTRACE_BUSY;
	trace_keep_loaded(__builtin_return_address(0));
	trace_keep_loaded(ours.changed);
	trace_keep_loaded(ours.flush);
	trace_keep_loaded(ours.tick);
	if (!LOAD(has_found_tools))
		trace_find_tools(&found);
	trace_lock_control(NEVER);
	status = add_source(&ours, &found);
	trace_unlock_control();
	errno = saved;
	return status;
}

/* No thread is started here, as most children only call exec. */
void trace_control_forked(void)
{
	if (!trace_self.controls)
		pthread_mutex_init(&control, NULL);
	for (struct source *source = sources; source < sources + nr_sources; source++)
		if (!(source->is.flags & OPTRACE_SOURCE_FORKS))
			*source = (struct source){ 0 };
	is_polling = false;
	trace_unsettle();
}
