/* The cells of rows as text: for the patterns of roles, and for the details of a slice. */
#include <inttypes.h>

#include <opscope/file.h>

#include "libpp/lanes_parts.h"
#include "libpp/view.h"

#define CELL_TEXT 1024
#define MOST_FILLED 65536

/* Code and variables go by their names, and a site that is no code by its program's. */
static const char *site_text(struct pp_lanes *lanes, uint64_t site, char text[CELL_TEXT])
{
	struct pp_frame frame;
	struct op_error err;

	if (pp_site_describe(&lanes->sites, site, &frame, &err) < 0)
		return err.code == ENOMEM ? NULL : "";
	if (!frame.is_data && !frame.shown.symbol && strcmp(frame.shown.image, OPDB_UNKNOWN) == 0)
		return strcmp(frame.shown.app, OPDB_UNKNOWN) == 0 ? ""
								  : op_basename(frame.shown.app);
	if (!frame.is_data)
		return frame.label;
	if (!frame.shown.symbol || !frame.shown.symbol_offset)
		return frame.shown.symbol ?: "";
	snprintf(text, CELL_TEXT, "%.1000s+0x%" PRIx64, frame.shown.symbol,
		 frame.shown.symbol_offset);
	return text;
}

/* It lasts until the next call. "" if the cell has no value, and NULL for want of memory. */
static const char *cell_text(struct pp_lanes *lanes, const struct opd_field *field,
			     union opd_value value, char text[CELL_TEXT])
{
	if (field->type == OPD_TEXT && strcmp(field->unit, "symbol") == 0)
		return pp_demangle(&lanes->demangler, lanes->sites.selection->options->demangling,
				   value.text);
	if (field->type == OPD_TEXT)
		return value.text;
	if (!pp_has_value(field->type, value) || (pp_is_address(field) && !value.u))
		return "";
	if (field->type == OPD_SITE)
		return site_text(lanes, value.u, text);
	return pp_format_number(text, field, value);
}

/* The field that "{NAME}" at *@pattern stands for, or -1. Moves past it. */
static int take_field(const struct pp_lane_source *source, const char **pattern)
{
	const char *name = *pattern + 1;
	const size_t size = strcspn(name, "|}");

	*pattern = name + size + (name[size] == '}');
	return opdb_fields_find(&source->fields, name, size);
}

/* Whether every field of the choice at @pattern has a value. */
static bool put_choice(struct pp_lanes *lanes, const struct pp_lane_source *source,
		       const char *pattern, const union opd_value *row, struct op_buf *out)
{
	char room[CELL_TEXT];

	while (*pattern && *pattern != '|') {
		if (*pattern != '{') {
			op_put_bytes(out, pattern++, 1);
			continue;
		}

		const int place = take_field(source, &pattern);
		const char *text =
			place < 0 ? ""
				  : cell_text(lanes, &source->fields.at[place], row[place], room);

		out->failed |= !text;
		if (!text || !*text)
			return false;
		op_put_bytes(out, text, strlen(text));
	}
	return true;
}

static int fill_anew(struct pp_lanes *lanes, const struct pp_lane_source *source,
		     const char *pattern, const union opd_value *row)
{
	OP_AUTO(op_buf_free) struct op_buf out = { 0 };

	while (!put_choice(lanes, source, pattern, row, &out)) {
		out.size = 0;
		pattern = strchr(pattern, '|');
		if (!pattern)
			break;
		pattern++;
	}
	op_put_bytes(&out, "", 1);
	return out.failed ? -ENOMEM : op_pool_add(&lanes->names, (const char *)out.bytes);
}

int pp_fill_pattern(struct pp_lanes *lanes, const struct pp_lane_source *source,
		    const char *pattern, const union opd_value *row)
{
	struct pp_filled key = { .pattern = (uintptr_t)pattern };
	size_t count = 0;

	if (!pattern)
		return 0;
	for (const char *rest = pattern; (rest = strchr(rest, '{'));) {
		const int place = take_field(source, &rest);

		if (count == PP_PATTERN_CELLS)
			return fill_anew(lanes, source, pattern, row);
		if (place >= 0)
			key.cells[count++] = row[place].u;
	}

	struct pp_filled *filled = op_table_find(&lanes->patterns, &key);

	if (filled)
		return (int)filled->name;
	if (lanes->patterns.count == MOST_FILLED)
		op_table_clear(&lanes->patterns);

	const int name = fill_anew(lanes, source, pattern, row);

	if (name < 0 || !(filled = op_table_get(&lanes->patterns, &key)))
		return -ENOMEM;
	filled->name = (uint32_t)name;
	return name;
}

static bool is_in_pattern(const struct pp_lane_source *source, const char *pattern, int place)
{
	while (pattern && (pattern = strchr(pattern, '{')))
		if (take_field(source, &pattern) == place)
			return true;
	return false;
}

static bool is_in_first_choice(const struct pp_lane_source *source, const char *pattern, int place)
{
	while (pattern && (pattern = strpbrk(pattern, "{|")) && *pattern == '{')
		if (take_field(source, &pattern) == place)
			return true;
	return false;
}

static bool is_detail(const struct pp_lane_source *source, int place, union opd_value value)
{
	const char *const *roles = source->fields.role_texts;

	if (place == PP_SPAN_CORRELATION || place == source->places[OPD_ROLE_WAKER])
		return value.u;
	return place != source->places[OPD_ROLE_READY] && place != source->places[OPD_ROLE_SLEPT] &&
	       !is_in_pattern(source, roles[OPD_ROLE_NAME] ?: source->default_name, place) &&
	       !is_in_first_choice(source, roles[OPD_ROLE_QUEUE], place) &&
	       !is_in_pattern(source, roles[OPD_ROLE_WAITS_FOR], place);
}

int pp_slice_details(struct pp_lanes *lanes, const struct pp_slice *slice,
		     void (*visit)(void *arg, const struct opd_field *field, const char *text,
				   bool is_number),
		     void *arg)
{
	const struct opdb_fields *fields = &slice->source->fields;
	char room[CELL_TEXT];

	for (size_t i = PP_SPAN_CORRELATION; slice->row && i < fields->count; i++) {
		const struct opd_field *field = &fields->at[i];
		const char *text = is_detail(slice->source, (int)i, slice->row[i])
					   ? cell_text(lanes, field, slice->row[i], room)
					   : "";

		if (!text)
			return -ENOMEM;
		if (*text)
			visit(arg, field, text,
			      field->type != OPD_TEXT && field->type != OPD_SITE &&
				      !pp_is_address(field));
	}
	return 0;
}
