#include "libpp/sites.h"

#include <inttypes.h>
#include <limits.h>

#include "libdb/stacks.h"
#include "libpp/groups.h"

/* Code that the report's grain does not tell apart. */
struct place {
	uint64_t symbol;   /* PP_NONE for site 0 */
	uint64_t position; /* a line or an offset */
	const char *file;

	const char *source;
};

static uint64_t site_at(uint32_t context, uint32_t stack)
{
	return stack ? opdb_site(context, stack) : 0;
}

enum opd_grain pp_grain(const struct pp_options *options)
{
	if (options->details)
		return OPD_BY_INSTRUCTION;
	return options->debug_info ? OPD_BY_LINE : OPD_BY_SYMBOL;
}

int pp_sites_load(struct pp_sites *sites, struct op_error *err)
{
	if (sites->is_loaded)
		return 0;
	if (opdb_reader_load_stacks(sites->selection->reader, err) < 0 ||
	    pp_symbols_init(&sites->symbols, sites->selection, err) < 0)
		return op_failure(err->code);
	sites->symbols.with_lines = pp_grain(sites->selection->options) != OPD_BY_SYMBOL;
	sites->places = OP_MAP(struct place, source);
	sites->is_loaded = true;
	return 0;
}

void pp_sites_free(struct pp_sites *sites)
{
	pp_symbols_free(&sites->symbols);
	op_table_free(&sites->places);
}

int pp_site_check(struct pp_sites *sites, uint64_t site, struct op_error *err)
{
	const struct pp_selection *selection = sites->selection;

	if (pp_sites_load(sites, err) < 0)
		return op_failure(err->code);
	if (site &&
	    (!opdb_site_stack(site) || opdb_site_stack(site) > selection->reader->frames.count ||
	     opdb_site_context(site) >= opdb_count_of(selection->catalog, OPDB_CONTEXTS)))
		return op_fail(err, EINVAL, "0x%" PRIx64 " is not a site of this report", site);
	return 0;
}

uint64_t pp_site_of_count(struct pp_sites *sites, const struct opdb_count *count)
{
	const struct opdb_frame leaf = { count->callers, count->image, count->offset, 0 };
	const int stack = opdb_stack_push(&sites->selection->reader->frames, &leaf);

	return stack < 0 ? 0 : site_at(count->context, (uint32_t)stack);
}

const struct opdb_context *pp_site_context(const struct pp_sites *sites, uint64_t site)
{
	return site ? opdb_context(sites->selection->catalog, opdb_site_context(site)) : NULL;
}

/* A row without a site is nowhere, so only what names a place to keep rules it out. */
static bool wants_nowhere(const struct pp_options *options)
{
	const struct pp_spec *spec = &options->spec;

	return !options->focus.count && !options->include_symbols.count &&
	       !pp_spec_has(spec, PP_TAG_IMAGE) && !pp_spec_has(spec, PP_TAG_LIB_IMAGE) &&
	       !pp_spec_has(spec, PP_TAG_BARE) && pp_spec_allows_cgroup(spec, "");
}

int pp_site_is_wanted(struct pp_sites *sites, uint64_t site)
{
	const struct pp_selection *selection = sites->selection;
	const struct pp_options *options = selection->options;

	if (!site)
		return wants_nowhere(options);

	const struct opdb_frame *frame = opdb_frame(selection->reader, opdb_site_stack(site));
	const struct opdb_count count = { .image = frame->image,
					  .context = opdb_site_context(site),
					  .callers = frame->parent,
					  .offset = frame->offset };

	if (!pp_selects_code(selection, &count))
		return false;
	if (options->include_symbols.count || options->exclude_symbols.count) {
		const int symbol = pp_symbols_find(&sites->symbols, count.image, count.offset);

		if (symbol < 0 || !pp_symbol(&sites->symbols, (uint32_t)symbol)->wanted)
			return OP_MIN(symbol, 0);
	}
	return selection->filter ? selection->keeps(selection->filter, &count) : true;
}

static int name_source(struct pp_sites *sites, struct place *place, struct pp_source source)
{
	char text[PATH_MAX + sizeof(":4294967295")];

	snprintf(text, sizeof(text), "%.*s:%" PRIu32, PATH_MAX,
		 pp_shown_path(sites->selection->options, source.file), source.line);

	const int id = op_pool_add(&sites->symbols.labels, text);

	if (id >= 0)
		place->source = op_pool_text(&sites->symbols.labels, (uint32_t)id);
	return id;
}

static int find_place(struct pp_sites *sites, const struct place *key, struct pp_frame *frame)
{
	struct place *place = op_table_get(&sites->places, key);

	if (!place ||
	    (frame->source.file && !place->source && name_source(sites, place, frame->source) < 0))
		return -ENOMEM;
	frame->shown.source = place->source;
	frame->shown.place = op_table_id(&sites->places, place);
	return 0;
}

static int describe_code(struct pp_sites *sites, uint64_t site, struct pp_frame *frame)
{
	const struct pp_selection *selection = sites->selection;
	const struct opdb_frame *stored = opdb_frame(selection->reader, opdb_site_stack(site));
	const int id = pp_symbols_find(&sites->symbols, stored->image, stored->offset);

	if (id < 0 ||
	    pp_symbols_source(&sites->symbols, stored->image, stored->offset, &frame->source) < 0)
		return -ENOMEM;

	const struct pp_symbol *symbol = pp_symbol(&sites->symbols, (uint32_t)id);
	struct place key = { (uint64_t)id, frame->source.line, frame->source.file, NULL };

	if (pp_grain(selection->options) == OPD_BY_INSTRUCTION)
		key.position = stored->offset;
	frame->label = symbol->label;
	frame->is_data = opdb_is_data(stored->offset);
	frame->shown.app = pp_text(selection, pp_site_context(sites, site)->app);
	frame->shown.image = pp_symbol_image(&sites->symbols, symbol);
	frame->shown.symbol = pp_symbol_name(symbol);
	frame->shown.address = pp_link_address(selection, stored->image, stored->offset);
	frame->shown.symbol_offset = symbol->range ? stored->offset - symbol->offset : 0;
	frame->shown.caller = site_at(opdb_site_context(site), stored->parent);
	return find_place(sites, &key, frame);
}

int pp_site_describe(struct pp_sites *sites, uint64_t site, struct pp_frame *frame,
		     struct op_error *err)
{
	*frame = (struct pp_frame){
		.shown = { .size = sizeof(frame->shown), .app = "", .image = "" },
		.label = "",
	};
	if (pp_site_check(sites, site, err) < 0)
		return op_failure(err->code);

	const int rc = site ? describe_code(sites, site, frame)
			    : find_place(sites, &(struct place){ .symbol = PP_NONE }, frame);

	return rc < 0 ? op_nomem(err) : 0;
}
