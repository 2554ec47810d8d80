#include "export.h"

#include <opscope/text.h>

#include "spproto.h"

#define WIDTH_KEY "width="

static void drop_writer(struct sp_writer *writer)
{
	op_buf_free(&writer->record);
	op_buf_free(&writer->chunk);
}

static void notify(struct sp_writer *writer, uint32_t type)
{
	const uint32_t header[] = { htole32(type), htole32(writer->cpu),
				    htole32((uint32_t)writer->chunk.size) };

	fwrite(header, sizeof(header), 1, writer->out);
	if (writer->chunk.size)
		fwrite(writer->chunk.bytes, writer->chunk.size, 1, writer->out);
	writer->failed |= writer->chunk.failed;
	op_buf_clear(&writer->chunk);
}

void sp_end_round(struct sp_writer *writer)
{
	if (writer->chunk.size)
		notify(writer, writer->type);
	if (writer->round_size)
		notify(writer, SP_END_OF_ROUND);
	writer->round_size = 0;
}

/* A round has one type of record, and ends between two. */
static void send_one(struct sp_writer *writer, enum sp_type type, uint32_t cpu)
{
	struct op_cursor rest = op_cursor_over(writer->record.bytes, writer->record.size);

	if (type != writer->type || cpu != writer->cpu ||
	    (type != SP_MEMORY && writer->round_size + rest.left > SP_RING_SIZE))
		sp_end_round(writer);
	writer->type = type;
	writer->cpu = cpu;
	writer->round_size += rest.left;
	writer->nr_records++;
	if (type == SP_STACKS && writer->chunk.size + rest.left > SP_MAX_DATA)
		notify(writer, type);
	while (rest.left) {
		const size_t size = OP_MIN(rest.left, SP_MAX_DATA - writer->chunk.size);

		op_put_bytes(&writer->chunk, op_get_bytes(&rest, size), size);
		if (writer->chunk.size == SP_MAX_DATA)
			notify(writer, type);
	}
}

void sp_send(struct sp_writer *writer, enum sp_type type, uint32_t cpu, uint64_t copies)
{
	writer->failed |= writer->record.failed;
	while (copies-- && !writer->failed && !ferror(writer->out))
		send_one(writer, type, cpu);
	op_buf_clear(&writer->record);
}

int sp_export(struct opd_report *report, FILE *out, struct op_error *err)
{
	OP_AUTO(drop_writer)
	struct sp_writer writer = { .report = report, .err = err, .out = out, .width = 8 };

	if (*report->args && !op_starts_with(report->args, WIDTH_KEY))
		return op_fail(err, EINVAL, "it takes only width=4 or width=8, not '%s'",
			       report->args);
	if (*report->args &&
	    sp_parse_width(report->args + strlen(WIDTH_KEY), &writer.width, err) < 0)
		return op_failure(err->code);
	if (sp_export_stacks(&writer) < 0 || sp_export_memory(&writer) < 0 ||
	    sp_export_threads(&writer) < 0)
		return op_failure(err->code);
	sp_end_round(&writer);
	if (writer.failed)
		return op_nomem(err);
	if (!writer.nr_records)
		return op_fail(err, ENODATA,
			       "the session and profile spec give no samples, threads or memory");
	return 0;
}
