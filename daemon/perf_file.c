#include "daemon/perf_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <opscope/file.h>

#define MAX_WAITING_BYTES ((size_t)40 << 20)
#define MAX_WAITING_RECORDS ((size_t)384 << 10)
#define MAX_SOURCES 4096
#define PAUSE_EVERY 64 /* records */
#define LAST_KNOWN_KERNEL_TYPE 22

static void deliver(struct opd_order *order, const struct opd_ordered *item)
{
	struct opd_perf_file *file = op_container_of(order, struct opd_perf_file, order);

	file->record(file, item->event, item->record.header, item->time);
}

static uint64_t size_of(int fd)
{
	struct stat st;

	return fstat(fd, &st) == 0 && S_ISREG(st.st_mode) ? (uint64_t)st.st_size : 0;
}

static void add_source(struct opd_perf_file *file, int fd, uint64_t offset, uint64_t size)
{
	struct opd_perf_input *input = &file->sources[file->nr_sources++].input;
	const uint64_t end = size_of(fd);

	*input = (struct opd_perf_input){
		.fd = fd, .left = size, .offset = offset, .is_swapped = file->header.is_swapped
	};
	opd_perf_input_open(input, &file->chunks);
	file->size += OP_MIN(size, end - OP_MIN(end, offset));
	posix_fadvise(fd, 0, 0, POSIX_FADV_SEQUENTIAL);
}

static int add_directory(struct opd_perf_file *file, int dir, struct op_error *err)
{
	for (unsigned int i = 0;; i++) {
		char name[32];

		snprintf(name, sizeof(name), "data.%u", i);

		int fd = op_open_regular(dir, name, 0);

		if (fd == -ENOENT)
			return 0;
		if (i + 1 == MAX_SOURCES) {
			op_close(&fd);
			return op_fail(err, E2BIG, "it has more than %d files", MAX_SOURCES);
		}
		if (fd < 0)
			return op_fail(err, -fd, "cannot read its file %s: %s", name,
				       strerror(-fd));
		add_source(file, fd, 0, UINT64_MAX);
	}
}

int opd_perf_file_open(struct opd_perf_file *file, int fd, int dir, const void *head,
		       struct op_error *err)
{
	struct opd_perf_header *header = &file->header;

	opd_perf_header_init(header, head);
	file->order.deliver = deliver;
	file->sources = calloc(dir < 0 ? 1 : MAX_SOURCES, sizeof(*file->sources));
	if (!file->sources)
		return op_nomem(err);
	if (opd_perf_is_pipe(head)) {
		add_source(file, fd, OPD_PERF_PIPE_HEADER, UINT64_MAX);
		return 0;
	}
	if (opd_perf_header_read(header, fd, err) < 0)
		return op_failure(err->code);
	if (header->is_directory && dir < 0)
		return op_fail(err, EISDIR,
			       "it is one file of a recording; name the folder that it is in");
	if (lseek(fd, (off_t)header->data_offset, SEEK_SET) < 0)
		return op_fail_errno(err, "cannot find its records");
	add_source(file, fd, header->data_offset, header->data_size ?: UINT64_MAX);
	if (!header->data_size)
		file->flaw = "was never finished";
	return dir < 0 ? 0 : add_directory(file, dir, err);
}

void opd_perf_file_close(struct opd_perf_file *file)
{
	opd_order_free(&file->order);
	for (size_t i = 0; i < file->nr_sources; i++) {
		opd_perf_input_close(&file->sources[i].input);
		if (i)
			op_close(&file->sources[i].input.fd);
	}
	free(file->sources);
	opd_chunks_free(&file->chunks);
	opd_perf_header_free(&file->header);
}

/* All events put the id in the same place, or perf would not have recorded them together. */
static struct opd_perf_event *event_of(const struct opd_perf_header *header,
				       const struct perf_event_header *record)
{
	struct opd_perf_event *first = header->events.at[0];

	if (header->events.count == 1 ||
	    (record->type != PERF_RECORD_SAMPLE && !first->stream.attr.sample_id_all))
		return first;

	const uint64_t id = opd_record_id(&first->stream.attr, record);

	if (!(first->stream.attr.sample_type & (PERF_SAMPLE_ID | PERF_SAMPLE_IDENTIFIER)) ||
	    (!id && record->type == PERF_RECORD_SAMPLE))
		return first;
	return opd_perf_event_by_id(header, header->is_swapped ? __builtin_bswap64(id) : id);
}

/* perf ends a recording with each event's losses, which repeat what the kernel's records said. */
static void count_loss_once(struct opd_perf_file *file, struct perf_event_header *record,
			    uint64_t time)
{
	uint64_t *words = (uint64_t *)(void *)record;

	if (record->type == PERF_RECORD_LOST && record->size >= sizeof(struct opd_lost_record)) {
		file->lost_told += words[2];
	} else if (record->type == PERF_RECORD_LOST_SAMPLES && record->size >= 2 * sizeof(*words) &&
		   !time && !(record->misc & OPD_MISC_FILTERED)) {
		const uint64_t repeated = OP_MIN(words[1], file->lost_told);

		words[1] -= repeated;
		file->lost_told -= repeated;
	}
}

static int take_kernel_record(struct opd_perf_file *file, struct opd_perf_source *source,
			      struct opd_perf_record record)
{
	static const struct perf_event_attr bare;
	const struct opd_perf_header *header = &file->header;
	struct opd_perf_event *event =
		header->events.count ? event_of(header, record.header) : NULL;
	const struct perf_event_attr *attr = event ? &event->stream.attr : &bare;

	if (header->is_swapped)
		opd_record_swap(attr, record.header);

	const uint64_t time = opd_record_time(attr, record.header);

	count_loss_once(file, record.header, time);
	if (time && time != UINT64_MAX) {
		source->newest = time;
		return opd_order_add(&file->order, (struct opd_ordered){ time, record, event });
	}
	if (event || record.header->type != PERF_RECORD_SAMPLE)
		file->record(file, event, record.header, 0);
	else
		file->nr_malformed++;
	opd_chunk_release(record.chunk);
	return 0;
}

static int take_tracing_data(struct opd_perf_file *file, struct opd_perf_source *source)
{
	OP_AUTO(op_buf_free) struct op_buf data = { 0 };

	opd_perf_input_payload(&source->input, &data, OPD_PERF_MAX_SECTION);
	if (data.failed)
		return -ENOMEM;
	return opd_perf_read_tracing(&file->header, op_cursor_over(data.bytes, data.size));
}

static int take_record(struct opd_perf_file *file, struct opd_perf_source *source,
		       struct opd_perf_record record)
{
	const uint32_t type = record.header->type;
	int rc = 0;

	if (type <= LAST_KNOWN_KERNEL_TYPE)
		return take_kernel_record(file, source, record);
	if (type < OPD_PERF_ATTR || type > OPD_PERF_LAST_KNOWN)
		file->nr_unknown++;
	else if (type == OPD_PERF_TRACING_DATA)
		rc = take_tracing_data(file, source);
	else if (type != OPD_PERF_FINISHED_ROUND)
		rc = opd_perf_header_update(&file->header, record.header);
	else if (file->nr_sources == 1)
		opd_order_end_round(&file->order);
	opd_chunk_release(record.chunk);
	return rc;
}

/* Reading whichever is furthest behind keeps the files of a directory abreast. */
static struct opd_perf_source *next_source(const struct opd_perf_file *file)
{
	struct opd_perf_source *behind = NULL;

	for (struct opd_perf_source *source = file->sources;
	     source < file->sources + file->nr_sources; source++)
		if (!source->has_ended && (!behind || source->newest < behind->newest))
			behind = source;
	return behind;
}

static int read_some(struct opd_perf_file *file, struct opd_perf_source *source,
		     struct op_error *err)
{
	const uint64_t before = source->input.offset;
	struct opd_perf_record record;
	int rc = 1;

	for (int i = 0; rc > 0 && i < PAUSE_EVERY; i++)
		if ((rc = opd_perf_input_next(&source->input, &record)) > 0 &&
		    take_record(file, source, record) < 0)
			rc = -ENOMEM;
	file->size_read += source->input.offset - before;
	source->has_ended = rc <= 0;
	if (rc == -ENODATA || rc == -EBADMSG) {
		file->flaw = rc == -ENODATA ? "is cut off" : "is damaged";
		file->flaw_offset = opd_perf_input_tell(&source->input);
	} else if (rc < 0) {
		return op_fail(err, -rc, "%s", strerror(-rc));
	}
	if (source->has_ended)
		opd_perf_input_close(&source->input);
	return 0;
}

int opd_perf_file_read(struct opd_perf_file *file, struct op_error *err)
{
	/* Each source always has a chunk or two in hand. */
	const size_t limit = MAX_WAITING_BYTES + file->nr_sources * ((size_t)512 << 10);

	for (struct opd_perf_source *source; (source = next_source(file));) {
		if (read_some(file, source, err) < 0)
			return op_failure(err->code);
		while (file->order.queue.count > MAX_WAITING_RECORDS ||
		       (file->order.queue.count && file->chunks.bytes > limit))
			opd_order_relieve(&file->order);
		if (file->pause(file, err) < 0)
			return op_failure(err->code);
	}
	opd_order_flush(&file->order);
	return 0;
}
