/*
 * Uses the tracing service and a ring from many threads at once, to be compiled with their sources
 * under ThreadSanitizer. Producers write numbered markers while three tools take them:
 *
 *	steady		has a small lossless buffer, and must get every one in order
 *	fickle		is attached, detached, flushed and set up anew by other threads and itself
 *	relay		follows the rounds of a small ring, whose collector is a thread of ours
 *
 * The real forwarder is a fourth. Each line of input lets the producers write more kernels for it.
 * They are rationed since the sanitizer cannot see a collector in another process free the room.
 */
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <opscope/trace_source.h>

#include "daemon/agent_ring.h"
#include "libopagent/link.h"

#define NR_PRODUCERS 4
#define BURST 25
#define KERNELS_A_LINE 200
#define LEAST_CHANGES 30
#define MARKER OPTRACE_KIND_MARKER
#define CHECK(condition) \
	((condition) ? (void)0 : (fprintf(stderr, "not so: %s\n", #condition), _exit(1)))

/* Relaxed, so that our own books order nothing that the service has left unordered. */
#define GET(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define SET(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELAXED)
#define ADD(place, value) __atomic_add_fetch(&(place), value, __ATOMIC_RELAXED)

static bool is_over;
static long kernels_left;
static uint64_t written[NR_PRODUCERS], delivered[NR_PRODUCERS];
static uint64_t nr_attached, nr_rounds, nr_relayed, nr_read, nr_dropped;

static uint32_t steady, fickle, relay;
static struct optrace_context *fickle_context;
static struct optrace_buffer *steady_buffer, *fickle_buffer;

/* Not atomic: the service promises that those who touch them take turns. */
static bool is_fickle_attached;
static uint64_t source_calls;

static struct opa_own own = { .next_look = UINT64_MAX };
static struct opa_link small = OPA_LINK("stress", OPA_MIN_RING);
static uint32_t relay_round, finished_round;

static void write_marker(uint32_t producer, uint64_t number)
{
	optrace_write(&(struct optrace_marker){
		OPTRACE_RECORD(struct optrace_marker, MARKER),
		.record.operation = OPTRACE_MARKER_INSTANT, .record.thread = producer,
		.record.correlation = number, .record.name = number % 2 ? "odd" : "even" }
			       .record);
}

static __attribute__((noinline)) void write_kernel(void)
{
	const uint64_t id = optrace_correlate(OPTRACE_KIND_KERNEL_DISPATCH, OPTRACE_DOMAIN_PRIVATE,
					      __builtin_return_address(0));
	const uint64_t now = optrace_now();

	optrace_write(&(struct optrace_dispatch){
		OPTRACE_RECORD(struct optrace_dispatch, OPTRACE_KIND_KERNEL_DISPATCH),
		.record.operation = OPTRACE_DISPATCH_COMPLETE, .record.thread = optrace_thread(),
		.record.correlation = id, .record.start = now, .record.end = now + 1000,
		.record.name = "stress" }
			       .record);
}

static void *produce(void *argument)
{
	uint64_t *count = argument;

	while (!GET(is_over)) {
		for (int i = 0; i < BURST; i++) {
			CHECK(optrace_wanted() & OPTRACE_BIT(MARKER));
			write_marker((uint32_t)(count - written), ++*count);
		}
		if (GET(kernels_left) > 0 && ADD(kernels_left, -1) >= 0)
			write_kernel();
		usleep(1000);
	}
	return NULL;
}

static void on_source_call(void *data)
{
	(void)data;
	source_calls++;
	write_marker(NR_PRODUCERS, 0);
}

static void on_source_change(uint32_t kinds, void *data)
{
	(void)kinds;
	on_source_call(data);
}

static void take_all(const struct optrace_batch *batch, void *data)
{
	(void)data;
	CHECK(!batch->dropped);
	for (size_t i = 0; i < batch->count; i++) {
		const struct optrace_record *record = batch->records[i];

		CHECK(strcmp(record->name, record->correlation % 2 ? "odd" : "even") == 0);
		if (record->thread < NR_PRODUCERS)
			CHECK(record->correlation == ++delivered[record->thread]);
	}
}

static void take_some(const struct optrace_batch *batch, void *data)
{
	(void)data;
	CHECK(is_fickle_attached);
	if (batch->count && batch->records[0]->correlation % 5 == 0)
		optrace_detach(fickle);
}

static int attach_fickle(optrace_client_fn *detach, struct optrace_context *const *contexts,
			 size_t count, void *data)
{
	const uint32_t instant = OPTRACE_MARKER_INSTANT;

	(void)detach, (void)count, (void)data;
	CHECK(!is_fickle_attached);
	is_fickle_attached = true;
	CHECK(optrace_reset_context(*contexts) == OPTRACE_OK);
	CHECK(optrace_configure_buffered(*contexts, MARKER, &instant, ADD(nr_attached, 1) % 2,
					 fickle_buffer) == OPTRACE_OK);
	return optrace_start_context(*contexts) != OPTRACE_OK;
}

static void detach_fickle(void *data)
{
	(void)data;
	CHECK(is_fickle_attached);
	is_fickle_attached = false;
}

static void fork_and_wait(void)
{
	const pid_t child = fork();
	int status;

	if (!child)
		_exit(0);
	CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void *meddle(void *argument)
{
	for (unsigned int seed = (unsigned int)(uintptr_t)argument; !GET(is_over); usleep(1000)) {
		const int choice = rand_r(&seed) % 200;

		if (choice < 70)
			optrace_attach(fickle);
		else if (choice < 120)
			CHECK(optrace_detach(fickle) == OPTRACE_OK);
		else if (choice < 140)
			CHECK(optrace_stop_context(fickle_context) == OPTRACE_OK);
		else if (choice < 199)
			CHECK(optrace_flush_buffer(choice % 2 ? steady_buffer : fickle_buffer) ==
			      OPTRACE_OK);
		else
			fork_and_wait();
	}
	return NULL;
}

static __attribute__((noinline)) void pass_on(const struct optrace_record *record, void *data)
{
	const struct opa_caller caller = OPA_CALLER();
	const uint32_t round = GET(relay_round);
	const uint64_t text = opa_text(&small, round, record->name);
	const uint64_t stack = opa_stack(&small, round, &caller);
	const size_t nr_words = 2 + record->correlation % 60;
	uint64_t *body = opa_reserve(&small, round, 0, nr_words * sizeof(*body));

	(void)data;
	if (!body)
		return;
	for (size_t i = 0; i < nr_words; i++)
		body[i] = (text ^ stack) + i;
	opa_commit(body);
	ADD(nr_relayed, 1);
}

static int attach_relay(optrace_client_fn *detach, struct optrace_context *const *contexts,
			size_t count, void *data)
{
	(void)detach, (void)count, (void)data;
	SET(relay_round, opa_peek(&small));
	return optrace_start_context(*contexts) != OPTRACE_OK;
}

static void detach_relay(void *data)
{
	(void)data;
	__atomic_store_n(&finished_round, GET(relay_round), __ATOMIC_RELEASE);
}

static uint32_t relay_wanted(void *data)
{
	(void)data;
	return opa_round(&small);
}

static void drain(struct opd_agent_ring *ring)
{
	static struct opd_agent_record record;
	enum opd_agent_reading reading;

	nr_dropped += opd_agent_ring_look(ring);
	while ((reading = opd_agent_ring_read(ring, &record)) != OPD_AGENT_NOTHING) {
		CHECK(reading == OPD_AGENT_RECORD);
		for (size_t i = 0; !record.type && i < record.size / 8; i++)
			CHECK(record.body[i] == record.body[0] + i);
		nr_read += !record.type;
	}
	opd_agent_ring_release(ring);
}

/* It reads through the agent's own mapping, or the sanitizer would take the two for strangers. */
static void *collect(void *unused)
{
	struct opd_agent_ring ring = { .control = own.control, .size = small.ring_size };

	for (uint32_t round = 1; !GET(is_over); round++) {
		opd_agent_ring_begin(&ring, round, (uint64_t[OPA_NR_SETTINGS]){ 0 }, round % 2);
		optrace_wanted();
		for (int i = 0; i < 3 || GET(relay_round) != round; i++, usleep(3000))
			drain(&ring);
		opd_agent_ring_end(&ring);
		for (; __atomic_load_n(&finished_round, __ATOMIC_ACQUIRE) != round; usleep(500))
			optrace_wanted();
		drain(&ring);
		CHECK(nr_read == GET(nr_relayed));
		ADD(nr_rounds, 1);
	}
	return unused;
}

static void make_ring(void)
{
	const size_t size = OPA_CONTROL_SIZE + small.ring_size;
	const int fd = memfd_create("stress", 0), both = PROT_READ | PROT_WRITE;

	CHECK(ftruncate(fd, (off_t)size) == 0);
	small.area = mmap(NULL, size + small.ring_size, both, MAP_SHARED, fd, 0);
	CHECK(mmap(small.area + size, small.ring_size, both, MAP_SHARED | MAP_FIXED, fd,
		   OPA_CONTROL_SIZE) != MAP_FAILED);
	small.sent = calloc(OPA_NR_SENT, sizeof(*small.sent));
	small.own = &own;
	own.control = opa_control_of(&small);
}

/* A tool is known by its configure function, so each needs its own. */
#define TOOL(name, ...)                                                                           \
	static const struct optrace_tool *configure_##name(uint32_t version, const char *runtime, \
							   uint32_t priority,                     \
							   struct optrace_client *client)         \
	{                                                                                         \
		static const struct optrace_tool tool = { .size = sizeof(tool) };                 \
                                                                                                  \
		(void)version, (void)runtime, (void)priority;                                     \
		(name) = client->id;                                                              \
		return &tool;                                                                     \
	}

TOOL(steady)
TOOL(fickle)
TOOL(relay)

static const struct optrace_attach_tool *configure_attach(uint32_t version, const char *runtime,
							  uint32_t priority,
							  struct optrace_client *client)
{
	static const struct optrace_attach_tool tools[] = {
		{ sizeof(*tools), attach_fickle, detach_fickle, NULL, NULL },
		{ sizeof(*tools), attach_relay, detach_relay, NULL, relay_wanted },
	};

	(void)version, (void)runtime, (void)priority;
	return &tools[client->id == relay];
}

static void add_tools(void)
{
	const struct optrace_buffer_options lossless = { sizeof(lossless), 4096,     2048, 5,
							 OPTRACE_LOSSLESS, take_all, NULL };
	const struct optrace_buffer_options lossy = { sizeof(lossy),   1024,	  512, 1,
						      OPTRACE_DISCARD, take_some, NULL };
	struct optrace_context *context;

	CHECK(!optrace_add_tool(configure_steady, NULL, NULL) &&
	      !optrace_create_buffer(steady, &lossless, &steady_buffer) &&
	      !optrace_create_context(steady, &context) &&
	      !optrace_configure_buffered(context, MARKER, NULL, 0, steady_buffer) &&
	      !optrace_start_context(context));
	CHECK(!optrace_add_tool(configure_fickle, configure_attach, NULL) &&
	      !optrace_create_buffer(fickle, &lossy, &fickle_buffer) &&
	      !optrace_create_context(fickle, &fickle_context));
	CHECK(!optrace_add_tool(configure_relay, configure_attach, NULL) &&
	      !optrace_create_context(relay, &context) &&
	      !optrace_configure_direct(context, MARKER, NULL, 0, pass_on, NULL));
}

int main(void)
{
	const struct optrace_source source = { sizeof(source), OPTRACE_SOURCE_POLL,
					       on_source_change, on_source_call, on_source_call };
	pthread_t threads[NR_PRODUCERS + 3];
	char line[16];

	make_ring();
	add_tools();
	for (size_t i = 0; i < NR_PRODUCERS; i++)
		CHECK(!pthread_create(&threads[i], NULL, produce, &written[i]));
	CHECK(!pthread_create(&threads[NR_PRODUCERS], NULL, collect, NULL) &&
	      !pthread_create(&threads[NR_PRODUCERS + 1], NULL, meddle, NULL) &&
	      !pthread_create(&threads[NR_PRODUCERS + 2], NULL, meddle, line));
	CHECK(!optrace_add_source(&source));
	CHECK(!optrace_add_tool(optrace_configure, optrace_configure_attach, NULL) ||
	      optrace_kinds());
	while (fgets(line, sizeof(line), stdin)) {
		SET(kernels_left, KERNELS_A_LINE);
		dprintf(STDOUT_FILENO, "going on\n");
	}
	while (GET(nr_attached) < LEAST_CHANGES || GET(nr_rounds) < LEAST_CHANGES)
		usleep(1000);
	SET(is_over, true);
	for (size_t i = 0; i < OP_COUNT_OF(threads); i++)
		pthread_join(threads[i], NULL);
	CHECK(optrace_flush_buffer(steady_buffer) == OPTRACE_OK);
	CHECK(memcmp(written, delivered, sizeof(written)) == 0 && nr_read);
	printf("%lu markers, %lu attachments, %lu rounds, %lu relayed, %lu dropped\n", *written,
	       GET(nr_attached), nr_rounds, nr_read, nr_dropped);
	return 0;
}
