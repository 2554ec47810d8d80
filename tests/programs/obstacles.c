/*
 * Calls through every awkward kind of frame, for x86-64, i386 and arm64. It needs no C library.
 * SIGUSR2 marks the start and the end of the course, for a tracer. With an argument it runs the
 * course for ever, unmarked.
 */
#if __STDC_HOSTED__
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#endif

#define KEEP __attribute__((noinline))
#define INLINE static inline __attribute__((always_inline))

enum {
	HANDLED = 10,
	MARK = 12,
	WITH_INFO = 4,
	WITH_RESTORER = 0x04000000
};

/* Neither has rules. bare() keeps a frame pointer, and calls its argument. */
void bare(void (*function)(void));
__attribute__((visibility("hidden"))) void restorer(void);

#if defined(__x86_64__)
enum {
	GETPID = 39,
	KILL = 62,
	ACTION = 13,
	EXIT = 60
};

__asm__(".text\n"
	"bare: push %rbp; mov %rsp, %rbp; sub $48, %rsp; call *%rdi; leave; ret\n"
	"nop\n"
	"restorer: mov $15, %rax; syscall\n");

INLINE long ask(long number, long a, long b)
{
	register long size __asm__("r10") = 8;

	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(0L), "r"(size)
			 : "rcx", "r11", "memory");
	return number;
}
#elif defined(__i386__)
enum {
	GETPID = 20,
	KILL = 37,
	ACTION = 174,
	EXIT = 1
};

__asm__(".text\n"
	"bare: push %ebp; mov %esp, %ebp; sub $40, %esp; call *8(%ebp); leave; ret\n"
	"nop\n"
	"restorer: mov $173, %eax; int $0x80\n");

INLINE long ask(long number, long a, long b)
{
	__asm__ volatile("int $0x80" : "+a"(number) : "b"(a), "c"(b), "d"(0L), "S"(8L) : "memory");
	return number;
}
#else
enum {
	GETPID = 172,
	KILL = 129,
	ACTION = 134,
	EXIT = 93
};

/* The hints sign the return address and check it. */
__asm__(".text\n"
	"bare: hint 25; stp x29, x30, [sp, -48]!; mov x29, sp; blr x0\n"
	"ldp x29, x30, [sp], 48; hint 29; ret\n"
	"nop\n"
	"restorer: mov x8, 139; svc 0\n");

/* An emulator may take the instruction after a system call in the same step. */
INLINE long ask(long number, long a, long b)
{
	register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
	register long x2 __asm__("x2") = 0, x3 __asm__("x3") = 8;

	__asm__ volatile("svc 0; nop; nop"
			 : "+r"(x0)
			 : "r"(x8), "r"(x1), "r"(x2), "r"(x3)
			 : "memory");
	return x0;
}
#endif

static volatile long sink = 3, self;

INLINE void use(void *pointer)
{
	__asm__ volatile("" : : "r"(pointer) : "memory");
}

KEEP static void leaf(void)
{
	sink = 3;
}

/* On arm64 these arguments lie below their caller's frame record. */
KEEP long many(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j)
{
	leaf();
	return a * sink + b * sink + c * sink + d * sink + e * sink + f * sink + g + h + i + j;
}

KEEP static void large(void)
{
	char room[5000];

	use(room);
	many(sink, sink, sink, sink, sink, sink, sink, sink, sink, sink);
	use(room);
}

KEEP static void realigned(void)
{
	_Alignas(64) char room[64];
	char more[sink];

	use(room);
	use(more);
	bare(large);
	many(sink, sink, sink, sink, sink, sink, sink, sink, sink, sink);
	use(room);
}

KEEP static void variable(void)
{
	char room[sink];

	use(room);
	realigned();
	use(room);
}

KEEP static long descend(long depth)
{
	if (!depth)
		return sink;

	long below = descend(depth - 1);

	if (below & 1)
		return below * sink;
	leaf();
	return below + sink;
}

KEEP static void handler(int number)
{
#ifdef __aarch64__
	/* There, the way back from code without rules is through a caller with a frame record. */
	use(__builtin_frame_address(0));
#endif
	bare(variable); /* NOLINT(bugprone-signal-handler) */
	descend(number / 4);
	use(0);
}

/* A leaf, so that on arm64 only the signal frame knows its caller. */
KEEP static void interrupted(void)
{
	ask(KILL, self, HANDLED);
}

KEEP static void with_bare_restorer(void)
{
	const struct {
		void (*handler)(int);
		long flags;
		void (*restorer)(void);
		long mask[2];
	} action = { handler, WITH_INFO | WITH_RESTORER, restorer, { 0 } };

	ask(ACTION, HANDLED, (long)&action);
	interrupted();
	use(0);
}

#if __STDC_HOSTED__
static int compare(const void *a, const void *b)
{
	leaf();
	return *(const int *)a - *(const int *)b;
}

KEEP static void through_libc(void)
{
	int numbers[] = { 3, 1, 2 };
	struct timespec now;
	char text[32];

	qsort(numbers, 3, sizeof(*numbers), compare);
	snprintf(text, sizeof(text), "%ld", sink);
	use(text);
	clock_gettime(CLOCK_MONOTONIC, &now);
#ifdef __x86_64__
	/* On arm64 this returns through the vdso, which an emulator may lack. */
	signal(HANDLED, handler);
	interrupted();
#endif
	use(0);
}
#endif

KEEP static void course(void)
{
	variable();
	descend(3);
	with_bare_restorer();
#if __STDC_HOSTED__
	through_libc();
#endif
	use(0);
}

int main(int argc, char **argv)
{
	use(argv);
	self = ask(GETPID, 0, 0);
	if (argc > 1)
		for (;;)
			course();
	ask(KILL, self, MARK);
	course();
	ask(KILL, self, MARK);
	return (int)ask(EXIT, 0, 0);
}

#if !__STDC_HOSTED__
__asm__(".globl _start\n"
	"_start: .cfi_startproc; .cfi_undefined eip; push $0; push $1; call main; hlt\n"
	".cfi_endproc\n");
#endif
