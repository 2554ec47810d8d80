/*
 * Depths, ids and handles are kept up while dormant, since the program sees them and may use them
 * after an attach. Texts and times are kept only while markers are wanted, and a range is written
 * only if it ends in the epoch that it began in.
 */
#include "nvtx_ranges.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include <opscope/base.h>
#include <opscope/trace_source.h>

#define MAX_NAME 4096
/* These bound what a program costs that never ends its ranges. */
#define MAX_NESTED 4096
#define MAX_SPANS 65536

#define MARKERS OPTRACE_BIT(OPTRACE_KIND_MARKER)

struct name {
	size_t size;
	char text[MAX_NAME + 1];
};

struct range {
	struct optrace_marker marker;
	struct range *outer;
	uint32_t epoch;
	char name[];
};

/* One thread's pushed ranges in one domain. */
struct lane {
	struct lane *next;
	const char *domain;
	int depth;
	uint32_t held;
	struct range *innermost; /* of those that began while markers were wanted */
};

static OPTRACE_THREAD_LOCAL struct lane *lanes;
static pthread_key_t lanes_key;

/* Changes when markers turn on or off, and in a forked child. */
static uint32_t epoch;

/* The service is never called with this held, and its callback never takes it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *kept_texts, *spans; /* search trees */
static uint32_t span_count, span_epoch;

static uint32_t current_epoch(void)
{
	return __atomic_load_n(&epoch, __ATOMIC_RELAXED);
}

static void add_narrow(struct name *name, const char *text)
{
	const size_t whole = strnlen(text, MAX_NAME - name->size);
	size_t size = whole;

	/* Cut between characters. */
	while (size && whole - size < 3 && (text[size] & 0xc0) == 0x80)
		size--;
	memcpy(name->text + name->size, text, size);
	name->size += size;
}

/* wcstombs() would depend on the program's locale. */
static void add_wide(struct name *name, const wchar_t *text)
{
	static const uint8_t lead[] = { 0, 0xc0, 0xe0, 0xf0 };

	for (; *text; text++) {
		uint32_t code = (uint32_t)*text;

		if (code > 0x10ffff || (code >= 0xd800 && code < 0xe000))
			code = 0xfffd;
		unsigned int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;

		if (name->size + more >= MAX_NAME)
			return;
		name->text[name->size++] = (char)(lead[more] | code >> 6 * more);
		while (more--)
			name->text[name->size++] = (char)(0x80 | (code >> 6 * more & 0x3f));
	}
}

static void spell(struct name *name, const struct nvtx_label *label)
{
	name->size = 0;
	if (label->domain && *label->domain) {
		add_narrow(name, label->domain);
		add_narrow(name, ":");
	}
	switch (label->text ? label->text_type : NVTX_TEXT_NONE) {
	case NVTX_TEXT_NARROW:
	case NVTX_TEXT_REGISTERED:
		add_narrow(name, label->text);
		break;
	case NVTX_TEXT_WIDE:
		add_wide(name, label->text);
		break;
	default:
		break;
	}
	name->text[name->size] = '\0';
}

static int compare_texts(const void *a, const void *b)
{
	return strcmp(a, b);
}

const char *nvtx_keep(const void *text, enum nvtx_text_type type)
{
	const int saved = errno;
	struct name name;

	spell(&name, &(struct nvtx_label){ .text = text, .text_type = (int32_t)type });
	char *copy = strdup(name.text);

	pthread_mutex_lock(&lock);
	char **node = copy ? tsearch(copy, &kept_texts, compare_texts) : NULL;
	const char *kept = node ? *node : NULL;

	pthread_mutex_unlock(&lock);
	if (kept != copy)
		free(copy);
	errno = saved;
	return kept;
}

static struct optrace_marker marker_now(uint32_t operation, const struct nvtx_label *label,
					const char *name)
{
	const uint64_t now = optrace_now();

	return (struct optrace_marker){
		OPTRACE_RECORD(struct optrace_marker, OPTRACE_KIND_MARKER),
		.record.domain = OPTRACE_DOMAIN_NVTX,
		.record.operation = operation,
		.record.thread = optrace_thread(),
		.record.start = now,
		.record.end = now,
		.record.name = name,
		.category = label->category,
	};
}

/* This and open_range() stay out of line, to keep their buffers off the dormant path. */
static __attribute__((noinline)) void write_mark(const struct nvtx_label *label)
{
	struct name name;

	spell(&name, label);
	const struct optrace_marker marker = marker_now(OPTRACE_MARKER_INSTANT, label, name.text);

	optrace_write(&marker.record);
}

void nvtx_mark(const struct nvtx_label *label)
{
	if (optrace_wanted() & MARKERS)
		write_mark(label);
}

static __attribute__((noinline)) struct range *open_range(uint32_t operation,
							  const struct nvtx_label *label)
{
	const int saved = errno;
	struct name name;

	spell(&name, label);
	struct range *range = malloc(sizeof(*range) + name.size + 1);

	errno = saved;
	if (!range)
		return NULL;
	memcpy(range->name, name.text, name.size + 1);
	range->epoch = current_epoch();
	range->marker = marker_now(operation, label, range->name);
	return range;
}

static void finish_range(struct range *range)
{
	const int saved = errno;

	if (range->epoch == current_epoch()) {
		range->marker.record.end = optrace_now();
		optrace_write(&range->marker.record);
	}
	free(range);
	errno = saved;
}

static struct lane *find_lane(const char *domain)
{
	struct lane *lane = lanes;

	while (lane && lane->domain != domain)
		lane = lane->next;
	return lane;
}

static struct lane *add_lane(const char *domain)
{
	const int saved = errno;
	struct lane *lane = lanes;

	while (lane && lane->depth)
		lane = lane->next;
	if (!lane && (lane = calloc(1, sizeof(*lane)))) {
		lane->next = lanes;
		lanes = lane;
		pthread_setspecific(lanes_key, lane);
	}
	if (lane)
		lane->domain = domain;
	errno = saved;
	return lane;
}

static void free_lanes(void *unused)
{
	(void)unused;
	for (struct lane *lane; (lane = lanes); free(lane)) {
		lanes = lane->next;
		for (struct range *range; (range = lane->innermost); free(range))
			lane->innermost = range->outer;
	}
}

static void hold_range(struct lane *lane, const struct nvtx_label *label)
{
	struct range *range =
		lane->held < MAX_NESTED ? open_range(OPTRACE_MARKER_RANGE, label) : NULL;

	if (!range) {
		optrace_lose(1);
		return;
	}
	range->marker.depth = (uint32_t)lane->depth;
	range->outer = lane->innermost;
	lane->innermost = range;
	lane->held++;
}

int nvtx_push(const struct nvtx_label *label)
{
	const bool wanted = optrace_wanted() & MARKERS;
	struct lane *lane = find_lane(label->domain);

	if (!lane)
		lane = add_lane(label->domain);
	if (!lane || lane->depth == INT_MAX)
		return NVTX_ABI_UNTRACKED;
	if (wanted)
		hold_range(lane, label);
	return lane->depth++;
}

int nvtx_pop(const char *domain)
{
	struct lane *lane = find_lane(domain);

	if (!lane || !lane->depth)
		return -1;
	const int depth = --lane->depth;
	struct range *range = lane->innermost;

	if (range && range->marker.depth == (uint32_t)depth) {
		lane->innermost = range->outer;
		lane->held--;
		optrace_wanted(); /* brings the epoch up to date */
		finish_range(range);
	}
	return depth;
}

static int compare_spans(const void *a, const void *b)
{
	const struct optrace_marker *first = a, *second = b;

	return OP_COMPARE(first->id, second->id);
}

static bool hold_span(struct range *span)
{
	const int saved = errno;

	pthread_mutex_lock(&lock);
	if (span_epoch != current_epoch()) {
		tdestroy(spans, free);
		spans = NULL;
		span_count = 0;
		span_epoch = current_epoch();
	}
	const bool held = span_count < MAX_SPANS && tsearch(span, &spans, compare_spans);

	span_count += held;
	pthread_mutex_unlock(&lock);
	errno = saved;
	return held;
}

uint64_t nvtx_start(const struct nvtx_label *label)
{
	const uint64_t id = optrace_new_id();

	if (!(optrace_wanted() & MARKERS))
		return id;
	struct range *span = open_range(OPTRACE_MARKER_SPAN, label);

	if (span)
		span->marker.id = id;
	if (!span || !hold_span(span)) {
		free(span);
		optrace_lose(1);
	}
	return id;
}

void nvtx_end(uint64_t id)
{
	/* No span outlasts a detach, so there is no need to ask the tools while dormant. */
	if (!(optrace_kinds() & MARKERS) || !(optrace_wanted() & MARKERS))
		return;
	const struct optrace_marker key = { .id = id };

	pthread_mutex_lock(&lock);
	struct range **node = tfind(&key, &spans, compare_spans);
	struct range *span = node ? *node : NULL;

	if (span) {
		tdelete(&key, &spans, compare_spans);
		span_count--;
	}
	pthread_mutex_unlock(&lock);
	if (span)
		finish_range(span);
}

static void kinds_changed(uint32_t kinds, void *data)
{
	static uint32_t before;

	(void)data;
	if ((kinds ^ before) & MARKERS)
		__atomic_add_fetch(&epoch, 1, __ATOMIC_RELAXED);
	before = kinds;
}

static void before_fork(void)
{
	pthread_mutex_lock(&lock);
}

static void after_fork(void)
{
	pthread_mutex_unlock(&lock);
}

/* What is open is the parent's to report. */
static void after_fork_in_child(void)
{
	epoch++;
	after_fork();
}

bool nvtx_begin(void)
{
	static const struct optrace_source source = {
		.size = sizeof(source),
		.flags = OPTRACE_SOURCE_FORKS,
		.changed = kinds_changed,
	};

	return !pthread_key_create(&lanes_key, free_lanes) &&
	       !pthread_atfork(before_fork, after_fork, after_fork_in_child) &&
	       optrace_add_source(&source) == OPTRACE_OK;
}
