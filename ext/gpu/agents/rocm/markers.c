/* ROCTx markers. Only callbacks see their text, so ranges are timed and paired here. */
#include <pthread.h>

#include <opscope/table.h>

#include "rocm.h"

#define MAX_OPEN 65536 /* ranges in one thread, and spans in all */

struct range {
	struct range *outer;
	uint64_t start;
	uint32_t depth;
	char text[];
};

struct span {
	uint64_t id;
	struct range *range;
};

/* What was open when tracing stopped may have ended unseen. Such ranges are of an older era. */
static uint32_t era;
static OPTRACE_THREAD_LOCAL uint32_t thread_era;
static OPTRACE_THREAD_LOCAL uint32_t unkept; /* innermost ranges that there was no room for */

static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_key_t innermost;
static bool have_key;

static pthread_mutex_t spans_lock = PTHREAD_MUTEX_INITIALIZER;
static struct op_table spans = { .key_size = sizeof(uint64_t), .entry_size = sizeof(struct span) };

static void write_marker(uint32_t operation, const char *text, uint64_t start, uint64_t end,
			 uint64_t id, uint32_t depth)
{
	const struct optrace_marker marker = {
		OPTRACE_RECORD(struct optrace_marker, OPTRACE_KIND_MARKER),
		.record.domain = OPTRACE_DOMAIN_ROCTX,
		.record.operation = operation,
		.record.thread = optrace_thread(),
		.record.start = start,
		.record.end = end,
		.record.name = text,
		.id = id,
		.depth = depth,
	};

	optrace_write(&marker.record);
}

static struct range *open_range(const char *text, struct range *outer)
{
	const size_t length = strnlen(text, OPTRACE_MAX_NAME);
	struct range *range = malloc(sizeof(*range) + length + 1);

	if (!range)
		return NULL;
	*range = (struct range){ outer, rocm_now(), outer ? outer->depth + 1 : 0 };
	memcpy(range->text, text, length);
	range->text[length] = '\0';
	return range;
}

static void free_ranges(void *first)
{
	for (struct range *range = first, *outer; range; range = outer) {
		outer = range->outer;
		free(range);
	}
}

static void make_key(void)
{
	have_key = pthread_key_create(&innermost, free_ranges) == 0;
}

static struct range *top_range(void)
{
	const uint32_t now = __atomic_load_n(&era, __ATOMIC_RELAXED);

	pthread_once(&once, make_key);
	if (!have_key)
		return NULL;
	if (thread_era != now) {
		free_ranges(pthread_getspecific(innermost));
		pthread_setspecific(innermost, NULL);
		thread_era = now;
		unkept = 0;
	}
	return pthread_getspecific(innermost);
}

static void push(const char *text)
{
	struct range *outer = top_range();
	const bool room = have_key && !unkept && (!outer || outer->depth + 1 < MAX_OPEN);
	struct range *range = room ? open_range(text, outer) : NULL;

	if (range && pthread_setspecific(innermost, range) == 0)
		return;
	free(range);
	unkept++;
	optrace_lose(1);
}

static void pop(void)
{
	struct range *range = top_range();

	if (unkept) {
		unkept--;
	} else if (range) {
		pthread_setspecific(innermost, range->outer);
		write_marker(OPTRACE_MARKER_RANGE, range->text, range->start, rocm_now(), 0,
			     range->depth);
		free(range);
	}
}

static void start_span(uint64_t id, const char *text)
{
	pthread_mutex_lock(&spans_lock);

	struct span *span = spans.count < MAX_OPEN ? op_table_get(&spans, &id) : NULL;

	if (span) {
		free(span->range);
		span->range = open_range(text, NULL);
	}

	const bool kept = span && span->range;

	pthread_mutex_unlock(&spans_lock);
	if (!kept)
		optrace_lose(1);
}

static void stop_span(uint64_t id)
{
	pthread_mutex_lock(&spans_lock);

	struct span *span = op_table_find(&spans, &id);
	struct range *range = span ? span->range : NULL;

	if (span)
		op_table_remove(&spans, span);
	pthread_mutex_unlock(&spans_lock);
	if (range)
		write_marker(OPTRACE_MARKER_SPAN, range->text, range->start, rocm_now(), id, 0);
	free(range);
}

void rocm_forget_markers(void)
{
	__atomic_add_fetch(&era, 1, __ATOMIC_RELAXED);
	pthread_mutex_lock(&spans_lock);
	op_table_each(struct span, span, &spans)
		free(span->range);
	op_table_clear(&spans);
	pthread_mutex_unlock(&spans_lock);
}

static void mark(const char *text)
{
	const uint64_t now = rocm_now();

	write_marker(OPTRACE_MARKER_INSTANT, text, now, now, 0, 0);
}

/* At the exit of the call, when a span's id is known. */
void rocm_hear_marker(const struct sdk_callback *call)
{
	const struct sdk_marker *marker = call->payload;

	if (call->phase != SDK_PHASE_EXIT || !rocm_fits(marker->size, sizeof(*marker)))
		return;
	if (call->operation == SDK_MARK)
		mark(marker->text);
	else if (call->operation == SDK_RANGE_PUSH)
		push(marker->text ? marker->text : "");
	else if (call->operation == SDK_RANGE_POP)
		pop();
	else if (call->operation == SDK_RANGE_START)
		start_span(marker->result, marker->text ? marker->text : "");
	else if (call->operation == SDK_RANGE_STOP)
		stop_span(marker->id);
}
