/*
 * A stand-in for ROCprofiler-SDK and the runtimes beneath it, driven by rocm_player.c. It lays its
 * records out by byte offset, and shares no declaration with the tool. What the real SDK refuses it
 * refuses too, and says so on stderr.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define MAX 16
#define KINDS 33
#define HANDLE 4000 /* of the first agent, context and buffer */
#define GPU_ID 51000
#define BIT(kind) (UINT64_C(1) << (kind))

enum {
	OK,
	ERROR,
	NO_CONTEXT,
	NO_BUFFER,
	NO_KIND,
	NO_OPERATION
};
/* These are one less before version 1. */
enum {
	NOT_ZERO = 13,
	ALREADY = 15,
	LOCKED = 16,
	INVALID = 19,
	FINALIZED = 21
};
enum {
	MARKER = 7,
	COPY = 10,
	DISPATCH = 11,
	CODE_CALLBACK = 10
};

struct header {
	uint32_t category, kind;
	void *payload;
};

struct seven_words {
	uint64_t word[7];
};

struct eight_words {
	uint64_t word[8];
};

typedef void deliver_fn(uint64_t, uint64_t, struct header **, size_t, void *, uint64_t);
typedef int request_fn(uint64_t, uint64_t, uint32_t, uint32_t, uint64_t, uint64_t *, void *);

static struct buffer {
	uint64_t context, dropped;
	size_t watermark, bytes, count;
	struct header **headers;
	deliver_fn *deliver;
	void *data;
} buffers[MAX];

static struct context {
	bool active;
	uint64_t requests;
	request_fn *request;
	struct buffer *buffer[KINDS];
	struct {
		void *function, *data;
	} callback[KINDS];
} contexts[MAX];

/* A call or a piece of device work, with the contexts that were active when it began. */
struct work {
	uint32_t kind, operation;
	uint64_t internal, start, external[MAX];
	bool seen[MAX], traced;
};

static struct {
	size_t size;
	int (*initialize)(void *, void *);
	void (*finalize)(void *);
	void *data;
} * tool;

static struct {
	size_t size;
	int (*attach)(void *, uint64_t *, uint64_t, void *);
	void (*detach)(void *);
	void *data;
} * attachable;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t version, nr_contexts, nr_buffers, last_internal, base, refused_kind, cut, pad;
static uint64_t lead = 1000000000000; /* as if the machine had slept for so long */
static uint64_t resident;	      /* what the real buffers would take */
static uint64_t in_flight[12];	      /* the numbers of a kernel that ends during the exit */
static bool v1, late, initializing, finalized, has_exit_handler, has_no_device;
static const char *names[KINDS][1024];
static uint32_t nr_names[KINDS];
static struct work calls[MAX], held;
static size_t depth;
static __thread uint64_t scripted_time;

static int refuse(int status, const char *function)
{
	fprintf(stderr, "the SDK refuses %s: %d\n", function, status);
	return status > NOT_ZERO && !v1 ? status - 1 : status;
}

#define REFUSE_IF(condition, status)                     \
	do {                                             \
		if (condition)                           \
			return refuse(status, __func__); \
	} while (0)

static void finalize(void);
static void complete_kernel(const struct work *work, const uint64_t *n);

static void register_exit_handler(void)
{
	if (!has_exit_handler)
		has_exit_handler = !atexit(finalize);
}

int access(const char *name, int type)
{
	if (strcmp(name, "/dev/kfd") != 0)
		return faccessat(AT_FDCWD, name, type, 0);
	errno = EACCES;
	return has_no_device ? -1 : 0;
}

static struct context *context_of(uint64_t handle)
{
	return handle - HANDLE < nr_contexts ? &contexts[handle - HANDLE] : NULL;
}

int rocprofiler_get_timestamp(uint64_t *now)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	*now = scripted_time ?: (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec + lead;
	return OK;
}

int rocprofiler_create_context(uint64_t *handle)
{
	REFUSE_IF(*handle && v1, NOT_ZERO);
	REFUSE_IF(!initializing, LOCKED);
	REFUSE_IF(nr_contexts == MAX, ERROR);
	*handle = HANDLE + nr_contexts++;
	return OK;
}

int rocprofiler_start_context(uint64_t handle)
{
	REFUSE_IF(!context_of(handle), NO_CONTEXT);
	REFUSE_IF(finalized, LOCKED);
	__atomic_store_n(&context_of(handle)->active, true, __ATOMIC_SEQ_CST);
	return OK;
}

int rocprofiler_stop_context(uint64_t handle)
{
	REFUSE_IF(!context_of(handle) || !context_of(handle)->active, NO_CONTEXT);
	__atomic_store_n(&context_of(handle)->active, false, __ATOMIC_SEQ_CST);
	return OK;
}

int rocprofiler_create_buffer(uint64_t context, size_t size, size_t watermark, uint32_t policy,
			      deliver_fn *deliver, void *data, uint64_t *handle)
{
	REFUSE_IF(!initializing, LOCKED);
	REFUSE_IF(*handle, ALREADY);
	REFUSE_IF(!context_of(context), NO_CONTEXT);
	REFUSE_IF(policy < 1 || policy > 2 || watermark > size || nr_buffers == MAX, INVALID);
	buffers[nr_buffers] = (struct buffer){ .context = context,
					       .watermark = watermark,
					       .headers = calloc(size / 16, sizeof(void *)),
					       .deliver = deliver,
					       .data = data };
	*handle = HANDLE + nr_buffers++;
	resident += policy * size * (1 + sizeof(struct header));
	register_exit_handler();
	return OK;
}

static void *deliver(void *argument)
{
	struct buffer *buffer = argument;

	buffer->deliver(buffer->context, HANDLE + (uint64_t)(buffer - buffers), buffer->headers,
			buffer->count, buffer->data, buffer->dropped);
	while (buffer->count)
		free(buffer->headers[--buffer->count]);
	buffer->bytes = 0;
	return NULL;
}

static void flush(struct buffer *buffer)
{
	pthread_t thread;

	if (buffer->count && pthread_create(&thread, NULL, deliver, buffer) == 0)
		pthread_join(thread, NULL);
}

int rocprofiler_flush_buffer(uint64_t handle)
{
	REFUSE_IF(finalized, FINALIZED);
	REFUSE_IF(handle - HANDLE >= nr_buffers, NO_BUFFER);
	pthread_mutex_lock(&lock);
	flush(&buffers[handle - HANDLE]);
	pthread_mutex_unlock(&lock);
	return OK;
}

int rocprofiler_configure_buffer_tracing_service(uint64_t handle, uint32_t kind,
						 const uint32_t *operations, size_t count,
						 uint64_t buffer)
{
	REFUSE_IF(!initializing, LOCKED);
	REFUSE_IF(!context_of(handle), NO_CONTEXT);
	REFUSE_IF(buffer - HANDLE >= nr_buffers, NO_BUFFER);
	REFUSE_IF(!kind || kind > (v1 ? 32U : 14U), NO_KIND);
	REFUSE_IF(context_of(handle)->buffer[kind], ALREADY);
	REFUSE_IF(count && !operations, INVALID);
	if (has_no_device && (v1 ? kind >= 24 && kind <= 31 : kind == 12))
		abort();
	if (kind == refused_kind)
		return ERROR;
	context_of(handle)->buffer[kind] = &buffers[buffer - HANDLE];
	return OK;
}

int rocprofiler_configure_callback_tracing_service(uint64_t handle, uint32_t kind,
						   const uint32_t *operations, size_t count,
						   void *function, void *data)
{
	REFUSE_IF(!initializing, LOCKED);
	REFUSE_IF(!context_of(handle), NO_CONTEXT);
	REFUSE_IF(!kind || kind > 13, NO_KIND);
	REFUSE_IF(context_of(handle)->callback[kind].function, ALREADY);
	REFUSE_IF(count && !operations, INVALID);
	context_of(handle)->callback[kind].function = function;
	context_of(handle)->callback[kind].data = data;
	return OK;
}

int rocprofiler_configure_external_correlation_id_request_service(uint64_t handle,
								  const uint32_t *kinds,
								  size_t count, request_fn *request,
								  void *data)
{
	struct context *context = context_of(handle);

	REFUSE_IF(!context, NO_CONTEXT);
	REFUSE_IF(context->request, ALREADY);
	REFUSE_IF(!request || !kinds || !count || data, INVALID);
	for (size_t i = 0; i < count; i++) {
		REFUSE_IF(!kinds[i] || kinds[i] > 12, NO_KIND);
		context->requests |= BIT(kinds[i]);
	}
	context->request = request;
	return OK;
}

int rocprofiler_query_buffer_tracing_kind_operation_name(uint32_t kind, uint32_t operation,
							 const char **name, uint64_t *length)
{
	REFUSE_IF(kind >= KINDS, NO_KIND);
	REFUSE_IF(!kind, INVALID);

	const char *text = operation < nr_names[kind] ? names[kind][operation] : NULL;

	if (name)
		*name = text;
	if (length)
		*length = text ? strlen(text) : 0;
	return text ? OK : NO_OPERATION;
}

/* Node 0 is the CPU. */
int rocprofiler_query_available_agents(uint32_t wanted,
				       int (*take)(uint32_t, const void **, size_t, void *),
				       size_t size, void *data)
{
	uint64_t agents[MAX][39] = { 0 };
	const void *list[MAX];

	REFUSE_IF(wanted != 1 || size > (v1 ? 312U : 296U), INVALID);
	for (uint64_t node = 0; node < MAX; node++) {
		agents[node][0] = v1 ? 312 : 296;
		agents[node][1] = HANDLE + node;
		agents[node][16 / 8] = node ? 2 : 1;
		agents[node][192 / 8] = node ? GPU_ID + node : 0;
		agents[node][280 / 8] = node;
		list[node] = agents[node];
	}
	return take(wanted, list, MAX, data);
}

static uint64_t at(uint64_t time)
{
	return base + time;
}

static uint64_t pair(uint64_t low, uint64_t high)
{
	return low | high << 32;
}

static uint64_t gpu_id(uint64_t node)
{
	return node ? GPU_ID + node : 0;
}

static uint64_t tid(void)
{
	return (uint64_t)gettid();
}

static bool is_active(const struct context *context)
{
	return __atomic_load_n(&context->active, __ATOMIC_SEQ_CST);
}

/* @words start at offset 16. */
static void put(struct buffer *buffer, uint32_t kind, uint64_t operation, uint64_t size,
		const uint64_t *words)
{
	const uint64_t whole = size - cut + pad;
	struct header *header = calloc(1, sizeof(*header) + whole);
	uint64_t *record = (uint64_t *)(header + 1);

	*header = (struct header){ 1, kind, record };
	record[0] = whole;
	record[1] = pair(kind, operation);
	memcpy(record + 2, words, size - cut - 16);
	pthread_mutex_lock(&lock);
	buffer->headers[buffer->count++] = header;
	buffer->bytes += whole;
	if (buffer->bytes >= buffer->watermark)
		flush(buffer);
	pthread_mutex_unlock(&lock);
}

#define WORDS(...) ((const uint64_t[24]){ __VA_ARGS__ })

static void put_all(uint32_t kind, uint64_t operation, uint64_t size, const uint64_t *words)
{
	for (size_t i = 0; i < nr_contexts; i++)
		if (is_active(&contexts[i]) && contexts[i].buffer[kind])
			put(contexts[i].buffer[kind], kind, operation, size, words);
}

/* Version 1 begins by pairing the driver's events only in the buffer that takes them singly. */
static void put_pair(uint32_t kind, uint64_t operation, uint64_t size, const uint64_t *words)
{
	const uint32_t single = kind - 5;

	put_all(single, 0, 56, WORDS(words[0]));
	for (size_t i = 0; i < nr_contexts; i++)
		if (is_active(&contexts[i]) && contexts[i].buffer[late ? kind : single])
			put(contexts[i].buffer[late ? kind : single], kind, operation, size, words);
}

static void call_back(const struct work *work, uint64_t phase, const uint64_t *payload)
{
	const uint64_t what = pair(work->kind, work->operation), pointer = (uintptr_t)payload;
	uint64_t slot = 0;

	for (size_t i = 0; i < nr_contexts; i++) {
		void *function = contexts[i].callback[work->kind].function;
		void *data = contexts[i].callback[work->kind].data;
		const struct seven_words old = { { HANDLE + i, tid(), work->internal,
						   work->external[i], what, phase, pointer } };
		const struct eight_words new = { { HANDLE + i, tid(), work->internal,
						   work->external[i], 0, what, phase, pointer } };

		if (function && work->seen[i] && v1)
			((void (*)(struct eight_words, void *, void *))function)(new, &slot, data);
		else if (function && work->seen[i])
			((void (*)(struct seven_words, void *, void *))function)(old, &slot, data);
	}
}

static void announce(uint32_t kind, uint32_t operation, uint64_t phase, const uint64_t *payload)
{
	struct work work = { .kind = kind, .operation = operation };

	for (size_t i = 0; i < nr_contexts; i++)
		work.seen[i] = is_active(&contexts[i]);
	call_back(&work, phase, payload);
}

/* Device work takes the id of the innermost traced call. */
static struct work begin(uint32_t kind, uint32_t operation)
{
	struct work work = { .kind = kind, .operation = operation, .internal = ++last_internal };

	for (size_t i = 0; i < depth && kind >= COPY; i++)
		if (calls[i].traced)
			work.internal = calls[i].internal;
	for (size_t i = 0; i < nr_contexts; i++) {
		const struct context *context = &contexts[i];

		work.seen[i] =
			is_active(context) && (context->buffer[kind] ||
					       (kind < COPY && context->callback[kind].function));
		work.traced |= work.seen[i];
		if (work.seen[i] && (context->requests & BIT(kind)))
			context->request(tid(), HANDLE + i, kind, operation, work.internal,
					 &work.external[i], NULL);
	}
	return work;
}

/* @words follow the correlation id. */
static void end(const struct work *work, uint64_t size, const uint64_t *words)
{
	for (size_t i = 0; i < nr_contexts; i++) {
		uint64_t all[26] = { work->internal, work->external[i] };

		memcpy(all + 2, words, 24 * sizeof(*words));
		if (work->seen[i] && contexts[i].buffer[work->kind])
			put(contexts[i].buffer[work->kind], work->kind, work->operation, size, all);
	}
}

static void stop_contexts(void)
{
	for (size_t i = 0; i < nr_contexts; i++)
		__atomic_store_n(&contexts[i].active, false, __ATOMIC_SEQ_CST);
}

static void finalize(void)
{
	if (finalized)
		return;
	if (in_flight[0])
		complete_kernel(&held, in_flight);
	stop_contexts();
	tool->finalize(tool->data);
	finalized = true;
}

/* Of a list with a colon in it, the SDK takes only the entries that end in one. */
static void *open_tool(const char *variable)
{
	char *list = strdup(getenv(variable) ?: "");
	char *last = strrchr(list, ':');
	void *library = NULL;

	if (last)
		*last = '\0';
	for (char *path = strtok(list, ":"); path; path = strtok(NULL, ":")) {
		library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
		if (!library) {
			fprintf(stderr, "the SDK cannot open %s\n", dlerror());
			abort();
		}
	}
	free(list);
	return library;
}

static void load_tool(const char *variable, bool attaching)
{
	typedef void *configure_fn(uint32_t, const char *, uint32_t, void *);
	void *library = open_tool(variable);
	configure_fn *configure = library ? dlsym(library, "rocprofiler_configure") : NULL;
	const char *client[3] = { NULL };

	tool = configure ? configure((uint32_t)version, "stand-in", 0, client) : NULL;
	if (!tool)
		return;
	if (tool->size != sizeof(*tool) || !client[v1] || client[!v1] || client[2])
		refuse(INVALID, "the tool's registration");
	configure = dlsym(library, "rocprofiler_configure_attach");
	if (attaching)
		attachable = configure((uint32_t)version, "stand-in", 0, client);
	atexit(finalize);
	initializing = true;
	tool->initialize(NULL, tool->data);
	initializing = false;
	register_exit_handler();
}

static void attach(void)
{
	uint64_t handles[MAX];

	if (!tool)
		load_tool("ROCPROF_ATTACH_TOOL_LIBRARY", true);
	for (size_t i = 0; i < nr_contexts; i++)
		handles[i] = HANDLE + i;
	attachable->attach(NULL, handles, nr_contexts, attachable->data);
}

static uint32_t operation_of(uint64_t kind, const char *name)
{
	for (uint32_t i = 0; i < nr_names[kind]; i++)
		if (strcmp(names[kind][i], name) == 0)
			return i;
	names[kind][nr_names[kind]] = strdup(name);
	return nr_names[kind]++;
}

#define IS(word) (strcmp(verb, word) == 0)

static bool control(const char *verb, const uint64_t *n, const char *text)
{
	if (IS("sdk")) { /* version, whether late in that version's life */
		version = n[0];
		v1 = version >= 10000;
		late = n[1];
	} else if (IS("name")) {
		operation_of(n[0], text);
	} else if (IS("refuse")) {
		refused_kind = n[0];
	} else if (IS("nodevice")) {
		has_no_device = true;
	} else if (IS("rival")) { /* another tool has made the first buffer */
		has_exit_handler = true;
	} else if (IS("resident")) {
		printf("resident\t%llu\n", (unsigned long long)resident);
	} else if (IS("start")) {
		load_tool("ROCP_TOOL_LIBRARIES", false);
	} else if (IS("attach")) {
		attach();
	} else if (IS("detach")) {
		stop_contexts();
		attachable->detach(attachable->data);
	} else if (IS("zero")) { /* the script's times count from now */
		rocprofiler_get_timestamp(&base);
		printf("zero\t%llu\n", (unsigned long long)(base - lead));
	} else if (IS("sleep")) {
		__atomic_add_fetch(&lead, n[0], __ATOMIC_SEQ_CST);
	} else if (IS("resize")) {
		cut = n[0];
		pad = n[1];
	} else if (IS("drop")) { /* kind, count */
		for (size_t i = 0; i < nr_contexts; i++)
			if (contexts[i].buffer[n[0]])
				contexts[i].buffer[n[0]]->dropped += n[1];
	} else if (IS("active")) {
		int count = 0;

		for (size_t i = 0; i < nr_contexts; i++)
			count += is_active(&contexts[i]);
		printf("active\t%d\n", count);
	} else {
		return false;
	}
	return true;
}

/* node, queue, kernel, start, end, grid, group */
static void complete_kernel(const struct work *work, const uint64_t *n)
{
	end(work, 184,
	    WORDS(tid(), at(n[3]), at(n[4]), 72, HANDLE + n[0], n[1], n[2], work->internal,
		  pair(16, 512), pair(n[8], n[9]), pair(n[10], n[5]), pair(n[6], n[7])));
}

static bool work(const char *verb, const uint64_t *n, const char *text)
{
	if (IS("enter")) { /* kind, time */
		calls[depth] = begin((uint32_t)n[0], operation_of(n[0], text));
		calls[depth].start = at(n[1]);
		call_back(&calls[depth++], 1, WORDS(64));
	} else if (IS("leave")) {
		const struct work *call = &calls[--depth];

		call_back(call, 2, WORDS(64));
		if (v1)
			end(call, 64, WORDS(0, call->start, at(n[0]), tid()));
		else
			end(call, 56, WORDS(call->start, at(n[0]), tid()));
	} else if (IS("enqueue")) {
		held = begin(DISPATCH, 2);
	} else if (IS("complete")) {
		complete_kernel(&held, n);
	} else if (IS("linger")) {
		held = begin(DISPATCH, 2);
		memcpy(in_flight, n, sizeof(in_flight));
	} else if (IS("dispatch")) {
		const struct work kernel = begin(DISPATCH, 2);

		complete_kernel(&kernel, n);
	} else if (IS("copy")) { /* direction, from, to, bytes, start, end */
		const struct work copy = begin(COPY, (uint32_t)n[0]);

		end(&copy, v1 ? 96 : 80,
		    WORDS(tid(), at(n[4]), at(n[5]), HANDLE + n[2], HANDLE + n[1], n[3]));
	} else {
		return false;
	}
	return true;
}

/* operation, node, queue, bytes, start, end */
static void scratch(const uint64_t *n)
{
	const uint64_t agent = HANDLE + n[1], start = at(n[4]), stop = at(n[5]);

	if (v1)
		put_all(12, n[0], late ? 96 : 88,
			WORDS(9, 0, 0, agent, n[2], tid(), start, stop, 1, n[3]));
	else if (late)
		put_all(13, n[0], 80, WORDS(9, 0, agent, n[2], tid(), start, stop, 1));
	else
		put_all(13, n[0], 80, WORDS(agent, n[2], tid(), start, stop, 9, 0, 1));
}

/* cause, from, to, address, bytes, start, end */
static void migrate(const uint64_t *n)
{
	const uint64_t from = HANDLE + n[1], to = HANDLE + n[2], last = n[3] + n[4] - 1;

	if (v1) {
		put_pair(29, n[0], 96, WORDS(at(n[5]), at(n[6]), 1, n[3], last + 1, from, to));
	} else if (late) {
		put_all(12, 1, 160, WORDS(at(n[5]), 1, n[3], last, from, to, to, to, n[0]));
		put_all(12, 2, 160, WORDS(at(n[6]), 1, n[3], last, from, to, n[0]));
	} else {
		put_all(12, 1, 136,
			WORDS(at(n[5]), at(n[6]), 1, n[3], last, pair(gpu_id(n[1]), gpu_id(n[2])),
			      0, n[0]));
	}
}

/* whether a read, node, address, start, end */
static void fault(const uint64_t *n)
{
	if (v1) {
		put_pair(30, n[0] ? 1 : 2, 56, WORDS(at(n[3]), at(n[4]), 1, HANDLE + n[1], n[2]));
	} else if (late) {
		put_all(12, 3, 160, WORDS(at(n[3]), 1, n[0], HANDLE + n[1], n[2]));
		put_all(12, 4, 160, WORDS(at(n[4]), 1, !n[0], HANDLE + n[1], n[2]));
	} else {
		put_all(12, 2, 136, WORDS(at(n[3]), at(n[4]), 1, pair(0, gpu_id(n[1])), n[2]));
	}
}

/* cause, node, start, end */
static void evict(const uint64_t *n)
{
	if (v1) {
		put_pair(31, n[0], 48, WORDS(at(n[2]), at(n[3]), 1, HANDLE + n[1]));
	} else if (late) {
		put_all(12, 5, 160, WORDS(at(n[2]), 1, HANDLE + n[1], n[0]));
		put_all(12, 6, 160, WORDS(at(n[2] + 1), 1, 1, HANDLE + n[1]));
		put_all(12, 6, 160, WORDS(at(n[3]), 1, 0, HANDLE + n[1]));
	} else {
		put_all(12, 3, 136, WORDS(at(n[2]), at(n[2] + 1), 1, pair(1, gpu_id(n[1])), n[0]));
		put_all(12, 3, 136, WORDS(at(n[2]), at(n[3]), 1, pair(0, gpu_id(n[1])), n[0]));
	}
}

static bool driver(const char *verb, const uint64_t *n)
{
	if (IS("scratch"))
		scratch(n);
	else if (IS("migrate"))
		migrate(n);
	else if (IS("fault"))
		fault(n);
	else if (IS("evict"))
		evict(n);
	else if (IS("restore")) /* of an eviction that was not seen, in the first layout */
		put_all(12, 3, 136, WORDS(0, at(n[0]), 1, pair(0, gpu_id(1))));
	else if (IS("overflow") && v1)
		put_all(28, 0, 32, WORDS(at(0), pair(1, n[0])));
	else if (IS("overflow"))
		put_all(12, 8, 160, WORDS(at(0), 1, n[0]));
	else
		return false;
	return true;
}

/* time, the id of a span */
static bool marker(const char *verb, const uint64_t *n, const char *text)
{
	static const char *const verbs[] = { "mark", "push", "pop", "open", "close" };

	for (uint32_t i = 0; i < 5; i++) {
		if (!IS(verbs[i]))
			continue;
		scripted_time = at(n[0]);
		announce(MARKER, i, 1, WORDS(32, i == 4 ? n[1] : (uintptr_t)text));
		announce(MARKER, i, 2, WORDS(32, i == 4 ? n[1] : (uintptr_t)text, 0, n[1]));
		scripted_time = 0;
		return true;
	}
	return false;
}

static bool code(const char *verb, const uint64_t *n, const char *text)
{
	if (IS("load") || IS("unload")) /* object, node, address, bytes */
		announce(CODE_CALLBACK, 1, IS("load") ? 1 : 2,
			 WORDS(88, n[0], HANDLE + n[1], 0, (uintptr_t)text, n[2], n[3]));
	else if (IS("symbol") || IS("unsymbol")) /* kernel, object, address */
		announce(CODE_CALLBACK, 2, IS("symbol") ? 1 : 2,
			 WORDS(v1 ? 88 : 72, n[0], n[1], (uintptr_t)text, n[2]));
	else
		return false;
	return true;
}

bool fake_rocm(const char *verb, const uint64_t *numbers, const char *text)
{
	return work(verb, numbers, text) || code(verb, numbers, text) || driver(verb, numbers) ||
	       marker(verb, numbers, text) || control(verb, numbers, text);
}
