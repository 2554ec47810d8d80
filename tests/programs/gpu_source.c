/*
 * A back end of the tracing service with no device behind it. Each line of input is "VERB COUNT",
 * and is answered with the number of kernels that were traced. A kernel is named after the verb.
 */
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

#include <opscope/agent.h>
#include <opscope/base.h>
#include <opscope/trace_source.h>

#define HEAD(type, kind, what, text)                                                     \
	OPTRACE_RECORD(struct type, OPTRACE_KIND_##kind),                                \
		.record.operation = (what), .record.thread = optrace_thread(),           \
		.record.correlation = id, .record.start = now, .record.end = now + 1000, \
		.record.name = (text)
#define WRITE(type, kind, what, text, ...) \
	optrace_write(&(struct type){ HEAD(type, kind, what, text), __VA_ARGS__ }.record)

static char verb[80];
static long count;

static uint64_t noise(void)
{
	static uint64_t state = 1;

	state = state * 6364136223846793005U + 1442695040888963407U;
	return state ^ state >> 29;
}

static void write_kernel(uint64_t id, const char *name)
{
	const uint64_t now = optrace_now();

	WRITE(optrace_dispatch, KERNEL_DISPATCH, OPTRACE_DISPATCH_COMPLETE, name,
	      .enqueued = now - 300, .queue = 7, .grid = { 1ULL << 33, 2, 3 },
	      .group = { 64, 2, 1 }, .device = 1, .private_bytes = 16, .group_bytes = 512);
}

/* What a runtime's function would do. Gives the correlation, or 0 if nothing is being traced. */
__attribute__((noinline)) static uint64_t enqueue(uint32_t kind)
{
	return optrace_wanted() ? optrace_correlate(kind, OPTRACE_DOMAIN_PRIVATE,
						    __builtin_return_address(0))
				: 0;
}

__attribute__((noinline)) static void *launch_kernels(void *total)
{
	for (long i = 0; i < count; i++) {
		const uint64_t id = enqueue(OPTRACE_KIND_KERNEL_DISPATCH);

		if (id)
			write_kernel(id, verb);
		__atomic_add_fetch((long *)total, id != 0, __ATOMIC_RELAXED);
	}
	return NULL;
}

/* All the launches come first. */
__attribute__((noinline)) static void launch_ahead(void)
{
	OP_AUTO_FREE uint64_t *ids = calloc((size_t)count + 1, sizeof(*ids));

	for (long i = 0; ids && i < count; i++)
		ids[i] = enqueue(OPTRACE_KIND_KERNEL_DISPATCH);
	for (long i = 0; ids && i < count; i++)
		write_kernel(ids[i], verb);
}

__attribute__((noinline)) static void write_each_kind(void)
{
	const uint64_t id = enqueue(0), now = optrace_now();

	WRITE(optrace_call, DRIVER_API, OPTRACE_CALL(OPTRACE_DOMAIN_PRIVATE, 1), "low",
	      .result = 0);
	WRITE(optrace_call, RUNTIME_API, OPTRACE_CALL(OPTRACE_DOMAIN_PRIVATE, 2), "high",
	      .result = 0);
	WRITE(optrace_marker, MARKER, OPTRACE_MARKER_RANGE, "step 1",
	      .record.domain = OPTRACE_DOMAIN_NVTX);
	WRITE(optrace_copy, MEMORY_COPY, OPTRACE_COPY_HOST_TO_DEVICE, NULL, .enqueued = now - 200,
	      .queue = 7, .bytes = 4096, .from_device = OPTRACE_HOST, .to_device = 1);
	write_kernel(id, "_Z5scalePfi.kd");
	WRITE(optrace_migration, PAGE_MIGRATION, OPTRACE_MIGRATION_MOVE, "prefetch",
	      .address = 0x7000, .bytes = 8192, .from_device = 2, .to_device = 1);
	WRITE(optrace_scratch, SCRATCH_MEMORY, OPTRACE_SCRATCH_ALLOCATE, NULL, .queue = 7,
	      .bytes = 65536, .device = 1);
	WRITE(optrace_scheduling, QUEUE_SCHEDULING, OPTRACE_SCHEDULING_EVICTED, "suspend",
	      .queue = 7, .device = 1);
	WRITE(optrace_code_object, CODE_OBJECT, OPTRACE_CODE_KERNEL, "_Z5scalePfi.kd", .object = 5,
	      .address = 0x9000, .bytes = 64, .device = 1);
	WRITE(optrace_external, EXTERNAL_CORRELATION, OPTRACE_EXTERNAL_RUNTIME, NULL, .value = 42);
}

static void in_threads(long *total)
{
	pthread_t threads[4];

	for (size_t i = 0; i < OP_COUNT_OF(threads); i++)
		pthread_create(&threads[i], NULL, launch_kernels, total);
	for (size_t i = 0; i < OP_COUNT_OF(threads); i++)
		pthread_join(threads[i], NULL);
}

static void in_child_too(long *total)
{
	const pid_t child = fork();

	launch_kernels(total);
	if (!child)
		_exit(0);
	waitpid(child, NULL, 0);
}

/* Over the control block and the start of the forwarder's ring. */
static void scribble(void)
{
	OP_AUTO_FILE FILE *maps = fopen("/proc/self/maps", "r");
	char line[512] = "";

	while (maps && fgets(line, sizeof(line), maps) && !strstr(line, "opscope-agent"))
		continue;

	uint64_t *words = (void *)strtoul(line, NULL, 16); /* NOLINT(performance-no-int-to-ptr) */

	for (long i = 0; i < count; i++)
		words[noise() % (i % 2 ? sizeof(struct opa_control) : 2 * OPA_CONTROL_SIZE) / 8] =
			noise();
}

/* Records that are well framed, and hold anything. */
static void forge(void)
{
	static struct opa_link link = OPA_LINK("gpu", 4 << 20);
	const uint32_t round = opa_round(&link);

	for (long i = 0; i < count; i++) {
		const size_t nr_words = noise() % 16;
		uint64_t *body = opa_reserve(&link, round, i % 4 ? noise() % 12 : noise() % 256,
					     nr_words * 8);

		for (size_t word = 0; body && word < nr_words; word++)
			body[word] = noise() >> noise() % 64;
		if (body)
			opa_commit(body);
	}
}

__attribute__((noinline)) static void spin(void)
{
	const uint64_t until = op_clock(CLOCK_THREAD_CPUTIME_ID) + (uint64_t)count * OP_MSEC;

	while (op_clock(CLOCK_THREAD_CPUTIME_ID) < until)
		for (volatile int i = 0; i < 100000; i++)
			continue;
}

static void *spin_aside(void *unused)
{
	spin();
	return unused;
}

static void delegate(void)
{
	pthread_t thread;

	if (!pthread_create(&thread, NULL, spin_aside, NULL))
		pthread_join(thread, NULL);
}

static bool is(const char *word)
{
	return strcmp(verb, word) == 0;
}

__attribute__((noinline)) static long obey(void)
{
	long total = 0;

	if (is("each"))
		write_each_kind();
	else if (is("unseen") && optrace_wanted())
		write_kernel(optrace_new_id(), verb);
	else if (is("ahead"))
		launch_ahead();
	else if (is("threads"))
		in_threads(&total);
	else if (is("fork"))
		in_child_too(&total);
	else if (is("scribble"))
		scribble();
	else if (is("forge"))
		forge();
	else if (is("spin"))
		spin();
	else if (is("delegate"))
		delegate();
	else
		launch_kernels(&total);
	if (is("crash"))
		raise(SIGKILL);
	return total;
}

int main(void)
{
	const struct optrace_source source = { .size = sizeof(source) };
	char line[80];

	if (optrace_add_source(&source) != OPTRACE_OK)
		return 1;
	while (fgets(line, sizeof(line), stdin)) {
		char *rest = line;

		snprintf(verb, sizeof(verb), "%s", strsep(&rest, " "));
		count = rest ? strtol(rest, NULL, 10) : 0;
		printf("%ld\n", obey());
		fflush(stdout);
	}
	return 0;
}
