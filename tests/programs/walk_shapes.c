/*
 * Calls malloc from awkward stacks: walk_shapes SHAPE [LIBRARY...]. With -DFRAME=BYTES it is such a
 * library. Shapes that libgcc cannot follow print what opa_walk() gives.
 */
#include <alloca.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include <opscope/agent.h>

#define APART __attribute__((noinline))
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")
#define STACK_SIZE ((size_t)256 << 10)

static APART void allocate(void)
{
	void *block = malloc(1);

	KEEP(block);
	free(block);
}

#ifdef FRAME
void enter(void)
{
	char frame[FRAME];

	allocate();
	KEEP(frame);
}
#else

static APART void descend(int levels, void (*bottom)(void))
{
	if (levels)
		descend(levels - 1, bottom);
	else
		bottom();
	KEEP(levels);
}

static APART void realigned(size_t size)
{
	char aligned[64] __attribute__((aligned(64))), large[100000];
	char *varying = alloca(size);

	descend(3, allocate);
	KEEP(aligned);
	KEEP(large);
	KEEP(varying);
}

static void *work(void *unused)
{
	for (int i = 0; i < 50; i++) {
		descend(i, allocate);
		realigned((size_t)i * 100 + 1);
	}
	return unused;
}

static void threads(void)
{
	pthread_t all[3];

	for (int i = 0; i < 3; i++)
		pthread_create(&all[i], NULL, work, NULL);
	work(NULL);
	for (int i = 0; i < 3; i++)
		pthread_join(all[i], NULL);
}

static char *guarded_stack(void)
{
	char *area = mmap(NULL, 3 * STACK_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	mprotect(area + STACK_SIZE, STACK_SIZE, PROT_READ | PROT_WRITE);
	return area + STACK_SIZE;
}

static volatile sig_atomic_t nr_signals;

static void on_signal(int number)
{
	realigned((size_t)number);
	if (number == SIGUSR1)
		raise(SIGUSR2);
	nr_signals++;
}

static APART void spin(int until)
{
	while (nr_signals < until)
		continue;
}

static void signals(void)
{
	const struct sigaction plain = { .sa_handler = on_signal };
	const struct sigaction aside = { .sa_handler = on_signal, .sa_flags = SA_ONSTACK };

	sigaltstack(&(stack_t){ .ss_sp = guarded_stack(), .ss_size = STACK_SIZE }, NULL);
	sigaction(SIGUSR1, &plain, NULL);
	sigaction(SIGUSR2, &aside, NULL);
	sigaction(SIGALRM, &aside, NULL);
	raise(SIGUSR1);
	ualarm(2000, 0);
	spin(3);
}

static void reload(char **paths)
{
	for (; *paths; paths++) {
		void *library = dlopen(*paths, RTLD_NOW);
		void (*enter)(void) = (void (*)(void))dlsym(library, "enter");

		printf("%p\n", (void *)enter);
		descend(1, enter);
		dlclose(library);
	}
}

static uint64_t addresses[OPA_MAX_DEPTH], flags;
static size_t depth;

static APART void walk(void)
{
	depth = opa_walk(&OPA_CALLER(), addresses, OPA_MAX_DEPTH, &flags);
}

static void show(const char *name)
{
	printf("%s %zu %d\n", name, depth, (int)flags);
}

static void coroutine(void)
{
	descend(500, walk);
	KEEP(0);
}

/* Real code with registers that point anywhere near either end of a stack. */
static void stray(void)
{
	char *stack = guarded_stack();
	const size_t nr_known = depth;
	uint64_t found[16], ignored;

	for (size_t i = 0; i < STACK_SIZE / 8; i++)
		((uint64_t *)stack)[i] =
			i % 3 ? addresses[i % nr_known] : (uintptr_t)stack + i * 16;
	for (uintptr_t i = 0; i < 2000; i++) {
		const uintptr_t sp = (uintptr_t)stack + i % 2 * STACK_SIZE - 1000 + i;

		opa_walk(&(struct opa_caller){ addresses[i % nr_known] - i % 7 * 4, sp,
					       sp + i % 64 },
			 found, 16, &ignored);
	}
}

/* Two functions that call their argument: one links its frame, and one clears the frame pointer. */
static void generated(void)
{
#ifdef __aarch64__
	static const uint32_t code[2][5] = {
		{ 0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0 },
		{ 0xa9bf7bfd, 0xd280001d, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0 },
	};
#else
	static const char code[2][16] = { "\x55\x48\x89\xe5\xff\xd7\x5d\xc3",
					  "\x55\x31\xed\xff\xd7\x5d\xc3" };
#endif
	char *page = mmap(NULL, sizeof(code), PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	memcpy(page, code, sizeof(code));
	__builtin___clear_cache(page, page + sizeof(code));
	walk();
	show("direct");
	for (size_t i = 0; i < 2; i++) {
		((void (*)(void (*)(void)))(page + i * sizeof(code[0])))(walk);
		show(i ? "unlinked" : "linked");
	}
}

static void odd(void)
{
	ucontext_t back, context;

	generated();
	descend(3000, walk);
	show("deep");
	getcontext(&context);
	context.uc_stack = (stack_t){ .ss_sp = guarded_stack(), .ss_size = STACK_SIZE };
	context.uc_link = &back;
	makecontext(&context, coroutine, 0);
	swapcontext(&back, &context);
	show("coroutine");
	descend(2, walk);
	stray();
}

static void time_walks(void)
{
	const int rounds = 1000000;
	const clock_t start = clock();

	for (int i = 0; i < rounds; i++)
		walk();
	printf("%zu frames: %.1f ns\n", depth,
	       (double)(clock() - start) / CLOCKS_PER_SEC * 1e9 / rounds);
}

int main(int argc, char **argv)
{
	const char *shape = argc > 1 ? argv[1] : "";

	if (!strcmp(shape, "reload")) {
		reload(argv + 2);
	} else if (!strcmp(shape, "odd")) {
		odd();
	} else if (!strcmp(shape, "speed")) {
		time_walks();
		descend(60, time_walks);
	} else {
		threads();
		signals();
	}
	return 0;
}
#endif
