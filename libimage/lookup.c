/* Asks the sources of names in turn, opening each only if those before it left a hole. */
#include "libimage/debug.h"
#include "libimage/survey.h"

enum source {
	SYMTAB,
	DEBUG_FILE,
	DEBUG_DATA,
	DYNSYM,
	NR_SOURCES
};

struct lookup {
	const struct opimg *image;
	struct opimg_search *search;
	opimg_found_fn *found;
	void *arg;
	struct op_error *err;
	bool of_variables;
	uint64_t origin, reach;

	bool opened[NR_SOURCES];
	struct opimg *files[NR_SOURCES]; /* for those that are not in the image itself */
	struct opimg_symtab tables[NR_SOURCES], go_table;
};

static struct opimg_symtab *table_of(struct lookup *lookup, enum source source)
{
	const struct opimg *home = lookup->image;

	if (lookup->opened[source])
		return &lookup->tables[source];
	lookup->opened[source] = true;
	if (source == DEBUG_FILE)
		home = lookup->files[source] = opimg_find_debug_file(home, lookup->search);
	else if (source == DEBUG_DATA)
		home = lookup->files[source] = opimg_unpack_debug_data(home);
	if (home)
		opimg_symtab_open(&lookup->tables[source], home,
				  source == DYNSYM ? SHT_DYNSYM : SHT_SYMTAB);
	return &lookup->tables[source];
}

static void survey_symbols(struct lookup *lookup, struct opimg_survey *survey)
{
	for (enum source source = 0; source < NR_SOURCES && survey->count; source++)
		opimg_survey_symbols(survey, table_of(lookup, source));
}

static void survey_sections(struct opimg_survey *survey, const struct opimg *image)
{
	op_vec_each(section, &image->sections) {
		if (section->header.sh_flags & SHF_EXECINSTR) {
			opimg_survey_cut(survey, section->header.sh_addr);
			opimg_survey_cut(survey, section->header.sh_addr + section->header.sh_size);
		}
	}
	opimg_survey_settle(survey);
}

static int compare_spots(const void *a, const void *b)
{
	const struct opimg_spot *const *left = a, *const *right = b;

	return OP_COMPARE((*left)->address, (*right)->address);
}

/* A stub that calls an IFUNC of its own binary gives just the address of the resolver. */
static int name_ifunc_stubs(struct lookup *lookup, struct opimg_survey *survey,
			    struct opimg_spot *spots, size_t count)
{
	OP_AUTO_FREE OP_VEC(struct opimg_spot) resolvers = { 0 };
	size_t next = 0;

	for (size_t i = 0; i < count; i++)
		if (spots[i].resolver &&
		    op_vec_push(&resolvers, (struct opimg_spot){ .address = spots[i].resolver }) <
			    0)
			return -ENOMEM;
	survey->of_resolvers = true;
	survey->count = 0;
	op_vec_each(resolver, &resolvers)
		survey->open[survey->count++] = resolver;
	qsort(survey->open, survey->count, sizeof(struct opimg_spot *), compare_spots);
	opimg_survey_begin(survey);
	survey_symbols(lookup, survey);
	for (size_t i = 0; next < resolvers.count; i++)
		if (spots[i].resolver)
			spots[i].symbol = resolvers.at[next++].symbol;
	return 0;
}

static int name_spots(struct lookup *lookup, struct opimg_spot *spots, size_t count)
{
	OP_AUTO_FREE struct opimg_spot **open = calloc(count, sizeof(struct opimg_spot *));
	struct opimg_survey survey = { .open = open,
				       .count = count,
				       .of_variables = lookup->of_variables };

	if (!open)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++)
		open[i] = &spots[i];
	opimg_survey_begin(&survey);
	if (lookup->of_variables) {
		survey_symbols(lookup, &survey);
		return 0;
	}
	survey_sections(&survey, lookup->image);
	if (opimg_survey_stubs(&survey, lookup->image, table_of(lookup, DYNSYM)) < 0)
		return -ENOMEM;
	survey_symbols(lookup, &survey);
	opimg_survey_go(&survey, lookup->image, &lookup->go_table);
	opimg_survey_frames(&survey, lookup->image);
	for (enum source source = 0; source < NR_SOURCES && survey.count; source++)
		opimg_survey_labels(&survey, table_of(lookup, source), source != DYNSYM);
	return name_ifunc_stubs(lookup, &survey, spots, count);
}

static int report_spot(struct lookup *lookup, const struct opimg_extent *segment,
		       const struct opimg_spot *spot)
{
	static const char stub_suffix[] = "@plt";
	char text[OPIMG_MAX_NAME + 1];
	struct opimg_name name = { .start = spot->start - segment->address + segment->offset,
				   .size = spot->end - spot->start,
				   .address = spot->start,
				   .text = text };

	text[0] = '\0';
	if (spot->symbol.table)
		opimg_symbol_text(&spot->symbol, text);
	if (text[0] && spot->in_stub)
		memcpy(text + strnlen(text, sizeof(text) - sizeof(stub_suffix)), stub_suffix,
		       sizeof(stub_suffix));
	name.kind = text[0] ? OPIMG_SYMBOL : spot->in_function ? OPIMG_FUNCTION : OPIMG_GAP;
	return lookup->found(lookup->arg, &name);
}

static int look_in_segment(struct lookup *lookup, const struct opimg_extent *segment,
			   const uint64_t *offsets, size_t count)
{
	OP_AUTO_FREE struct opimg_spot *spots = calloc(count, sizeof(*spots));
	int rc = 0;

	if (!spots)
		return op_nomem(lookup->err);
	for (size_t i = 0; i < count; i++) {
		spots[i].address = offsets[i] - segment->offset + segment->address;
		spots[i].start = segment->address;
		spots[i].end = segment->address + segment->size;
	}
	if (name_spots(lookup, spots, count) < 0)
		return op_nomem(lookup->err);
	for (size_t i = 0; i < count && !rc; i++)
		if (i == 0 || spots[i].address >= spots[i - 1].end)
			rc = report_spot(lookup, segment, &spots[i]);
	return rc;
}

/* Offsets that no segment holds have no address. They keep their own value for one. */
static int report_hole(struct lookup *lookup, uint64_t start, uint64_t size)
{
	return lookup->found(lookup->arg,
			     &(struct opimg_name){ OPIMG_GAP, start, size, start, "" });
}

static size_t count_below(const uint64_t *offsets, size_t count, uint64_t limit)
{
	size_t below = 0;

	while (below < count && offsets[below] < limit)
		below++;
	return below;
}

static int look_in_segments(struct lookup *lookup, const uint64_t *offsets, size_t count)
{
	uint64_t hole = 0;
	int rc = 0;

	op_vec_each(segment, &lookup->image->segments) {
		size_t before = count_below(offsets, count, segment->offset);
		size_t through = count_below(offsets, count, segment->offset + segment->size);

		if (before)
			rc = report_hole(lookup, hole, segment->offset - hole);
		if (!rc && through > before)
			rc = look_in_segment(lookup, segment, offsets + before, through - before);
		if (rc)
			return rc;
		hole = segment->offset + segment->size;
		offsets += through;
		count -= through;
	}
	if (count && offsets[0] < UINT64_MAX)
		rc = report_hole(lookup, hole, UINT64_MAX - hole);
	if (!rc && count && offsets[count - 1] == UINT64_MAX)
		rc = report_hole(lookup, UINT64_MAX, 1);
	return rc;
}

/* All that can lie above the code is taken for one segment, at offset @origin. */
static int look_in_memory(struct lookup *lookup, const uint64_t *offsets, size_t count)
{
	const struct opimg_extent *code = &lookup->image->code;
	const struct opimg_extent memory = { lookup->origin, lookup->reach,
					     code->address - code->offset };

	if (!code->size || memory.address > UINT64_MAX - memory.size)
		return lookup->found(lookup->arg, &(struct opimg_name){ OPIMG_GAP, memory.offset,
									memory.size, 0, "" });
	return look_in_segment(lookup, &memory, offsets, count);
}

static int look(struct lookup *lookup, const uint64_t *offsets, size_t count)
{
	int rc = 0;

	if (count)
		rc = lookup->of_variables ? look_in_memory(lookup, offsets, count)
					  : look_in_segments(lookup, offsets, count);
	for (enum source source = 0; source < NR_SOURCES; source++)
		opimg_close(lookup->files[source]);
	return rc;
}

static struct lookup *new_lookup(const struct opimg *image, struct opimg_search *search,
				 opimg_found_fn *found, void *arg, struct op_error *err)
{
	struct lookup *lookup = calloc(1, sizeof(*lookup));

	if (!lookup)
		return NULL;
	lookup->image = image;
	lookup->search = search;
	lookup->found = found;
	lookup->arg = arg;
	lookup->err = err;
	return lookup;
}

int opimg_lookup(const struct opimg *image, struct opimg_search *search, const uint64_t *offsets,
		 size_t nr_offsets, opimg_found_fn *found, void *arg, struct op_error *err)
{
	OP_AUTO_FREE struct lookup *lookup = new_lookup(image, search, found, arg, err);

	return lookup ? look(lookup, offsets, nr_offsets) : op_nomem(err);
}

int opimg_lookup_variables(const struct opimg *image, struct opimg_search *search, uint64_t origin,
			   uint64_t reach, const uint64_t *offsets, size_t nr_offsets,
			   opimg_found_fn *found, void *arg, struct op_error *err)
{
	OP_AUTO_FREE struct lookup *lookup = new_lookup(image, search, found, arg, err);

	if (!lookup)
		return op_nomem(err);
	lookup->of_variables = true;
	lookup->origin = origin;
	lookup->reach = reach;
	return look(lookup, offsets, nr_offsets);
}
