/* The tracing service, through its public headers. The test is both the tool and the back end. */
#include "tests/unit/unit.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <opscope/base.h>
#include <opscope/trace_source.h>

#define is(call, status) ck_assert_int_eq(call, OPTRACE_##status)
#define ok(call) is(call, OK)
#define eq ck_assert_uint_eq
#define await(condition)     \
	while (!(condition)) \
	usleep(200)

#define MARKER OPTRACE_KIND_MARKER
#define API OPTRACE_KIND_RUNTIME_API
#define EXTERNAL OPTRACE_KIND_EXTERNAL_CORRELATION
#define OPENCL(number) OPTRACE_CALL(OPTRACE_DOMAIN_OPENCL, number)
#define NR_THREADS 4
#define EACH 20000

static const char *const call_names[] = { "first", NULL, "third" };
static struct optrace_tool tool = { .size = sizeof(tool) };
static struct optrace_attach_tool attachable = { .size = sizeof(attachable) };
static uint32_t client;
static struct optrace_context *context;
static struct optrace_buffer *buffer;
static atomic_ulong seen, dropped, batches, attaches, detaches, finals;
static atomic_uint answer, told;
static void (*in_callback)(void);
static optrace_client_fn *given_detach, *given_finalize;
static sem_t gate;
static char last_name[OPTRACE_MAX_NAME + 1];
static union {
	struct optrace_record record;
	struct optrace_external external;
	unsigned char bytes[OPTRACE_MAX_RECORD];
} last;

static void count(const struct optrace_record *record, void *counter)
{
	(void)record;
	++*(atomic_ulong *)counter;
}

static void keep(const struct optrace_record *record, void *data)
{
	(void)data;
	memcpy(&last, record, record->size);
	memcpy(last_name, record->name, strlen(record->name) + 1);
	if (in_callback)
		in_callback();
	seen++;
}

static void keep_batch(const struct optrace_batch *batch, void *data)
{
	for (size_t i = 0; i < batch->count; i++)
		keep(batch->records[i], data);
	dropped += batch->dropped;
	batches++;
}

static const struct optrace_tool *configure(uint32_t version, const char *runtime,
					    uint32_t priority, struct optrace_client *id)
{
	ck_assert(version == OPTRACE_VERSION && !priority && !strcmp(runtime, PACKAGE_VERSION));
	client = id->id;
	ok(optrace_create_context(client, &context));
	return &tool;
}

static const struct optrace_tool *configure_second(uint32_t version, const char *runtime,
						   uint32_t priority, struct optrace_client *id)
{
	static const struct optrace_tool second = { .size = sizeof(second) };

	ck_assert(version && runtime && priority == 1 && id->id != client);
	return &second;
}

static const struct optrace_attach_tool *configure_attach(uint32_t version, const char *runtime,
							  uint32_t priority,
							  struct optrace_client *id)
{
	ck_assert(version && runtime && !priority && id->id == client);
	return &attachable;
}

static int on_attach(optrace_client_fn *detach, struct optrace_context *const *contexts,
		     size_t nr_contexts, void *data)
{
	(void)data;
	given_detach = detach;
	attaches++;
	return nr_contexts != 1 || optrace_start_context(contexts[0]);
}

static void on_detach(void *data)
{
	(void)data;
	detaches++;
}

static int on_initialize(optrace_client_fn *finalize, void *data)
{
	given_finalize = finalize;
	return data != NULL;
}

static void on_finalize(void *data)
{
	(void)data;
	finals = 1000 + seen;
}

static uint32_t give_answer(void *data)
{
	(void)data;
	return answer;
}

static void be_told(uint32_t kinds, void *data)
{
	(void)data;
	told = kinds;
}

static void mark(const char *name, uint64_t id)
{
	const struct optrace_marker marker = { OPTRACE_RECORD(struct optrace_marker, MARKER),
					       .record.name = name, .id = id };

	optrace_write(&marker.record);
}

static void flush_one(void *data)
{
	(void)data;
	mark("held", 0);
}

static void add_tool(void)
{
	tool.initialize = on_initialize;
	tool.finalize = on_finalize;
	attachable.tool_attach = on_attach;
	attachable.tool_detach = on_detach;
	ok(optrace_add_tool(configure, configure_attach, NULL));
}

static void add_source(uint64_t flags)
{
	const struct optrace_source source = {
		sizeof(source), flags, be_told, flush_one, NULL, NULL
	};

	ok(optrace_add_source(&source));
}

/* A marker named "x" takes 72 of its 1,024 bytes. */
static void add_buffered_tool(struct optrace_buffer_options options)
{
	options.size = sizeof(options);
	options.bytes = options.bytes ?: 1024;
	options.deliver = options.deliver ?: keep_batch;
	add_tool();
	ok(optrace_create_buffer(client, &options, &buffer));
	for (uint32_t kind = 1; kind <= OPTRACE_KIND_LAST; kind++)
		ok(optrace_configure_buffered(context, kind, NULL, 0, buffer));
	ok(optrace_attach(client));
}

#define BUFFERED(...) add_buffered_tool((struct optrace_buffer_options){ __VA_ARGS__ })

static unsigned long nr_threads(void)
{
	struct stat tasks;

	return stat("/proc/self/task", &tasks) ? 0 : tasks.st_nlink - 2;
}

static int sum_kinds(uint32_t kind, void *sum)
{
	return !(*(uint32_t *)sum += kind);
}

static int sum_two(uint32_t kind, uint32_t operation, void *sum)
{
	(void)kind;
	*(uint32_t *)sum += operation;
	return ++seen % 2 == 0;
}

START_TEST(names_and_their_errors)
{
	const char *name;
	uint32_t kinds = 0, copies = 0, calls = 0;

	ok(optrace_each_kind(sum_kinds, &kinds));
	eq(kinds, 55);
	ok(optrace_kind_name(OPTRACE_KIND_KERNEL_DISPATCH, &name));
	ck_assert_str_eq(name, "kernel-dispatch");
	ok(optrace_operation_name(OPTRACE_KIND_MEMORY_COPY, OPTRACE_COPY_DEVICE_TO_HOST, &name));
	ck_assert_str_eq(name, "device-to-host");
	ok(optrace_each_operation(OPTRACE_KIND_MEMORY_COPY, sum_two, &copies));
	eq(copies, 1 + 2);
	is(optrace_kind_name(0, &name), KIND_NOT_FOUND);
	is(optrace_operation_name(11, 1, &name), KIND_NOT_FOUND);
	is(optrace_operation_name(MARKER, 4, &name), OPERATION_NOT_FOUND);
	is(optrace_operation_name(API, OPENCL(0), &name), NOT_IMPLEMENTED);
	is(optrace_each_operation(API, sum_two, &calls), NOT_IMPLEMENTED);

	ok(optrace_name_calls(API, OPTRACE_DOMAIN_OPENCL, call_names, 3));
	is(optrace_name_calls(API, OPTRACE_DOMAIN_OPENCL, call_names + 1, 2), ALREADY_CONFIGURED);
	is(optrace_name_calls(MARKER, OPTRACE_DOMAIN_NVTX, call_names, 3), INVALID_ARGUMENT);
	is(optrace_operation_name(API, OPENCL(1), &name), OPERATION_NOT_FOUND);
	is(optrace_operation_name(API, UINT32_MAX, &name), OPERATION_NOT_FOUND);
	ok(optrace_each_operation(API, sum_two, &calls));
	eq(calls, OPENCL(0) + OPENCL(2));
}
END_TEST

START_TEST(every_kind_comes_through_whole)
{
	static const uint32_t sizes[] = { 0, 56, 56, 64, 80, 120, 80, 72, 64, 88, 56 };
	__typeof__(last) sent;
	char name[] = "name";

	BUFFERED(.watermark = 1024);
	for (uint16_t kind = 1; kind <= 10; kind++) {
		memset(&sent, kind, sizeof(sent));
		sent.record = (struct optrace_record){ sizeof(sent.record), kind, .name = name };
		is(optrace_write(&sent.record), INVALID_ARGUMENT);
		sent.record.size = sizes[kind] + 8 * (kind % 2); /* as from a later release */
		name[0] = 'n';
		ok(optrace_write(&sent.record));
		name[0] = '?';
		ok(optrace_flush_buffer(buffer));
		last.record.name = name;
		ck_assert_mem_eq(&last, &sent, sent.record.size);
		ck_assert_str_eq(last_name, "name");
	}
	sent.record.kind = 11;
	is(optrace_write(&sent.record), KIND_NOT_FOUND);
	eq(seen, 10);
}
END_TEST

START_TEST(filters_and_tools_are_independent)
{
	const uint32_t some[] = { OPENCL(2), OPTRACE_CALL(OPTRACE_DOMAIN_HIP_RUNTIME, 7),
				  OPENCL(1) };
	struct optrace_call call = { OPTRACE_RECORD(struct optrace_call, API) };
	struct optrace_context *other;
	atomic_ulong all = 0;
	uint32_t second;

	add_tool();
	is(optrace_add_tool(configure, NULL, NULL), ALREADY_CONFIGURED);
	ok(optrace_add_tool(configure_second, NULL, &second));
	is(optrace_attach(second), NOT_IMPLEMENTED);
	ok(optrace_name_calls(API, OPTRACE_DOMAIN_OPENCL, call_names, 3));
	is(optrace_configure_direct(context, API, some, 3, keep, NULL), OPERATION_NOT_FOUND);
	ok(optrace_configure_direct(context, API, some, 2, keep, NULL));
	is(optrace_configure_direct(context, API, NULL, 0, keep, NULL), ALREADY_CONFIGURED);
	ok(optrace_create_context(second, &other));
	ok(optrace_configure_direct(other, API, NULL, 0, count, &all));
	ok(optrace_start_context(other));
	ok(optrace_attach(client));
	is(optrace_reset_context(context), CONTEXT_STARTED);
	for (uint32_t n = 0; n < 8; n++) {
		call.record.operation = OPENCL(n);
		optrace_write(&call.record);
	}
	ck_assert(seen == 1 && all == 8 && !strcmp(last_name, "third"));
	ok(optrace_detach(client));
	eq(optrace_wanted(), OPTRACE_BIT(API));
	ok(optrace_reset_context(context));
	ok(optrace_configure_direct(context, API, NULL, 0, keep, NULL));
}
END_TEST

START_TEST(bad_arguments_are_refused)
{
	struct {
		struct optrace_buffer_options known;
		size_t later;
	} options = { { sizeof(options), 1024, .deliver = keep_batch }, 1 };
	struct optrace_context *more;

	add_tool();
	is(optrace_create_context(client + 1, &more), CLIENT_NOT_FOUND);
	is(optrace_start_context(NULL), CONTEXT_NOT_FOUND);
	is(optrace_flush_buffer((void *)context), BUFFER_NOT_FOUND);
	is(optrace_configure_buffered(context, MARKER, NULL, 0, NULL), BUFFER_NOT_FOUND);
	is(optrace_configure_direct(context, 0, NULL, 0, keep, NULL), KIND_NOT_FOUND);
	is(optrace_create_buffer(client, &options.known, &buffer), NOT_IMPLEMENTED);
	options.later = 0;
	ok(optrace_create_buffer(client, &options.known, &buffer));
	options.known.bytes = 1023;
	is(optrace_create_buffer(client, &options.known, &buffer), INVALID_ARGUMENT);
	for (int i = 1; i < OPTRACE_MAX_CONTEXTS; i++)
		ok(optrace_create_context(client, &more));
	is(optrace_create_context(client, &more), NO_RESOURCES);
}
END_TEST

static void check_thread(void)
{
	sigset_t blocked;

	pthread_sigmask(SIG_BLOCK, NULL, &blocked);
	ck_assert(gettid() != getpid() && sigismember(&blocked, SIGINT) && !optrace_wanted());
	is(optrace_flush_buffer(buffer), BUSY);
}

START_TEST(the_watermark_starts_the_thread)
{
	const unsigned long threads = nr_threads();

	in_callback = check_thread;
	BUFFERED(.watermark = (size_t)3 * 72);
	add_source(0);
	mark("x", 1);
	mark("x", 2);
	eq(nr_threads(), threads);
	mark("x", 3);
	await(batches);
	eq(seen, 3);
}
END_TEST

START_TEST(the_timer_delivers_and_long_names_are_cut)
{
	char name[2000] = "";

	BUFFERED(.watermark = SIZE_MAX, .flush_ms = 5);
	mark(memset(name, 'n', sizeof(name) - 1), 1);
	await(batches);
	eq(strlen(last_name), 1024 - sizeof(struct optrace_marker) - 1);
	optrace_lose(7);
	await(batches == 2);
	eq(dropped, 7);
}
END_TEST

static void stall_once(void)
{
	if (!seen) {
		answer = 1;
		sem_wait(&gate);
	}
}

START_TEST(what_is_discarded_is_counted)
{
	sem_init(&gate, 0, 0);
	in_callback = stall_once;
	BUFFERED(.policy = OPTRACE_DISCARD);
	mark("x", 0);
	await(answer);
	for (int i = 0; i < 100; i++)
		mark("x", 0);
	sem_post(&gate);
	ok(optrace_flush_buffer(buffer));
	eq(seen, 1 + 1024 / 72);
	eq(dropped, 100 - 1024 / 72);
}
END_TEST

static void count_in_order(const struct optrace_batch *batch, void *data)
{
	static uint64_t next[NR_THREADS];

	(void)data;
	for (size_t i = 0; i < batch->count; i++) {
		const uint64_t id = ((const struct optrace_marker *)batch->records[i])->id;

		seen += id % EACH == next[id / EACH]++;
	}
	dropped += batch->dropped;
}

static void *produce(void *number)
{
	for (uint64_t i = 0; i < EACH; i++)
		mark("x", (uintptr_t)number * EACH + i);
	return NULL;
}

START_TEST(lossless_keeps_all_in_order)
{
	pthread_t threads[NR_THREADS];

	BUFFERED(.bytes = 16384, .watermark = 8192, .policy = OPTRACE_LOSSLESS,
		 .deliver = count_in_order);
	for (uintptr_t i = 0; i < NR_THREADS; i++)
		pthread_create(&threads[i], NULL, produce, (void *)i);
	for (int i = 0; i < NR_THREADS; i++)
		pthread_join(threads[i], NULL);
	ok(optrace_detach(client));
	ck_assert(seen == (uint64_t)NR_THREADS * EACH && !dropped);
}
END_TEST

static void *produce_while_running(void *is_running)
{
	while (*(atomic_bool *)is_running) {
		if (optrace_wanted())
			mark("x", 0);
		usleep(1);
	}
	return NULL;
}

START_TEST(nothing_comes_between_attachments)
{
	atomic_bool is_running = true;
	pthread_t threads[2];

	attachable.wanted = give_answer;
	add_tool();
	add_source(0);
	ok(optrace_configure_direct(context, MARKER, NULL, 0, count, &seen));
	for (int i = 0; i < 2; i++)
		pthread_create(&threads[i], NULL, produce_while_running, &is_running);
	for (uint32_t round = 1; round <= 100; round++) {
		ck_assert(!seen && !told);
		answer = round;
		await(seen && optrace_wanted());
		ok(given_detach(client));
		ck_assert(attaches == round && detaches == round && !optrace_wanted());
		seen = 0;
	}
	is_running = false;
	for (int i = 0; i < 2; i++)
		pthread_join(threads[i], NULL);
	eq(seen, 0);
}
END_TEST

START_TEST(a_stop_takes_what_back_ends_hold)
{
	add_tool();
	add_source(0);
	ok(optrace_configure_direct(context, MARKER, NULL, 0, count, &seen));
	ok(optrace_start_context(context));
	ok(optrace_stop_context(context));
	eq(seen, 1);
	ok(optrace_stop_context(context));
	eq(seen, 1);
}
END_TEST

START_TEST(the_answer_holds_from_the_next_call)
{
	const unsigned long threads = nr_threads();

	attachable.wanted = give_answer;
	add_tool();
	add_source(0);
	ok(optrace_configure_direct(context, MARKER, NULL, 0, keep, NULL));
	eq(optrace_wanted(), 0);
	answer = 5;
	eq(optrace_kinds(), 0);
	eq(optrace_wanted(), OPTRACE_BIT(MARKER));
	eq(told, OPTRACE_BIT(MARKER));
	answer = 6;
	eq(optrace_wanted(), OPTRACE_BIT(MARKER));
	answer = 0;
	ck_assert(!optrace_wanted() && !told && attaches == 2 && detaches == 2);
	eq(seen, 2); /* what the source held, at each detachment */
	eq(nr_threads(), threads);
}
END_TEST

static void count_loss(uint64_t records, void *counter)
{
	*(atomic_ulong *)counter += records;
}

START_TEST(losses_reach_started_contexts)
{
	add_tool();
	ok(optrace_configure_losses(context, count_loss, &dropped));
	optrace_lose(1);
	ok(optrace_attach(client));
	optrace_lose(20);
	eq(dropped, 20);
}
END_TEST

static void tick(void *data)
{
	(void)data;
	answer = 0;
}

START_TEST(polls_attach_and_detach)
{
	const struct optrace_source source = { sizeof(source), OPTRACE_SOURCE_POLL, .tick = tick };

	attachable.wanted = give_answer;
	add_tool();
	ok(optrace_configure_direct(context, MARKER, NULL, 0, keep, NULL));
	ok(optrace_add_source(&source));
	answer = 1;
	await(detaches);
	eq(attaches, 1);
}
END_TEST

static void detach_self(void)
{
	ok(given_detach(client));
}

START_TEST(a_callback_can_detach)
{
	in_callback = detach_self;
	BUFFERED(.policy = OPTRACE_LOSSLESS);
	while (!detaches)
		mark("x", 0);
	ck_assert(seen && !dropped && !optrace_wanted());
}
END_TEST

START_TEST(finalize_comes_last_and_once)
{
	BUFFERED(.watermark = 1024);
	add_source(0);
	mark("x", 0);
	ok(given_finalize(client));
	ck_assert(finals == 1002 && detaches == 1 && !told);
	is(given_finalize(client), FINALIZED);
	is(optrace_attach(client), FINALIZED);
	is(optrace_start_context(context), FINALIZED);
}
END_TEST

START_TEST(a_tool_that_fails_is_dropped)
{
	tool = (struct optrace_tool){ sizeof(tool), on_initialize, on_finalize, &tool };
	is(optrace_add_tool(configure, configure_attach, NULL), DECLINED);
	is(optrace_start_context(context), FINALIZED);
	eq(finals, 0);
}
END_TEST

static uint64_t request_for_kernels(const struct optrace_launch *launch, void *caller)
{
	errno = EIO;
	return launch->kind == OPTRACE_KIND_KERNEL_DISPATCH && launch->caller == caller ? 99 : 0;
}

static void *launch_copy(void *unused)
{
	optrace_correlate(OPTRACE_KIND_MEMORY_COPY, 0, NULL);
	return unused;
}

START_TEST(external_values_are_pushed_or_requested)
{
	struct optrace_context *other;
	pthread_t thread;
	uint64_t value;

	add_tool();
	ok(optrace_configure_direct(context, EXTERNAL, NULL, 0, keep, NULL));
	ok(optrace_configure_launches(context, request_for_kernels, &value));
	ok(optrace_attach(client));
	ok(optrace_create_context(client, &other));
	ok(optrace_push_external(context, 1));
	ok(optrace_push_external(context, 2));
	ok(optrace_push_external(other, 3));
	errno = 0;

	const uint64_t id = optrace_correlate(OPTRACE_KIND_KERNEL_DISPATCH, 0, &value);

	ck_assert(!errno && last.record.correlation == id && last.external.value == 99);
	launch_copy(NULL);
	ck_assert(last.record.operation == OPTRACE_EXTERNAL_PUSHED && last.external.value == 2);
	ck_assert(last.record.correlation != id && last.record.thread == (uint32_t)gettid());
	pthread_create(&thread, NULL, launch_copy, NULL);
	pthread_join(thread, NULL);
	eq(seen, 2);
	ck_assert(!optrace_pop_external(context, &value) && value == 2);
	ck_assert(!optrace_pop_external(context, &value) && value == 1);
	is(optrace_pop_external(context, &value), INVALID_ARGUMENT);
	for (int i = 1; i < OPTRACE_MAX_EXTERNAL; i++)
		ok(optrace_push_external(other, 4));
	is(optrace_push_external(other, 5), NO_RESOURCES);
}
END_TEST

START_TEST(a_child_delivers_only_its_own)
{
	const uint32_t parent = optrace_thread();
	int status;

	BUFFERED(.watermark = 1024);
	add_source(0);
	mark("parent", 0);
	if (!fork()) {
		mark("child", 0);
		optrace_detach(client);
		_exit(seen != 1 || strcmp(last_name, "child") != 0 || optrace_thread() == parent);
	}
	ck_assert(wait(&status) > 0 && status == 0);
	ok(optrace_detach(client));
	eq(seen, 2);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, names_and_their_errors);
	tcase_add_test(tests, every_kind_comes_through_whole);
	tcase_add_test(tests, filters_and_tools_are_independent);
	tcase_add_test(tests, bad_arguments_are_refused);
	tcase_add_test(tests, the_watermark_starts_the_thread);
	tcase_add_test(tests, the_timer_delivers_and_long_names_are_cut);
	tcase_add_test(tests, what_is_discarded_is_counted);
	tcase_add_test(tests, lossless_keeps_all_in_order);
	tcase_add_test(tests, nothing_comes_between_attachments);
	tcase_add_test(tests, a_stop_takes_what_back_ends_hold);
	tcase_add_test(tests, the_answer_holds_from_the_next_call);
	tcase_add_test(tests, losses_reach_started_contexts);
	tcase_add_test(tests, polls_attach_and_detach);
	tcase_add_test(tests, a_callback_can_detach);
	tcase_add_test(tests, finalize_comes_last_and_once);
	tcase_add_test(tests, a_tool_that_fails_is_dropped);
	tcase_add_test(tests, external_values_are_pushed_or_requested);
	tcase_add_test(tests, a_child_delivers_only_its_own);
}
