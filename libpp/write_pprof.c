/*
 * pprof's profile.proto, gzipped. Its fields may come in any order, so each message is compressed
 * as it is made, and the strings come last.
 *
 * Ids count up from 1 in the order of writing, as Parca demands. Addresses are as linked: a session
 * adds up processes, which load an image at different places.
 */
#include <inttypes.h>
#include <zlib.h>

#include <opscope/text.h>

#include "libop/cgroup_path.h"
#include "libpp/export.h"
#include "libpp/groups.h"
#include "libpp/writers.h"

#define CHUNK 16384
#define GZIP_WINDOW (MAX_WBITS + 16)
#define GZIP_MEMORY 8
#define WIRE_BYTES 2

enum field {
	PROFILE_SAMPLE_TYPE = 1,
	PROFILE_SAMPLE = 2,
	PROFILE_MAPPING = 3,
	PROFILE_LOCATION = 4,
	PROFILE_FUNCTION = 5,
	PROFILE_STRING = 6,
	PROFILE_TIME = 9,
	PROFILE_DURATION = 10,
	PROFILE_PERIOD_TYPE = 11,
	PROFILE_PERIOD = 12,
	PROFILE_COMMENT = 13,
	PROFILE_DEFAULT_TYPE = 14,

	TYPE_NAME = 1,
	TYPE_UNIT = 2,

	SAMPLE_LOCATIONS = 1,
	SAMPLE_VALUES = 2,
	SAMPLE_LABEL = 3,

	LABEL_KEY = 1,
	LABEL_TEXT = 2,
	LABEL_NUMBER = 3,
	LABEL_UNIT = 4,

	MAPPING_ID = 1,
	MAPPING_START = 2,
	MAPPING_LIMIT = 3,
	MAPPING_FILE = 5,
	MAPPING_BUILD_ID = 6,
	MAPPING_HAS_FUNCTIONS = 7,
	MAPPING_HAS_FILES = 8,
	MAPPING_HAS_LINES = 9,
	MAPPING_HAS_INLINES = 10,

	LOCATION_ID = 1,
	LOCATION_MAPPING = 2,
	LOCATION_ADDRESS = 3,
	LOCATION_LINE = 4,

	LINE_FUNCTION = 1,
	LINE_NUMBER = 2,

	FUNCTION_ID = 1,
	FUNCTION_NAME = 2,
	FUNCTION_RAW_NAME = 3,
	FUNCTION_FILE = 4,
	FUNCTION_LINE = 5,
};

struct mapping {
	uint64_t image;

	uint64_t start, limit; /* the addresses of its first byte, and past the last one met */
	bool has_lines;
};

struct encoder {
	const struct pp_export *export;
	const struct pp_selection *selection;
	FILE *out;
	z_stream zip;
	struct op_pool strings;
	struct op_table mappings;
	struct op_buf profile, message, part; /* each holds the next */
	struct op_buf labels;		      /* of the owner in hand */
	bool failed;			      /* out of memory */
};

static void drop_encoder(struct encoder *encoder)
{
	deflateEnd(&encoder->zip);
	op_pool_free(&encoder->strings);
	op_table_free(&encoder->mappings);
	op_buf_free(&encoder->profile);
	op_buf_free(&encoder->message);
	op_buf_free(&encoder->part);
	op_buf_free(&encoder->labels);
}

static void put_number(struct op_buf *to, enum field field, uint64_t value)
{
	if (!value)
		return;
	op_put_uint(to, (uint64_t)field << 3);
	op_put_uint(to, value);
}

static uint64_t string_of(struct encoder *encoder, const char *text)
{
	const int id = text && *text ? pp_pool_add_printable(&encoder->strings, text) : 0;

	encoder->failed |= id < 0;
	return (uint64_t)OP_MAX(id, 0);
}

static void move_into(struct op_buf *to, enum field field, struct op_buf *from)
{
	op_put_uint(to, (uint64_t)field << 3 | WIRE_BYTES);
	op_put_uint(to, from->size);
	if (from->size)
		op_put_bytes(to, from->bytes, from->size);
	to->failed |= from->failed;
	op_buf_clear(from);
}

static void compress_profile(struct encoder *encoder, int flush)
{
	z_stream *zip = &encoder->zip;
	uint8_t chunk[CHUNK];

	zip->next_in = encoder->profile.bytes;
	zip->avail_in = (uInt)encoder->profile.size;
	do {
		zip->next_out = chunk;
		zip->avail_out = sizeof(chunk);
		deflate(zip, flush);
		fwrite(chunk, 1, sizeof(chunk) - zip->avail_out, encoder->out);
	} while (!zip->avail_out);
	encoder->failed |= encoder->profile.failed;
	op_buf_clear(&encoder->profile);
}

static void end_message(struct encoder *encoder, enum field field)
{
	move_into(&encoder->profile, field, &encoder->message);
	if (encoder->profile.size >= CHUNK)
		compress_profile(encoder, Z_NO_FLUSH);
}

static const struct pp_event *event_of(const struct encoder *encoder,
				       const struct pp_export_column *column)
{
	return &encoder->selection->events.at[column->event];
}

/* Servers know CPU time by the names that Go gives it. */
static const char *type_name(const struct encoder *encoder, const struct pp_export_column *column)
{
	const char *name = event_of(encoder, column)->name;

	if (column->event != encoder->export->columns.at[0].event ||
	    !(op_starts_with(name, "cpu-clock") || op_starts_with(name, "task-clock")))
		return column->name;
	return column->is_weight ? "cpu" : "samples";
}

static void put_type(struct encoder *encoder, enum field field,
		     const struct pp_export_column *column)
{
	const char *unit = event_of(encoder, column)->unit;

	if (column->is_weight && strcmp(unit, "ns") == 0)
		unit = "nanoseconds";
	else if (!column->is_weight || strcmp(unit, "bytes") != 0)
		unit = "count";
	put_number(&encoder->message, TYPE_NAME, string_of(encoder, type_name(encoder, column)));
	put_number(&encoder->message, TYPE_UNIT, string_of(encoder, unit));
	end_message(encoder, field);
}

/* The mean, if there were several periods or a rate. */
static uint64_t period_of(const struct encoder *encoder, const struct pp_export_column *column)
{
	const struct pp_amount all = encoder->export->cuts.totals[column->event].all;
	uint64_t period;

	if (op_parse_uint(event_of(encoder, column)->counts.text, &period))
		return period;
	return all.samples ? OP_MAX(all.weight / all.samples, 1) : 1;
}

static void put_header(struct encoder *encoder, const struct op_table *losses)
{
	const struct pp_export_column *first = encoder->export->columns.at;
	const struct pp_window *window = &encoder->selection->window;
	struct op_buf *profile = &encoder->profile;
	char comment[256];

	op_vec_each(column, &encoder->export->columns) {
		const uint64_t lost = pp_lost_samples(losses, encoder->selection, column->event);

		put_type(encoder, PROFILE_SAMPLE_TYPE, column);
		if (!lost || !column->is_weight)
			continue;
		snprintf(comment, sizeof(comment), "%" PRIu64 " samples of %s were lost", lost,
			 event_of(encoder, column)->name);
		put_number(profile, PROFILE_COMMENT, string_of(encoder, comment));
	}
	put_type(encoder, PROFILE_PERIOD_TYPE, first);
	put_number(profile, PROFILE_PERIOD, period_of(encoder, first));
	put_number(profile, PROFILE_DEFAULT_TYPE, string_of(encoder, type_name(encoder, first)));
	put_number(profile, PROFILE_TIME, window->start);
	put_number(profile, PROFILE_DURATION, window->end - OP_MIN(window->start, window->end));
}

static void add_label(struct encoder *encoder, const char *key, const char *text)
{
	if (!*text)
		return;
	put_number(&encoder->part, LABEL_KEY, string_of(encoder, key));
	put_number(&encoder->part, LABEL_TEXT, string_of(encoder, text));
	move_into(&encoder->labels, SAMPLE_LABEL, &encoder->part);
}

/* Without a unit, CPU 0 would read as no label at all. */
static void add_id_label(struct encoder *encoder, const char *key, uint32_t id)
{
	if (id == OPDB_ALL)
		return;
	put_number(&encoder->part, LABEL_KEY, string_of(encoder, key));
	put_number(&encoder->part, LABEL_NUMBER, id);
	put_number(&encoder->part, LABEL_UNIT, string_of(encoder, "count"));
	move_into(&encoder->labels, SAMPLE_LABEL, &encoder->part);
}

static void make_labels(struct encoder *encoder, const struct pp_export_owner *owner)
{
	const struct pp_selection *selection = encoder->selection;
	const struct pp_options *options = selection->options;
	const char *cgroup = pp_text(selection, owner->context.cgroup);
	struct op_cgroup_owners owners;

	op_cgroup_owners(cgroup, &owners);
	op_buf_clear(&encoder->labels);
	add_label(encoder, "app", pp_shown_path(options, pp_text(selection, owner->context.app)));
	add_label(encoder, "thread", pp_text(selection, owner->context.thread));
	add_label(encoder, "cgroup", cgroup);
	add_label(encoder, "container", owners.container);
	add_label(encoder, "pod", owners.pod);
	add_label(encoder, "unit", owners.unit);
	if (pp_groups_by(options, PP_GROUP_HOST))
		add_label(encoder, "host", pp_text(selection, owner->origin));
	if (pp_is_grouped(options))
		add_label(encoder, "group", pp_text(selection, owner->program));
	add_id_label(encoder, "pid", owner->context.tgid);
	add_id_label(encoder, "tid", owner->context.tid);
	add_id_label(encoder, "cpu", owner->context.cpu);
	encoder->failed |= encoder->labels.failed;
}

/* The samples from @first up to @end differ only in their event. */
static void put_sample(struct encoder *encoder, const struct pp_export_sample *first,
		       const struct pp_export_sample *end)
{
	const struct pp_export *export = encoder->export;

	for (uint32_t node = first->node; node; node = pp_export_node(export, node)->parent)
		op_put_uint(&encoder->part, pp_export_node(export, node)->location + 1ULL);
	move_into(&encoder->message, SAMPLE_LOCATIONS, &encoder->part);
	op_vec_each(column, &export->columns) {
		uint64_t value = 0;

		for (const struct pp_export_sample *sample = first; sample < end; sample++)
			value += pp_export_value(column, sample);
		op_put_uint(&encoder->part, OP_MIN(value, (uint64_t)INT64_MAX));
	}
	move_into(&encoder->message, SAMPLE_VALUES, &encoder->part);
	if (encoder->labels.size)
		op_put_bytes(&encoder->message, encoder->labels.bytes, encoder->labels.size);
	end_message(encoder, PROFILE_SAMPLE);
}

static void put_samples(struct encoder *encoder)
{
	const struct op_table *samples = &encoder->export->samples;
	const struct pp_export_sample *next = op_table_at(samples, 0);
	const struct pp_export_sample *const end = op_table_at(samples, samples->count);

	for (uint32_t owner = PP_NONE; next < end;) {
		const struct pp_export_sample *first = next;

		if (first->owner != owner)
			make_labels(encoder, op_table_at(&encoder->export->owners, first->owner));
		owner = first->owner;
		while (next < end && next->owner == owner && next->node == first->node)
			next++;
		put_sample(encoder, first, next);
	}
}

/* Gives the mapping's id. */
static uint64_t widen_mapping(struct encoder *encoder, const struct pp_export_location *location,
			      uint64_t address)
{
	struct mapping *mapping = op_table_get(&encoder->mappings, &location->image);
	const uint64_t start = address - OP_MIN(address, location->offset);

	encoder->failed |= !mapping;
	if (!mapping)
		return 0;
	mapping->start = mapping->limit ? OP_MIN(mapping->start, start) : start;
	mapping->limit = OP_MAX(mapping->limit, address + (address < UINT64_MAX));
	mapping->has_lines |= encoder->export->frames.at[location->first].source.file != NULL;
	return op_table_id(&encoder->mappings, mapping) + 1ULL;
}

/* The first mapping is taken for the program's: make it that of the heaviest stack. */
static void reserve_main_mapping(struct encoder *encoder)
{
	const struct pp_export *export = encoder->export;
	const struct pp_export_sample *best = op_table_at(&export->samples, 0);

	op_table_each(struct pp_export_sample, sample, &export->samples)
		if (pp_export_value(export->columns.at, sample) >
		    pp_export_value(export->columns.at, best))
			best = sample;

	const struct pp_export_owner *owner = op_table_at(&export->owners, best->owner);

	op_table_each(struct pp_export_location, location, &export->locations) {
		if (opdb_image(encoder->selection->catalog, (uint32_t)location->image)->path !=
		    owner->context.app)
			continue;
		encoder->failed |= !op_table_get(&encoder->mappings, &location->image);
		return;
	}
}

static void put_location(struct encoder *encoder, const struct pp_export_location *location)
{
	const struct pp_export *export = encoder->export;
	const uint64_t address =
		pp_link_address(encoder->selection, (uint32_t)location->image, location->offset);
	struct op_buf *message = &encoder->message;

	put_number(message, LOCATION_ID, op_table_id(&export->locations, location) + 1ULL);
	put_number(message, LOCATION_MAPPING, widen_mapping(encoder, location, address));
	put_number(message, LOCATION_ADDRESS, address);
	for (uint32_t i = location->count; i--;) {
		const struct pp_export_frame *frame = &export->frames.at[location->first + i];

		put_number(&encoder->part, LINE_FUNCTION, frame->function + 1ULL);
		put_number(&encoder->part, LINE_NUMBER, frame->source.line);
		move_into(message, LOCATION_LINE, &encoder->part);
	}
	end_message(encoder, PROFILE_LOCATION);
}

static void put_mapping(struct encoder *encoder, const struct mapping *mapping)
{
	const struct pp_selection *selection = encoder->selection;
	const struct opdb_image *image = opdb_image(selection->catalog, (uint32_t)mapping->image);
	struct op_buf *message = &encoder->message;

	put_number(message, MAPPING_ID, op_table_id(&encoder->mappings, mapping) + 1ULL);
	put_number(message, MAPPING_START, mapping->start);
	put_number(message, MAPPING_LIMIT, mapping->limit);
	put_number(message, MAPPING_FILE, string_of(encoder, pp_text(selection, image->path)));
	put_number(message, MAPPING_BUILD_ID,
		   string_of(encoder, pp_text(selection, image->build_id)));
	put_number(message, MAPPING_HAS_FUNCTIONS, true);
	put_number(message, MAPPING_HAS_FILES, mapping->has_lines);
	put_number(message, MAPPING_HAS_LINES, mapping->has_lines);
	put_number(message, MAPPING_HAS_INLINES, mapping->has_lines);
	end_message(encoder, PROFILE_MAPPING);
}

static void put_function(struct encoder *encoder, const struct pp_export_function *function)
{
	struct op_buf *message = &encoder->message;

	put_number(message, FUNCTION_ID, op_table_id(&encoder->export->functions, function) + 1ULL);
	put_number(message, FUNCTION_NAME, string_of(encoder, function->name));
	put_number(message, FUNCTION_RAW_NAME, string_of(encoder, function->raw));
	put_number(message, FUNCTION_FILE, string_of(encoder, function->file));
	put_number(message, FUNCTION_LINE, function->line);
	end_message(encoder, PROFILE_FUNCTION);
}

int pp_pprof_export(const struct pp_writer *writer, const struct pp_export *export)
{
	OP_AUTO(drop_encoder)
	struct encoder encoder = { export, export->selection, writer->out,
				   .mappings = OP_MAP(struct mapping, start) };

	if (deflateInit2(&encoder.zip, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW, GZIP_MEMORY,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		return op_nomem(writer->err);
	put_header(&encoder, writer->losses);
	put_samples(&encoder);
	reserve_main_mapping(&encoder);
	op_table_each(struct pp_export_location, location, &export->locations)
		put_location(&encoder, location);
	op_table_each(struct mapping, mapping, &encoder.mappings)
		put_mapping(&encoder, mapping);
	op_table_each(struct pp_export_function, function, &export->functions)
		put_function(&encoder, function);
	for (uint32_t id = 0; id < op_pool_count(&encoder.strings); id++) {
		const char *text = op_pool_text(&encoder.strings, id);

		if (*text)
			op_put_bytes(&encoder.message, text, strlen(text));
		end_message(&encoder, PROFILE_STRING);
	}
	compress_profile(&encoder, Z_FINISH);
	return encoder.failed ? op_nomem(writer->err) : 0;
}
