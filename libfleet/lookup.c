#include "libfleet/lookup.h"

#include "libdb/held.h"
#include "libdb/stacks.h"
#include "libfleet/question.h"
#include "libfleet/wire.h"

/* A statement may have 256 KiB by default. Sorted, each batch reads its own part of a table. */
#define IDS_AT_ONCE 10000
#define MAX_CALLERS 100000000
#define ASK_FOR_LESS "narrow it with host:, label:, image: or --since"

struct fleet_range {
	struct opdb_name name;
	uint32_t symbol; /* index in symbols */
};

void fleet_lookup_init(struct fleet_lookup *lookup, struct fleet_client *client,
		       struct opdb_reader *reader)
{
	*lookup = (struct fleet_lookup){ .client = client, .reader = reader };
	lookup->events = lookup->symbols = lookup->stacks = OP_MAP(struct fleet_known, index);
}

void fleet_lookup_free(struct fleet_lookup *lookup)
{
	op_table_free(&lookup->events);
	op_table_free(&lookup->symbols);
	op_table_free(&lookup->stacks);
	op_vec_free(&lookup->callers);
	op_vec_free(&lookup->ranges);
	op_pool_free(&lookup->names);
}

static uint32_t checked(struct fleet_lookup *lookup, int id)
{
	lookup->failed |= id < 0;
	return id < 0 ? 0 : (uint32_t)id;
}

uint32_t fleet_want(struct fleet_lookup *lookup, struct op_table *table, uint64_t id)
{
	const uint32_t before = table->count;
	struct fleet_known *known = op_table_get(table, &id);

	if (!known)
		return checked(lookup, -ENOMEM);
	if (table->count > before)
		known->index = OPDB_MISSING;
	return op_table_id(table, known);
}

static uint32_t get_text(struct fleet_lookup *lookup, struct op_pool *pool, struct op_cursor *row)
{
	size_t size = op_get_uint(row);
	const char *text = op_get_bytes(row, size);

	return text ? checked(lookup, op_pool_add_n(pool, text, strnlen(text, size))) : 0;
}

uint32_t fleet_get_string(struct fleet_lookup *lookup, struct op_cursor *row)
{
	return get_text(lookup, &lookup->reader->catalog.strings, row);
}

int fleet_each_row(struct fleet_lookup *lookup, const struct op_buf *sql,
		   void (*take)(void *arg, struct op_cursor *row), void *arg, struct op_error *err)
{
	OP_AUTO(op_buf_free) struct op_buf reply = { 0 };

	if (fleet_query(lookup->client, sql, &reply, err) < 0)
		return op_failure(err->code);

	struct op_cursor rows = op_cursor_over(reply.bytes, reply.size);

	for (size_t count = 0; rows.left && !lookup->failed; count++) {
		if (count == FLEET_MAX_ROWS || lookup->callers.count > MAX_CALLERS)
			return op_fail(err, E2BIG,
				       "the report has over %d rows or %d frames; " ASK_FOR_LESS,
				       FLEET_MAX_ROWS, MAX_CALLERS);
		take(arg, &rows);
	}
	if (rows.failed)
		return op_fail(err, EPROTO,
			       "the server's answer is not the rows asked for; check that the URL "
			       "is ClickHouse's, and that oppush made the tables");
	return lookup->failed ? op_nomem(err) : 0;
}

/* The entry that a row is about, unless it was not asked for or has come already. */
static struct fleet_known *awaited(const struct op_table *table, uint64_t id)
{
	struct fleet_known *known = op_table_find(table, &id);

	return known && known->index == OPDB_MISSING ? known : NULL;
}

static int compare_ids(const void *a, const void *b)
{
	return OP_COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static int fetch(struct fleet_lookup *lookup, const struct op_table *table, const char *select,
		 void (*take)(void *arg, struct op_cursor *row), struct op_error *err)
{
	OP_AUTO_FREE struct fleet_id_list ids = { 0 };
	OP_AUTO(op_buf_free) struct op_buf sql = { 0 };

	op_table_each(struct fleet_known, known, table)
		if (known->id && op_vec_push(&ids, known->id) < 0)
			return op_nomem(err);
	op_vec_sort(&ids, compare_ids);
	for (size_t at = 0; at < ids.count; at += IDS_AT_ONCE) {
		op_buf_clear(&sql);
		fleet_sql(&sql, "%s WHERE id IN ", select);
		fleet_sql_ids(&sql, ids.at + at, OP_MIN(ids.count - at, IDS_AT_ONCE));
		fleet_sql(&sql, " LIMIT 1 BY id FORMAT RowBinary");
		if (fleet_each_row(lookup, &sql, take, lookup, err) < 0)
			return op_failure(err->code);
	}
	return 0;
}

static uint32_t add_entry(struct fleet_lookup *lookup, enum opdb_part part, const void *entry)
{
	return checked(lookup, opdb_catalog_add(&lookup->reader->catalog, part, entry));
}

static uint32_t add_string(struct fleet_lookup *lookup, const char *text)
{
	return checked(lookup, op_pool_add(&lookup->reader->catalog.strings, text));
}

static void take_event(void *arg, struct op_cursor *row)
{
	struct fleet_lookup *lookup = arg;
	struct fleet_known *known = awaited(&lookup->events, fleet_get(row, 8));
	struct opdb_event event;

	event.name = fleet_get_string(lookup, row);
	event.mask = fleet_get_string(lookup, row);
	event.unit = fleet_get_string(lookup, row);
	event.description = fleet_get_string(lookup, row);
	event.feature = fleet_get_string(lookup, row);
	event.flags = (uint32_t)fleet_get(row, 4);
	event.period = fleet_get(row, 8);
	/* Such a period tells one session's runs apart. The server chooses among those. */
	if (event.flags & OPDB_EVENT_NET)
		event.period = 0;
	if (known)
		known->index = add_entry(lookup, OPDB_EVENTS, &event);
}

int fleet_look_up_events(struct fleet_lookup *lookup, struct op_error *err)
{
	const struct opdb_event unknown = { .name = add_string(lookup, OPDB_UNKNOWN) };

	if (fetch(lookup, &lookup->events,
		  "SELECT id, name, mask, unit, description, feature, flags, period FROM events",
		  take_event, err) < 0)
		return op_failure(err->code);
	op_table_each(struct fleet_known, known, &lookup->events)
		if (known->id && known->index == OPDB_MISSING)
			known->index = add_entry(lookup, OPDB_EVENTS, &unknown);
	return lookup->failed ? op_nomem(err) : 0;
}

static void take_stack(void *arg, struct op_cursor *row)
{
	struct fleet_lookup *lookup = arg;
	struct fleet_known *known = awaited(&lookup->stacks, fleet_get(row, 8));
	const size_t depth = op_get_below(row, row->left / 8 + 1);
	struct op_cursor symbols = *row;

	op_get_bytes(row, 8 * depth);

	const size_t nr_flags = op_get_uint(row);
	const uint8_t *guessed = op_get_bytes(row, nr_flags);

	if (!known || row->failed)
		return;
	*known = (struct fleet_known){ known->id, 0, (uint32_t)depth, lookup->callers.count };
	for (size_t i = 0; i < depth; i++) {
		const struct fleet_caller caller = {
			fleet_want(lookup, &lookup->symbols, fleet_get(&symbols, 8)),
			i < nr_flags && guessed[i],
		};

		checked(lookup, op_vec_push(&lookup->callers, caller));
	}
}

static void take_symbol(void *arg, struct op_cursor *row)
{
	struct fleet_lookup *lookup = arg;
	struct fleet_known *known = awaited(&lookup->symbols, fleet_get(row, 8));
	struct fleet_range range;
	struct opdb_image image;

	image.path = fleet_get_string(lookup, row);
	image.kind = (uint32_t)fleet_get(row, 1);
	image.build_id = fleet_get_string(lookup, row);
	image.digest = fleet_get_string(lookup, row);
	image.size = fleet_get(row, 8);
	range.name.text = op_pool_text(&lookup->names, get_text(lookup, &lookup->names, row));
	range.name.kind = (uint32_t)fleet_get(row, 1);
	range.name.start = fleet_get(row, 8);
	range.name.size = fleet_get(row, 8);
	range.name.address = fleet_get(row, 8);
	if (!known)
		return;
	if (image.kind > OPDB_IMAGE_MARKER)
		image.kind = OPDB_IMAGE_NONE;
	range.name.kind = OP_MIN(range.name.kind, OPDB_NAME_GAP);
	range.name.image = known->index = add_entry(lookup, OPDB_IMAGES, &image);
	range.symbol = op_table_id(&lookup->symbols, known);
	known->offset = range.name.start;
	checked(lookup, op_vec_push(&lookup->ranges, range));
}

static int compare_ranges(const void *a, const void *b)
{
	const struct opdb_name *x = a, *y = b;

	return OP_COMPARE(x->image, y->image) ?: OP_COMPARE(x->start, y->start)
		       ?: OP_COMPARE(x->size, y->size) ?: strcmp(x->text, y->text);
}

/*
 * Two hosts may have different functions at one address of one image: compiled code in "[anon]",
 * for one. The later of such ranges gets a copy of the image, so that each keeps its samples.
 */
static void name_ranges(struct fleet_lookup *lookup)
{
	struct opdb_catalog *catalog = &lookup->reader->catalog;
	const struct opdb_name *last = NULL;

	op_vec_sort(&lookup->ranges, compare_ranges);
	op_vec_each(range, &lookup->ranges) {
		struct fleet_known *known = op_table_at(&lookup->symbols, range->symbol);
		struct opdb_name *name = &range->name;

		if (last && last->image == name->image &&
		    name->start - last->start < (last->size ?: 1)) {
			const struct opdb_image copy = *opdb_image(catalog, name->image);

			name->image =
				checked(lookup, opdb_catalog_append(catalog, OPDB_IMAGES, &copy));
			known->index = name->image;
		} else {
			last = name;
		}
		if (name->size)
			checked(lookup, opdb_hold_name(lookup->reader, name));
	}
}

static uint32_t add_stand_in(struct fleet_lookup *lookup, uint32_t kind, const char *path)
{
	return add_entry(lookup, OPDB_IMAGES,
			 &(struct opdb_image){ .kind = kind, .path = add_string(lookup, path) });
}

static uint32_t build_stack(struct fleet_lookup *lookup, const struct fleet_known *stack)
{
	struct op_table *frames = &lookup->reader->frames;
	struct opdb_frame frame = { 0 };

	if (stack->id && stack->index == OPDB_MISSING) {
		frame.image = add_stand_in(lookup, OPDB_IMAGE_MARKER, OPDB_TRUNCATED);
		return checked(lookup, opdb_stack_push(frames, &frame));
	}
	for (size_t i = 0; i < stack->depth; i++) {
		const struct fleet_caller *caller = &lookup->callers.at[stack->offset + i];
		const struct fleet_known *symbol = fleet_known(&lookup->symbols, caller->symbol);

		frame.image = symbol->index;
		frame.offset = symbol->offset;
		frame.flags = caller->is_guessed ? OPDB_FRAME_GUESSED : 0;
		frame.parent = checked(lookup, opdb_stack_push(frames, &frame));
	}
	return frame.parent;
}

int fleet_look_up_code(struct fleet_lookup *lookup, struct op_error *err)
{
	if (fetch(lookup, &lookup->stacks, "SELECT id, callers, guessed FROM stacks", take_stack,
		  err) < 0 ||
	    fetch(lookup, &lookup->symbols,
		  "SELECT id, image, image_kind, build_id, digest, image_size, name, kind, start, "
		  "size, address FROM symbols",
		  take_symbol, err) < 0)
		return op_failure(err->code);
	name_ranges(lookup);
	op_table_each(struct fleet_known, symbol, &lookup->symbols)
		if (symbol->index == OPDB_MISSING)
			symbol->index = add_stand_in(lookup, OPDB_IMAGE_NONE, OPDB_UNKNOWN);
	if (!opdb_count_of(&lookup->reader->catalog, OPDB_IMAGES))
		add_stand_in(lookup, OPDB_IMAGE_NONE, OPDB_UNKNOWN);
	op_table_each(struct fleet_known, stack, &lookup->stacks)
		stack->index = build_stack(lookup, stack);
	return lookup->failed ? op_nomem(err) : 0;
}
