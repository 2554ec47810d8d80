/*
 * Linked into opimport by make_samples.py, so that nothing of the machine reaches a sample. It
 * makes up the clocks, the session's id and /proc. With $PLAY=FEATURE, that feature believes that
 * it is live, and imports a script of what its agent does:
 *
 *	time NANOSECONDS
 *	start PID PROGRAM
 *	stop HAS_ENDED
 *	text KEY TEXT
 *	stack KEY ADDRESS...	return addresses in PROGRAM, innermost first
 *	record TYPE HEX		as in the feature's wire.h
 *	sample TID KEY		of the CPU's clock, in that stack
 *	proc FOLDER		what stands in for /proc from now on
 *	tick
 */
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "../../ext/builtin.h"
#include "../../ext/gpu/gpu.h"
#include "../../ext/ibs/ibs.h"
#include "../../ext/mem/mem.h"
#include "../../ext/sched/feature.h"
#include "../../ext/spproto/spproto.h"

#define BOOT_DATE (1700000000 * OP_SEC)
#define MAX_KEYS 64
#define MAX_DEPTH 8

static _Atomic uint64_t now = 1000 * OP_SEC;
static const char *proc = "proc";

/* ---- The machine, by the linker's --wrap ---- */

/* NOLINTBEGIN(*-reserved-identifier,cert-dcl*) */
int __wrap_clock_gettime(clockid_t clock, struct timespec *time);
int __wrap_pthread_cond_clockwait(pthread_cond_t *cond, pthread_mutex_t *lock, clockid_t clock,
				  const struct timespec *until);
ssize_t __wrap_getrandom(void *bytes, size_t size, unsigned int flags);
__typeof__(op_read_file) __real_op_read_file;
ssize_t __wrap_op_read_file(int dir, const char *path, size_t limit, char **text,
			    struct op_error *err);

int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
	const uint64_t ns = now + (clock == CLOCK_REALTIME ? BOOT_DATE : 0);

	*time = (struct timespec){ (time_t)(ns / OP_SEC), (long)(ns % OP_SEC) };
	return 0;
}

/* The clock stands still meanwhile, so no deadline comes. */
int __wrap_pthread_cond_clockwait(pthread_cond_t *cond, pthread_mutex_t *lock, clockid_t clock,
				  const struct timespec *until)
{
	(void)clock, (void)until;
	return pthread_cond_wait(cond, lock);
}

ssize_t __wrap_getrandom(void *bytes, size_t size, unsigned int flags)
{
	(void)flags;
	memset(bytes, 0, size);
	snprintf(bytes, size, "%s", getenv("SESSION_ID") ?: "");
	return (ssize_t)size;
}

ssize_t __wrap_op_read_file(int dir, const char *path, size_t limit, char **text,
			    struct op_error *err)
{
	char made[PATH_MAX];

	if (op_starts_with(path, "/proc/") && op_path(made, "%s/%s", proc, op_basename(path)) == 0)
		path = made;
	return __real_op_read_file(dir, path, limit, text, err);
}
/* NOLINTEND(*-reserved-identifier,cert-dcl*) */

/* ---- The host, where it would ask a process ---- */

static struct opd_host *host;
static const struct opd_ext_handlers *real;
static struct opd_agent agent;
static uint64_t sampled; /* the key of the sample that is being shown */
static struct meaning {
	const char *text;
	uint64_t addresses[MAX_DEPTH];
	size_t depth;
} keys[MAX_KEYS];

static bool is_live(struct opd_host *unused)
{
	(void)unused;
	return true;
}

static const char *fact(struct opd_host *unused, const char *key)
{
	(void)unused;
	return strcmp(key, "daemon") == 0 ? getenv("AS_DAEMON") : NULL;
}

static const char *agent_text(struct opd_host *unused, struct opd_agent *whose, uint64_t key)
{
	(void)unused, (void)whose;
	return key < MAX_KEYS ? keys[key].text : NULL;
}

/* A key past the last stands for a stack that there was no room for. */
static uint32_t agent_site(struct opd_host *unused, struct opd_agent *whose, uint64_t key,
			   uint32_t tid)
{
	(void)unused, (void)tid;
	if (key >= MAX_KEYS)
		return 0;
	return host->hold_stack(host, &(struct opd_stack){ .size = sizeof(struct opd_stack),
							   .pid = OPD_PLACED_FILES,
							   .addresses = keys[key].addresses,
							   .depth = keys[key].depth,
							   .app = whose->app });
}

static uint32_t hold_site(struct opd_host *unused, const struct transient *trans,
			  unsigned int flags)
{
	(void)flags;
	return agent_site(unused, &agent, sampled, trans->tid);
}

/* ---- The script ---- */

static uint64_t next_number(char **rest)
{
	return strtoull(strsep(rest, " ") ?: "", NULL, 0);
}

static int play_record(void *state, char *rest, struct op_error *err)
{
	const unsigned int type = (unsigned int)next_number(&rest);
	_Alignas(8) unsigned char body[128] = { 0 };
	size_t size = 0;

	for (; size < sizeof(body) && rest && rest[0] && rest[1]; rest += 2)
		body[size++] = (unsigned char)strtoul((char[]){ rest[0], rest[1], 0 }, NULL, 16);
	agent.time = now;
	return real->ext_agent->record(state, &agent, type, body, size, err);
}

static int play_sample(void *state, char *rest, struct op_error *err)
{
	const struct transient trans = { .size = sizeof(trans),
					 .pid = agent.pid,
					 .tid = (uint32_t)next_number(&rest),
					 .time = now,
					 .event = "cpu-clock" };

	sampled = next_number(&rest);
	return real->ext_trans->observe(state, &trans, err);
}

static int play_start(void *state, char *rest, struct op_error *err)
{
	const bool is_first = !agent.size;

	agent = (struct opd_agent){ .size = sizeof(agent), .pid = (uint32_t)next_number(&rest) };
	agent.app = rest;
	if (is_first && host->place_file(host, agent.app, 0, true, err) < 0)
		return op_failure(err->code);
	return real->ext_agent->start(state, &agent, err);
}

static int play_line(void *state, char *rest, struct op_error *err)
{
	const char *verb = strsep(&rest, " ");

	if (strcmp(verb, "record") == 0)
		return play_record(state, rest, err);
	if (strcmp(verb, "sample") == 0)
		return play_sample(state, rest, err);
	if (strcmp(verb, "start") == 0)
		return play_start(state, rest, err);
	if (strcmp(verb, "tick") == 0)
		return real->ext_trans->tick(state, now, err);
	if (strcmp(verb, "time") == 0) {
		now = next_number(&rest);
	} else if (strcmp(verb, "stop") == 0) {
		real->ext_agent->stop(state, &agent, next_number(&rest));
	} else if (strcmp(verb, "proc") == 0) {
		proc = rest;
	} else {
		struct meaning *key = &keys[next_number(&rest) % MAX_KEYS];

		key->text = rest;
		while (strcmp(verb, "stack") == 0 && rest && key->depth < MAX_DEPTH)
			key->addresses[key->depth++] = next_number(&rest);
	}
	return 0;
}

static int play(void *state, const char *path, struct op_error *err)
{
	static char *script; /* its words are in use until the feature ends */

	if (op_read_text_file(AT_FDCWD, path, 1 << 20, &script, err) < 0)
		return op_failure(err->code);

	struct op_lines lines = { .rest = script };

	for (char *line; (line = op_next_line(&lines));)
		if (play_line(state, line, err) != OPD_KEEP)
			return op_fail(err, EINVAL, "the feature refused a '%s'", line);
	return 0;
}

/* ---- The features ---- */

static struct opd_ext_options gpu, mem;

const struct opd_ext_options *const ext_opt_table[] = {
	&ibs_feature, &gpu, &sched_feature, &mem, &spproto_feature, NULL,
};

static bool recognise(const char *path, const void *head, size_t head_size)
{
	(void)head, (void)head_size;
	return op_ends_with(path, ".script");
}

static int init(void **state, struct opd_host *its_host, const char *args, struct op_error *err)
{
	host = its_host;
	host->is_live = is_live;
	host->fact = fact;
	host->agent_text = agent_text;
	host->agent_site = agent_site;
	host->hold_site = hold_site;
	return real->ext_init(state, host, args, err);
}

__attribute__((constructor)) static void choose_feature(void)
{
	static const struct opd_ext_import_handlers import = { sizeof(import), recognise,
							       .read = play };
	static struct opd_ext_handlers handlers;
	const char *name = getenv("PLAY");

	gpu = gpu_feature;
	mem = mem_feature;
	if (!name)
		return;

	struct opd_ext_options *played = strcmp(name, gpu.name) == 0 ? &gpu : &mem;

	real = played->handlers;
	handlers = *real;
	handlers.ext_init = init;
	handlers.ext_import = &import;
	played->handlers = &handlers;
}
