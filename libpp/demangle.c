/*
 * Anyone can name a function, and a short mangled name can expand to gigabytes or keep libiberty
 * busy for years without printing a byte. So it runs with a limit on its output and a timer on its
 * CPU time, and is abandoned at either. Its callback interfaces work on the stack, which makes
 * jumping out of them safe.
 */
#include "libpp/demangle.h"

#include <libiberty/demangle.h>
#include <setjmp.h>
#include <signal.h>

#include <opscope/text.h>

#define MAX_MANGLED 4096
#define TIME_LIMIT (50 * OP_MSEC) /* a real name takes microseconds */
#define MAX_TIMEOUTS 20		  /* after which names stay as they are */

struct pp_demangler_state {
	timer_t timer;
	sigjmp_buf escape;
	volatile sig_atomic_t timeouts;
	size_t size;
	char text[PP_MAX_DEMANGLED];
};

static void on_timeout(int number, siginfo_t *info, void *context)
{
	struct pp_demangler_state *state = info->si_value.sival_ptr;

	(void)number;
	(void)context;
	if (info->si_code != SI_TIMER)
		return;
	state->timeouts++;
	siglongjmp(state->escape, 1);
}

static struct pp_demangler_state *new_state(void)
{
	OP_AUTO_FREE struct pp_demangler_state *state = calloc(1, sizeof(*state));
	struct sigaction action = { .sa_sigaction = on_timeout,
				    .sa_flags = SA_SIGINFO | SA_NODEFER };
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL,
				  .sigev_signo = SIGVTALRM,
				  .sigev_value.sival_ptr = state };
	sigset_t alarm;

	sigemptyset(&alarm);
	sigaddset(&alarm, SIGVTALRM);
	if (!state || sigaction(SIGVTALRM, &action, NULL) < 0 ||
	    sigprocmask(SIG_UNBLOCK, &alarm, NULL) < 0 ||
	    timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &state->timer) < 0)
		return NULL;
	return op_take(&state);
}

static void set_timer(struct pp_demangler_state *state, long nanoseconds)
{
	timer_settime(state->timer, 0, &(struct itimerspec){ .it_value.tv_nsec = nanoseconds },
		      NULL);
}

static void collect(const char *piece, size_t size, void *arg)
{
	struct pp_demangler_state *state = arg;

	if (size >= sizeof(state->text) - state->size)
		siglongjmp(state->escape, 1);
	if (size)
		memcpy(state->text + state->size, piece, size);
	state->size += size;
	state->text[state->size] = '\0';
}

static bool decode(struct pp_demangler_state *state, const char *name)
{
	/* Rust goes first, since its older names are also valid C++. */
	state->size = 0;
	if (rust_demangle_callback(name, DMGL_NO_OPTS, collect, state))
		return state->size;
	state->size = 0;
	return cplus_demangle_v3_callback(name, DMGL_PARAMS | DMGL_ANSI, collect, state) &&
	       state->size;
}

static bool decode_within_limits(struct pp_demangler_state *state, const char *name,
				 const char *suffix)
{
	if (sigsetjmp(state->escape, 0)) {
		set_timer(state, 0);
		return false;
	}
	set_timer(state, TIME_LIMIT);

	bool decoded = decode(state, name);

	collect(suffix, strlen(suffix), state);
	set_timer(state, 0);
	return decoded;
}

static void cut(char *from, const char *to)
{
	memmove(from, to, strlen(to) + 1);
}

static void replace_all(char *text, const char *old, const char *shorter)
{
	while ((text = strstr(text, old))) {
		const char *rest = text + strlen(old);

		text = mempcpy(text, shorter, strlen(shorter));
		cut(text, rest);
	}
}

/* What follows the '>' that closes the first '<' in @text, or NULL. */
static const char *skip_template(const char *text)
{
	for (size_t depth = 0; *text; text++) {
		depth += *text == '<';
		if (*text == '>' && --depth == 0)
			return text + 1;
	}
	return NULL;
}

/* Drops each @argument that comes last in a template's list. */
static void drop_last_argument(char *text, const char *argument)
{
	while ((text = strstr(text, argument))) {
		const char *rest = skip_template(text);

		if (rest && op_starts_with(rest, " >"))
			cut(text, rest + (text[-1] != '>'));
		else
			text++;
	}
}

static void shorten(char *text)
{
	/* Later arguments first, since dropping one exposes the one before it. */
	static const char *const defaults[] = {
		", std::allocator<", ", std::char_traits<", ", std::less<",
		", std::equal_to<",  ", std::hash<",	    ", std::default_delete<",
	};

	replace_all(text, "std::__cxx11::", "std::");
	replace_all(text, "std::__1::", "std::");
	replace_all(text, "[abi:cxx11]", "");
	for (size_t i = 0; *text && i < OP_COUNT_OF(defaults); i++)
		drop_last_argument(text + 1, defaults[i]);
	replace_all(text, "std::basic_string<char> >", "std::string>");
	replace_all(text, "std::basic_string<char>", "std::string");
	replace_all(text, "std::basic_ostream<char>", "std::ostream");
	replace_all(text, "std::basic_istream<char>", "std::istream");
}

const char *pp_demangle(struct pp_demangler *demangler, enum pp_demangling mode, const char *name)
{
	if (mode == PP_DEMANGLE_NONE || !(op_starts_with(name, "_Z") || op_starts_with(name, "_R")))
		return name;

	/* "@plt" and symbol versions are no part of the mangling. */
	size_t size = strcspn(name, "@");
	char mangled[MAX_MANGLED];

	if (size >= sizeof(mangled) || (!demangler->state && !(demangler->state = new_state())))
		return name;
	op_copy_text(mangled, size + 1, name);

	struct pp_demangler_state *state = demangler->state;

	if (state->timeouts >= MAX_TIMEOUTS || !decode_within_limits(state, mangled, name + size))
		return name;
	if (mode == PP_DEMANGLE_SMART)
		shorten(state->text);
	return state->text;
}

void pp_demangler_free(struct pp_demangler *demangler)
{
	if (demangler->state)
		timer_delete(demangler->state->timer);
	free(op_take(&demangler->state));
}
