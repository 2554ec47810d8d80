/*
 * Which memory a walk may read.
 *
 * A thread's own stack reaches down from a known top for as long as pages are readable. It lasts as
 * long as the thread, so each page is asked about once. pthread_getattr_np() would call malloc.
 *
 * Nobody can tell us the bounds of a coroutine's stack, and it may be freed at any time. There an
 * answer is kept only for the very frame that asked: the same code at the same stack address.
 */
#include <pthread.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "libopagent/walk.h"

#define MAX_FOREIGN_FRAME ((uintptr_t)64 << 20)
#define RED_ZONE 128
#define KERNEL_SIGSET_SIZE 8

OPA_THREAD_LOCAL uintptr_t opa_stack_low, opa_stack_high;
static OPA_THREAD_LOCAL uintptr_t foreign_below;
static uint64_t foreign_answers[4096];

/* The kernel reads the set before it rejects the request. */
bool opa_is_readable(uintptr_t address)
{
	const int saved = errno;
	const bool is_readable = address >= OPA_PAGE &&
				 syscall(SYS_rt_sigprocmask, -1, address & -OPA_PAGE, NULL,
					 KERNEL_SIGSET_SIZE) < 0 &&
				 errno == EINVAL;

	errno = saved;
	return is_readable;
}

static bool is_mapped(uintptr_t start, uintptr_t end)
{
	const int saved = errno;
	const uintptr_t first = start & -getauxval(AT_PAGESZ);
	const bool is_whole = syscall(SYS_msync, first, end - first, MS_ASYNC) == 0;

	errno = saved;
	return is_whole;
}

/*
 * The kernel's random bytes lie above the main thread's frames, and libc's descriptor above
 * others'.
 */
static void find_top(void)
{
	const bool is_main = syscall(SYS_gettid) == getpid();
	const uintptr_t top = is_main ? getauxval(AT_RANDOM) : (uintptr_t)pthread_self();

	opa_stack_low = top & -OPA_PAGE;
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	opa_stack_high = top & (uintptr_t)-OPA_WORD;
}

static bool is_own(uintptr_t address)
{
	if (address >= opa_stack_high || address < foreign_below)
		return false;
	/* Holes come first, since reading below the main stack would make it grow. */
	if (address < opa_stack_low && !is_mapped(address, opa_stack_low)) {
		foreign_below = (address & -OPA_PAGE) + OPA_PAGE;
		return false;
	}
	for (uintptr_t low = opa_stack_low; address < low; low -= OPA_PAGE) {
		if (!opa_is_readable(low - OPA_PAGE)) {
			foreign_below = low;
			return false;
		}
		opa_stack_low = low - OPA_PAGE;
	}
	return true;
}

static bool is_foreign_readable(uintptr_t page, uintptr_t sp, uintptr_t pc)
{
	const uint64_t question = opa_mix(opa_mix(opa_mix(0, page), sp), pc) | 1;
	uint64_t *answer = &foreign_answers[(question >> 32) % OP_COUNT_OF(foreign_answers)];

	if (__atomic_load_n(answer, __ATOMIC_RELAXED) == question)
		return true;
	if (!opa_is_readable(page))
		return false;
	if (pc)
		__atomic_store_n(answer, question, __ATOMIC_RELAXED);
	return true;
}

struct opa_span opa_stack_around(uintptr_t address, uintptr_t sp, uintptr_t pc)
{
	const struct opa_span none = { 0 }, page = { address & -OPA_PAGE, OPA_PAGE };

	if (!opa_stack_high)
		find_top();
	if (address + RED_ZONE < sp)
		return none;
	if (is_own(sp)) {
		if (!is_own(address))
			return none;

		const uintptr_t low = opa_stack_low;

		return (struct opa_span){ low, opa_stack_high - low };
	}
	if (address > sp + MAX_FOREIGN_FRAME || !is_foreign_readable(page.start, sp, pc))
		return none;
	return page;
}
