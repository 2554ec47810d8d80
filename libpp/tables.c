#include "libpp/tables.h"

#include "libpp/demangle.h"

static const struct {
	const char *field;
	enum pp_tag tag;
} id_fields[] = {
	{ "pid", PP_TAG_TGID },
	{ "tid", PP_TAG_TID },
	{ "cpu", PP_TAG_CPU },
};

struct symbol {
	uint64_t string;

	const char *shown;
};

struct walk {
	struct pp_selection *selection;
	struct pp_sites *sites;
	struct op_error *err;
	struct opdb_fields fields; /* of the newest table */
	struct opd_field wanted[OPDB_MAX_FIELDS];
	size_t nr_wanted;
	int (*visit)(void *arg, const union opd_value *values);
	void *arg;
	bool wants_earlier, takes_any_id;

	/* A table that is listed whole has its fields of symbols demangled. */
	bool is_symbol[OPDB_MAX_FIELDS];
	struct op_table symbols;
	struct op_pool demangled;
	struct pp_demangler demangler;

	/* Where things are in the rows of one table; -1 for nowhere. */
	const struct opdb_table *table;
	size_t width;
	int places[OPDB_MAX_FIELDS], id_places[OP_COUNT_OF(id_fields)], site_place;
};

const struct opdb_table *pp_find_table(const struct pp_selection *selection, const char *name)
{
	const struct opdb_table *newest = NULL;

	op_table_each(struct opdb_table, table, &selection->catalog->parts[OPDB_TABLES])
		if (strcmp(pp_text(selection, table->name), name) == 0)
			newest = table;
	return newest;
}

int pp_table_fields(const struct pp_selection *selection, const struct opdb_table *table,
		    struct opdb_fields *fields, struct op_error *err)
{
	int rc = opdb_fields_parse(fields, pp_text(selection, table->fields));

	if (rc < 0)
		return op_fail(err, -rc, "cannot read the fields of table '%s': %s",
			       pp_text(selection, table->name), strerror(-rc));
	return 0;
}

static int place_of_typed(const struct opdb_fields *fields, const char *name, enum opd_type type)
{
	int place = opdb_fields_find(fields, name, strlen(name));

	return place >= 0 && fields->at[place].type == type ? place : -1;
}

/* The one by which a row is selected. */
static int main_site(const struct opdb_fields *fields)
{
	const int named = place_of_typed(fields, "site", OPD_SITE);

	if (named >= 0)
		return named;
	for (size_t i = 0; i < fields->count; i++)
		if (fields->at[i].type == OPD_SITE)
			return (int)i;
	return -1;
}

bool pp_table_has_sites(const struct pp_selection *selection, const struct opdb_table *table)
{
	OP_AUTO(opdb_fields_free) struct opdb_fields fields = { 0 };

	return opdb_fields_parse(&fields, pp_text(selection, table->fields)) == 0 &&
	       main_site(&fields) >= 0;
}

static int enter_table(struct walk *walk, const struct opdb_table *table, struct op_error *err)
{
	OP_AUTO(opdb_fields_free) struct opdb_fields fields = { 0 };

	if (pp_table_fields(walk->selection, table, &fields, err) < 0)
		return op_failure(err->code);
	walk->table = table;
	walk->width = fields.count;
	for (size_t i = 0; i < walk->nr_wanted; i++)
		walk->places[i] =
			place_of_typed(&fields, walk->wanted[i].name, walk->wanted[i].type);
	for (size_t i = 0; i < OP_COUNT_OF(id_fields); i++)
		walk->id_places[i] = place_of_typed(&fields, id_fields[i].field, OPD_UINT);
	walk->site_place = main_site(&fields);
	return walk->site_place < 0 ? 0 : pp_sites_load(walk->sites, err);
}

/* Or -ENOMEM. */
static int is_selected(const struct walk *walk, const uint64_t *row)
{
	const uint64_t site = walk->site_place < 0 ? 0 : row[walk->site_place];
	const struct opdb_context *context = pp_site_context(walk->sites, site)
						     ?: &(struct opdb_context){ .tgid = OPDB_ALL,
										.tid = OPDB_ALL,
										.cpu = OPDB_ALL };
	const uint32_t ids[OP_COUNT_OF(id_fields)] = { context->tgid, context->tid, context->cpu };

	for (size_t i = 0; !walk->takes_any_id && i < OP_COUNT_OF(id_fields); i++)
		if (!pp_spec_allows_id(&walk->selection->options->spec, id_fields[i].tag,
				       walk->id_places[i] < 0 ? ids[i] : row[walk->id_places[i]]))
			return false;
	if (walk->site_place < 0 || walk->sites->takes_any_site)
		return true;
	return pp_site_is_wanted(walk->sites, site);
}

/* Without the memory to do better, it gives the name as it is. */
static const char *show_symbol(struct walk *walk, uint64_t string)
{
	const char *name = pp_text(walk->selection, (uint32_t)string);
	struct symbol *symbol = op_table_get(&walk->symbols, &string);

	if (symbol && !symbol->shown) {
		const char *plain =
			pp_demangle(&walk->demangler, walk->selection->options->demangling, name);
		const int id = plain == name ? -1 : op_pool_add(&walk->demangled, plain);

		symbol->shown = id < 0 ? name : op_pool_text(&walk->demangled, (uint32_t)id);
	}
	return symbol ? symbol->shown : name;
}

static int visit_row(struct walk *walk, const uint64_t *row)
{
	union opd_value values[OPDB_MAX_FIELDS];
	const int selected = is_selected(walk, row);

	if (selected <= 0)
		return selected < 0 ? op_nomem(walk->err) : 0;
	for (size_t i = 0; i < walk->nr_wanted; i++) {
		values[i].u = walk->places[i] < 0 ? 0 : row[walk->places[i]];
		if (walk->is_symbol[i])
			values[i].text = show_symbol(walk, values[i].u);
		else if (walk->wanted[i].type == OPD_TEXT)
			values[i].text = pp_text(walk->selection, (uint32_t)values[i].u);
	}
	return walk->visit(walk->arg, values);
}

static bool is_in_window(const struct walk *walk, const struct opdb_extent *extent,
			 const uint64_t *row)
{
	const struct pp_selection *selection = walk->selection;
	const struct opdb_window *stored = &selection->reader->commits.at[extent->commit].window;
	const uint64_t shift = stored->wall_end - stored->end;

	if (walk->table->kind != OPD_SPANS || walk->width < 2 ||
	    !pp_window_is_bounded(&selection->window))
		return true;
	return pp_window_meets(&selection->window, row[0] + shift, row[1] + shift);
}

static int visit_extent(struct walk *walk, const struct opdb_extent *extent, struct op_error *err)
{
	const uint64_t *cells;
	ssize_t nr_rows = opdb_read_rows(walk->selection->reader, extent, &cells, err);
	int rc = nr_rows < 0 ? (int)nr_rows : 0;

	walk->sites->commit = extent->commit;
	for (size_t i = 0; !rc && i < (size_t)nr_rows; i++)
		if (is_in_window(walk, extent, cells + i * walk->width))
			rc = visit_row(walk, cells + i * walk->width);
	return rc;
}

static int choose_fields(struct walk *walk, const struct opdb_table *table,
			 const char *const *names, struct op_error *err)
{
	struct opdb_fields *fields = &walk->fields;

	if (pp_table_fields(walk->selection, table, fields, err) < 0)
		return op_failure(err->code);
	for (size_t i = 0; !names && i < fields->count; i++) {
		walk->wanted[walk->nr_wanted++] = fields->at[i];
		walk->is_symbol[i] =
			fields->at[i].type == OPD_TEXT && strcmp(fields->at[i].unit, "symbol") == 0;
	}
	for (; names && *names; names++) {
		int place = opdb_fields_find(fields, *names, strlen(*names));

		if (place < 0)
			return op_fail(err, ENOENT, "table '%s' has no field '%s'",
				       pp_text(walk->selection, table->name), *names);
		if (walk->nr_wanted == OPDB_MAX_FIELDS)
			return op_fail(err, E2BIG, "more than %d fields were asked for",
				       OPDB_MAX_FIELDS);
		walk->wanted[walk->nr_wanted++] = fields->at[place];
	}
	return 0;
}

static void drop_walk(struct walk *walk)
{
	opdb_fields_free(&walk->fields);
	op_table_free(&walk->symbols);
	op_pool_free(&walk->demangled);
	pp_demangler_free(&walk->demangler);
}

/* A span is stored once it is over, which may be long after the window. */
static bool is_worth_reading(const struct walk *walk, const struct opdb_extent *extent,
			     const struct opdb_table *table)
{
	const struct pp_selection *selection = walk->selection;
	const uint64_t end = selection->reader->commits.at[extent->commit].window.wall_end;

	if (selection->commits[extent->commit])
		return !walk->wants_earlier;
	if (walk->wants_earlier)
		return end <= selection->window.since;
	return table->kind == OPD_SPANS && pp_window_is_bounded(&selection->window) &&
	       end > selection->window.since;
}

static int walk_rows(struct walk *walk, const char *table, const char *const *fields,
		     struct op_error *err)
{
	struct pp_selection *selection = walk->selection;
	const struct opdb_table *newest = pp_find_table(selection, table);

	if (!newest)
		return 0;
	walk->symbols = OP_MAP(struct symbol, shown);
	if (choose_fields(walk, newest, fields, err) < 0)
		return op_failure(err->code);
	op_vec_each(extent, &selection->reader->extents) {
		if (extent->type != OPDB_BLOCK_ROWS)
			continue;

		const struct opdb_table *found = opdb_table(selection->catalog, extent->table);

		if (found->name != newest->name || !is_worth_reading(walk, extent, found))
			continue;
		if (found != walk->table && enter_table(walk, found, err) < 0)
			return op_failure(err->code);

		int rc = visit_extent(walk, extent, err);

		if (rc)
			return rc;
	}
	return 0;
}

int pp_each_row(struct pp_sites *sites, const char *table, const char *const *fields,
		int (*visit)(void *arg, const union opd_value *values), void *arg,
		struct op_error *err)
{
	OP_AUTO(drop_walk)
	struct walk walk = { sites->selection, sites, err, .visit = visit, .arg = arg };

	return walk_rows(&walk, table, fields, err);
}

int pp_each_row_of_all(struct pp_sites *sites, const char *table, const char *const *fields,
		       int (*visit)(void *arg, const union opd_value *values), void *arg,
		       struct op_error *err)
{
	OP_AUTO(drop_walk)
	struct walk walk = { sites->selection, sites, err, .visit = visit, .arg = arg };

	walk.takes_any_id = true;
	return walk_rows(&walk, table, fields, err);
}

int pp_each_earlier_row(struct pp_sites *sites, const char *table, const char *const *fields,
			int (*visit)(void *arg, const union opd_value *values), void *arg,
			struct op_error *err)
{
	OP_AUTO(drop_walk)
	struct walk walk = { sites->selection, sites, err, .visit = visit, .arg = arg };

	walk.wants_earlier = true;
	return walk_rows(&walk, table, fields, err);
}
