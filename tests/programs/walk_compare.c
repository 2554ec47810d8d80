/* Preloaded, it compares opa_walk() with libgcc's unwinder at every malloc, and reports at exit. */
#include <stdio.h>
#include <unistd.h>
#include <unwind.h>

#include <opscope/agent.h>

#define ROOM 256

void *__libc_malloc(size_t size);
void *malloc(size_t size);

struct trace {
	uint64_t first, at[ROOM];
	size_t depth;
};

static unsigned long walks, wrong, cut;
static __thread __attribute__((tls_model("initial-exec"))) volatile bool is_busy;

static _Unwind_Reason_Code note(struct _Unwind_Context *context, void *data)
{
	struct trace *trace = data;
	int was_interrupted;
	const uint64_t pc = _Unwind_GetIPInfo(context, &was_interrupted);

	if (pc && (trace->depth || pc == trace->first))
		trace->at[trace->depth++] = pc + (was_interrupted != 0);
	return trace->depth < ROOM ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static void compare(const struct opa_caller *caller)
{
	uint64_t ours[ROOM], flags;
	const size_t depth = opa_walk(caller, ours, ROOM, &flags);
	struct trace theirs = { .first = ours[0] };

	_Unwind_Backtrace(note, &theirs);

	bool is_same = depth == theirs.depth;

	for (size_t i = 0; is_same && i < depth; i++)
		is_same = ours[i] == theirs.at[i];
	__atomic_add_fetch(&walks, 1, __ATOMIC_RELAXED);
	__atomic_add_fetch(&wrong, !is_same, __ATOMIC_RELAXED);
	__atomic_add_fetch(&cut, flags == OPA_STACK_NO_RULES, __ATOMIC_RELAXED);
}

void *malloc(size_t size)
{
	if (!is_busy) {
		is_busy = true;
		compare(&OPA_CALLER());
		is_busy = false;
	}
	return __libc_malloc(size);
}

static __attribute__((destructor)) void report(void)
{
	is_busy = true;
	dprintf(STDERR_FILENO, "walks %lu wrong %lu cut %lu\n", walks, wrong, cut);
}
