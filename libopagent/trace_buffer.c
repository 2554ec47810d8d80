/*
 * Buffers. Each has two halves: programs fill one while the deliverer hands the other to the tool.
 * In a half, each record is followed by its name, and both are padded to 8 bytes.
 */
#include "libopagent/trace_private.h"

#define MIN_BYTES ((size_t)1 << 10)
#define MAX_BYTES ((size_t)1 << 30)

struct half {
	char *bytes;
	const struct optrace_record **records;
	size_t used, count;
	uint64_t dropped;
};

struct optrace_buffer {
	struct optrace_buffer_options options;
	uint32_t client;

	pthread_mutex_t lock; /* for the rest */
	pthread_cond_t progress;
	struct half filling, spare;
	uint64_t due;		   /* when to take what is filling; 0 for now */
	uint64_t taken, delivered; /* batches */
} __attribute__((aligned(64)));

static struct optrace_buffer buffers[OPTRACE_MAX_BUFFERS];
static size_t nr_buffers;

static size_t padded(size_t size)
{
	return (size + 7) & ~(size_t)7;
}

static bool is_empty(const struct half *half)
{
	return !half->count && !half->dropped;
}

static void empty(struct half *half)
{
	half->used = half->count = half->dropped = 0;
}

static bool is_buffer(const struct optrace_buffer *buffer)
{
	const uintptr_t offset = (uintptr_t)buffer - (uintptr_t)buffers;

	return offset < LOAD(nr_buffers) * sizeof(*buffer) && offset % sizeof(*buffer) == 0;
}

bool trace_is_buffer_of(const struct optrace_buffer *buffer, uint32_t client)
{
	return is_buffer(buffer) && buffer->client == client;
}

static void start_afresh(struct optrace_buffer *buffer)
{
	pthread_mutex_init(&buffer->lock, NULL);
	pthread_cond_init(&buffer->progress, NULL);
	empty(&buffer->filling);
	empty(&buffer->spare);
	buffer->due = NEVER;
	buffer->taken = buffer->delivered = 0;
}

static enum optrace_status add_buffer(uint32_t client, const struct optrace_buffer_options *options,
				      struct optrace_buffer **buffer)
{
	const size_t most = options->bytes / sizeof(struct optrace_record);
	const size_t half = options->bytes + padded(most * sizeof(void *));
	char *memory = nr_buffers < OPTRACE_MAX_BUFFERS ? malloc(2 * half) : NULL;

	if (!memory)
		return OPTRACE_NO_RESOURCES;
	*buffer = &buffers[nr_buffers];
	**buffer = (struct optrace_buffer){
		.options = *options,
		.client = client,
		.filling = { .bytes = memory, .records = (void *)(memory + options->bytes) },
		.spare = { .bytes = memory + half,
			   .records = (void *)(memory + half + options->bytes) },
	};
	start_afresh(*buffer);
	STORE(nr_buffers, nr_buffers + 1);
	return OPTRACE_OK;
}

enum optrace_status optrace_create_buffer(uint32_t client,
					  const struct optrace_buffer_options *options,
					  struct optrace_buffer **buffer)
{
	struct optrace_buffer_options ours;
	enum optrace_status status =
		trace_check_client(client)
			?: trace_adopt(&ours, sizeof(ours), options, sizeof(ours));

	if (status)
		return status;
	if (!buffer || !ours.deliver || ours.bytes < MIN_BYTES || ours.bytes > MAX_BYTES ||
	    ours.policy > OPTRACE_LOSSLESS)
		return OPTRACE_INVALID_ARGUMENT;
	ours.bytes &= ~(size_t)7;
	pthread_mutex_lock(&trace_tables);
	status = add_buffer(client, &ours, buffer);
	pthread_mutex_unlock(&trace_tables);
	return status;
}

static void deliver_by(struct optrace_buffer *buffer, uint64_t time)
{
	if (time < buffer->due && trace_wake(&trace_deliverer))
		buffer->due = time;
}

static void start_timer(struct optrace_buffer *buffer)
{
	if (buffer->due == NEVER && buffer->options.flush_ms)
		deliver_by(buffer, optrace_now() + buffer->options.flush_ms * OP_MSEC);
}

/* Waits for the deliverer to get further. False if it never would. */
static bool await_progress(struct optrace_buffer *buffer)
{
	int cancel;

	if (trace_self.is_deliverer || !LOAD(trace_deliverer.is_running))
		return false;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	pthread_cond_wait(&buffer->progress, &buffer->lock);
	pthread_setcancelstate(cancel, NULL);
	return true;
}

static bool make_room(struct optrace_buffer *buffer, size_t size)
{
	while (buffer->filling.used + size > buffer->options.bytes) {
		deliver_by(buffer, 0);
		if (buffer->options.policy != OPTRACE_LOSSLESS || !await_progress(buffer))
			return false;
	}
	return true;
}

static void append(struct half *half, const struct optrace_record *record, size_t length)
{
	struct optrace_record *copy = (void *)(half->bytes + half->used);
	char *name = (char *)copy + padded(record->size);

	memcpy(copy, record, record->size);
	memcpy(name, record->name, length);
	name[length] = '\0';
	copy->name = name;
	half->records[half->count++] = copy;
}

void trace_buffer_put(const struct optrace_record *record, void *data)
{
	struct optrace_buffer *buffer = data;
	const size_t longest = buffer->options.bytes - padded(record->size) - 1;
	const size_t length = strnlen(record->name, OP_MIN(longest, (size_t)OPTRACE_MAX_NAME));
	const size_t size = padded(record->size) + padded(length + 1);

	pthread_mutex_lock(&buffer->lock);
	if (make_room(buffer, size)) {
		append(&buffer->filling, record, length);
		buffer->filling.used += size;
	} else {
		buffer->filling.dropped++;
	}
	if (buffer->filling.used >= buffer->options.watermark)
		deliver_by(buffer, 0);
	start_timer(buffer);
	pthread_mutex_unlock(&buffer->lock);
}

void trace_buffer_lose(struct optrace_buffer *buffer, uint64_t records)
{
	pthread_mutex_lock(&buffer->lock);
	buffer->filling.dropped += records;
	start_timer(buffer);
	pthread_mutex_unlock(&buffer->lock);
}

enum optrace_status optrace_flush_buffer(struct optrace_buffer *buffer)
{
	if (!is_buffer(buffer))
		return OPTRACE_BUFFER_NOT_FOUND;
	if (trace_self.is_deliverer)
		return OPTRACE_BUSY;
	pthread_mutex_lock(&buffer->lock);

	const uint64_t last = buffer->taken + !is_empty(&buffer->filling);

	if (last > buffer->taken)
		deliver_by(buffer, 0);
	while (buffer->delivered < last && await_progress(buffer))
		continue;

	const bool is_done = buffer->delivered >= last;

	pthread_mutex_unlock(&buffer->lock);
	return is_done ? OPTRACE_OK : OPTRACE_NO_RESOURCES;
}

void trace_flush_buffers(uint32_t client)
{
	for (size_t i = 0; i < LOAD(nr_buffers); i++)
		if (buffers[i].client == client)
			optrace_flush_buffer(&buffers[i]);
}

/* Drops the lock meanwhile. */
static void deliver(struct optrace_buffer *buffer)
{
	const struct half full = buffer->filling;
	const struct optrace_batch batch = { sizeof(batch), buffer, full.records, full.count,
					     full.dropped };

	buffer->filling = buffer->spare;
	buffer->spare = full;
	empty(&buffer->spare);
	buffer->due = NEVER;
	buffer->taken++;
	pthread_cond_broadcast(&buffer->progress);
	pthread_mutex_unlock(&buffer->lock);

	trace_self.callbacks++;
	buffer->options.deliver(&batch, buffer->options.data);
	trace_self.callbacks--;

	pthread_mutex_lock(&buffer->lock);
	buffer->delivered++;
	pthread_cond_broadcast(&buffer->progress);
}

uint64_t trace_deliver_buffers(void)
{
	uint64_t next = NEVER;

	for (struct optrace_buffer *buffer = buffers; buffer < buffers + LOAD(nr_buffers);
	     buffer++) {
		pthread_mutex_lock(&buffer->lock);
		if (buffer->due <= optrace_now())
			deliver(buffer);
		next = OP_MIN(next, buffer->due);
		pthread_mutex_unlock(&buffer->lock);
	}
	return next;
}

/* The parent delivers what they hold. */
void trace_buffers_forked(void)
{
	for (size_t i = 0; i < nr_buffers; i++)
		start_afresh(&buffers[i]);
}
