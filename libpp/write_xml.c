/*
 * OProfile's XML report, schema 3.1. doc/exports.md has the outline.
 *
 * Threads are elements here, not classes, so a class is an event on a CPU. A symbol gets its id
 * when it is first written, and the tables at the end list only those.
 */
#include <inttypes.h>

#include <opscope/text.h>

#include "libimage/elf.h"
#include "libpp/lines.h"
#include "libpp/writers.h"

struct xml_class {
	uint32_t event, cpu;
};

struct thread {
	uint32_t tgid, tid; /* or OPDB_ALL */
};

/* A row, as far as one thread ran it. */
struct entry {
	struct thread thread;
	const struct pp_row *row;
	uint32_t id; /* of its symbol, once its addresses have been counted; else PP_NONE */
	uint32_t first_detail;
};

struct document {
	FILE *out;
	const struct pp_profile *profile;
	const struct pp_options *options;
	bool by_thread;
	struct op_table classes;
	uint32_t *class_of; /* by class of the profile */
	uint64_t *sums;	    /* by class: the counts that will be written next */
	OP_VEC(struct entry) entries;
	OP_VEC(uint32_t) symbols;     /* of the profile, by id */
	uint32_t *id_of, *nr_details; /* by symbol of the profile; the first is its id + 1 */
	struct pp_binaries own_binaries;
};

static void drop_document(struct document *doc)
{
	op_table_free(&doc->classes);
	free(doc->class_of);
	free(doc->sums);
	op_vec_free(&doc->entries);
	op_vec_free(&doc->symbols);
	free(doc->id_of);
	free(doc->nr_details);
	pp_binaries_free(&doc->own_binaries);
}

/* ---- Attributes and counts ---- */

static void put_attribute(FILE *out, const char *name, const char *value)
{
	fprintf(out, " %s=\"", name);
	op_put_xml(out, value);
	fputc('"', out);
}

static void put_words(FILE *out, const char *name, const char *const *words, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (i)
			fputc(',', out);
		else
			fprintf(out, " %s=\"", name);
		op_put_xml(out, words[i]);
	}
	if (count)
		fputc('"', out);
}

static void put_list(FILE *out, const char *name, const struct pp_list *list)
{
	put_words(out, name, (const char *const *)list->at, list->count);
}

static void put_id(FILE *out, const char *name, uint32_t id)
{
	if (id == OPDB_ALL)
		put_attribute(out, name, "all");
	else
		fprintf(out, " %s=\"%" PRIu32 "\"", name, id);
}

static void put_source(FILE *out, struct pp_source source)
{
	if (!source.file)
		return;
	put_attribute(out, "file", source.file);
	fprintf(out, " line=\"%" PRIu32 "\"", source.line);
}

static struct thread thread_of(const struct document *doc, const struct pp_cell *cell)
{
	const struct pp_class *class = &doc->profile->classes.at[cell->class];

	return (struct thread){ class->tgid, class->tid };
}

static bool is_of(const struct document *doc, const struct pp_cell *cell, struct thread thread)
{
	const struct thread own = thread_of(doc, cell);

	return own.tgid == thread.tgid && own.tid == thread.tid;
}

static bool ran_in(const struct document *doc, const struct pp_row *row, struct thread thread)
{
	for (size_t i = 0; i < row->nr_cells; i++)
		if (is_of(doc, &row->cells[i], thread))
			return true;
	return false;
}

static void add_counts(struct document *doc, const struct pp_row *row, struct thread thread)
{
	for (const struct pp_cell *cell = row->cells; cell < row->cells + row->nr_cells; cell++)
		if (is_of(doc, cell, thread))
			doc->sums[doc->class_of[cell->class]] += pp_shown_count(
				pp_class_event(doc->profile, cell->class), cell->amount);
}

/* Writes and clears the sums. @lone is what a count says if there is only one class. */
static void put_counts(struct document *doc, const char *lone)
{
	for (uint32_t i = 0; i < doc->classes.count; i++) {
		if (!doc->sums[i])
			continue;
		if (doc->classes.count > 1)
			fprintf(doc->out, "<count class=\"c%" PRIu32 "\">", i);
		else
			fprintf(doc->out, "<count%s>", lone);
		fprintf(doc->out, "\n%" PRIu64 "</count>\n", doc->sums[i]);
		doc->sums[i] = 0;
	}
}

/* ---- The head ---- */

static const struct xml_class *class_at(const struct document *doc, uint32_t i)
{
	return op_table_at(&doc->classes, i);
}

/* One more than the highest CPU that has a class. */
static uint32_t count_cpus(const struct document *doc)
{
	uint32_t count = 0;

	op_table_each(struct xml_class, class, &doc->classes)
		if (class->cpu != OPDB_ALL)
			count = OP_MAX(count, class->cpu + 1);
	return count;
}

static void put_machine(FILE *out, const struct opdb_catalog *catalog)
{
	const char *arch = opdb_fact(catalog, "arch") ?: "unknown";
	const char *table = opdb_fact(catalog, "cpu-type");
	char family[64];

	op_copy_text(family, sizeof(family), table ?: strcmp(arch, "x86_64") ? arch : "x86-64");

	char *model = family;

	put_attribute(out, "cputype", strsep(&model, "/"));
	put_attribute(out, "processor", model ?: "generic");
}

static void put_root(const struct document *doc)
{
	const struct opdb_catalog *catalog = doc->profile->selection->catalog;
	FILE *out = doc->out;

	fputs("<?xml version=\"1.0\" ?>\n<profile schemaversion=\"3.1\"", out);
	put_machine(out, catalog);
	if (count_cpus(doc))
		put_id(out, "separatedcpus", count_cpus(doc));
	put_attribute(out, "mhz", opdb_fact(catalog, "mhz") ?: "0");
	fputs(" title=\"", out);
	for (const char *const *word = doc->options->command; word && *word; word++) {
		op_put_xml(out, *word);
		fputc(' ', out);
	}
	fputs("\">\n", out);
}

static void put_options(FILE *out, const struct pp_options *options)
{
	static const char *const axes[] = { "cpu", "tid", "tgid", "lib", "unitmask" };
	const char *merged[OP_COUNT_OF(axes)];
	size_t nr_merged = 0;

	_Static_assert(PP_MERGE_MASK == 1 << (OP_COUNT_OF(axes) - 1), "a name for each bit");
	for (size_t i = 0; i < OP_COUNT_OF(axes); i++)
		if (options->merge & 1U << i)
			merged[nr_merged++] = axes[i];
	fputs("<options", out);
	put_list(out, "session", &options->spec.values[PP_TAG_SESSION]);
	if (options->debug_info)
		put_attribute(out, "debuginfo", "true");
	if (options->details)
		put_attribute(out, "details", "true");
	if (options->spec.own_code_only)
		put_attribute(out, "excludedependent", "true");
	put_list(out, "excludesymbols", &options->exclude_symbols);
	put_list(out, "includesymbols", &options->include_symbols);
	put_list(out, "imagepath", &options->spec.image_path);
	put_words(out, "merge", merged, nr_merged);
	fputs("/>\n", out);
}

static void put_mask(FILE *out, const char *name, const struct pp_event *event)
{
	uint64_t mask = 0;

	if (!*event->mask || op_parse_uint(event->mask, &mask))
		fprintf(out, " %s=\"%" PRIu64 "\"", name, mask);
	else
		put_attribute(out, name, event->mask);
}

static bool starts_event(const struct document *doc, uint32_t class)
{
	return !class || class_at(doc, class)->event != class_at(doc, class - 1)->event;
}

static void put_event(FILE *out, uint32_t id, const struct pp_event *event)
{
	fprintf(out, "<eventsetup id=\"%" PRIu32 "\"", id);
	put_attribute(out, "eventname", event->name);
	put_mask(out, "unitmask", event);
	/* Readers take it for a number, so a rate is 0 and a list is its first. */
	fprintf(out, " setupcount=\"%llu\"/>\n",
		strstr(event->counts.text, "hz") ? 0 : strtoull(event->counts.text, NULL, 10));
}

static void put_setup(const struct document *doc)
{
	const struct pp_event *events = doc->profile->selection->events.at;
	const struct pp_event *first = &events[class_at(doc, 0)->event];
	const bool has_one = first == &events[class_at(doc, doc->classes.count - 1)->event];
	FILE *out = doc->out;

	fputs("<setup>\n", out);
	if (has_one && strcmp(first->name, "TIMER") == 0)
		fputs("<timersetup rtcinterrupts=\"0\"/>\n", out);
	else
		for (uint32_t i = 0, id = 0; i < doc->classes.count; i++)
			if (starts_event(doc, i))
				put_event(out, id++, &events[class_at(doc, i)->event]);
	fputs("</setup>\n", out);
	if (doc->classes.count == 1)
		return;
	fputs("<classes>\n", out);
	for (uint32_t i = 0, seen = 0; i < doc->classes.count; i++) {
		const struct xml_class *class = class_at(doc, i);

		seen += starts_event(doc, i);
		fprintf(out, "<class name=\"c%" PRIu32 "\"", i);
		if (class->cpu != OPDB_ALL)
			put_id(out, "cpu", class->cpu);
		if (!has_one)
			put_id(out, "event", seen - 1);
		if (!pp_same_mask(events[class->event].mask, "0"))
			put_mask(out, "mask", &events[class->event]);
		fputs("/>\n", out);
	}
	fputs("</classes>\n", out);
}

/* ---- Symbols ---- */

/* Leaves the tag open. There is room for every symbol, so this cannot fail. */
static uint32_t open_symbol(struct document *doc, const struct pp_row *row)
{
	uint32_t *id = &doc->id_of[row->cells->symbol];

	if (!*id) {
		doc->symbols.at[doc->symbols.count++] = row->cells->symbol;
		*id = (uint32_t)doc->symbols.count;
	}
	fprintf(doc->out, "<symbol idref=\"%" PRIu32 "\"", *id - 1);
	return *id - 1;
}

static void put_relative(struct document *doc, const struct pp_row *row, struct thread thread)
{
	open_symbol(doc, row);
	fputs(row->cells->relation == PP_WHOLE ? " self=\"true\">\n" : ">\n", doc->out);
	add_counts(doc, row, thread);
	put_counts(doc, "");
	fputs("</symbol>\n", doc->out);
}

static bool shows_call(const struct document *doc, const struct pp_row *call, struct thread thread)
{
	return call->peak >= doc->options->threshold && ran_in(doc, call, thread);
}

static void put_calls_in(struct document *doc, struct pp_span calls, const char *image,
			 struct thread thread)
{
	op_vec_each(call, &calls)
		if (call->image == image && shows_call(doc, call, thread))
			put_relative(doc, call, thread);
}

static bool is_first_of_image(const struct document *doc, struct pp_span calls,
			      const struct pp_row *call, struct thread thread)
{
	for (const struct pp_row *other = calls.at; other < call; other++)
		if (other->image == call->image && shows_call(doc, other, thread))
			return false;
	return shows_call(doc, call, thread);
}

/* Those in the symbol's own image come first, and the rest in a module for each image. */
static void put_calls(struct document *doc, const struct entry *entry, enum pp_relation relation)
{
	const struct pp_span calls = pp_row_parts(doc->profile, entry->row, relation);
	const char *tag = relation == PP_CALLER ? "callers" : "callees";

	fprintf(doc->out, "<%s>\n", tag);
	put_calls_in(doc, calls, entry->row->image, entry->thread);
	if (relation == PP_CALLEE)
		put_relative(doc, entry->row, entry->thread);
	op_vec_each(call, &calls) {
		if (call->image == entry->row->image ||
		    !is_first_of_image(doc, calls, call, entry->thread))
			continue;
		fputs("<module", doc->out);
		put_attribute(doc->out, "name", call->image);
		fputs(">\n", doc->out);
		put_calls_in(doc, calls, call->image, entry->thread);
		fputs("</module>\n", doc->out);
	}
	fprintf(doc->out, "</%s>\n", tag);
}

/* A symbol that several programs or threads ran has one list of details, with a range for each. */
static void put_detail_range(struct document *doc, struct entry *entry, uint32_t id)
{
	const struct pp_span addresses = pp_row_parts(doc->profile, entry->row, PP_ADDRESS);
	uint32_t *next = &doc->nr_details[entry->row->cells->symbol];

	entry->first_detail = *next;
	op_vec_each(address, &addresses)
		*next += ran_in(doc, address, entry->thread);
	if (*next == entry->first_detail)
		return;
	entry->id = id;
	fprintf(doc->out, " detaillo=\"%" PRIu32 "\" detailhi=\"%" PRIu32 "\"", entry->first_detail,
		*next - 1);
}

static void put_symbol(struct document *doc, struct entry *entry)
{
	const struct pp_rows *shown = &doc->profile->rows;

	if (entry->row >= shown->at + shown->count || entry->row->peak < doc->options->threshold)
		return;
	put_detail_range(doc, entry, open_symbol(doc, entry->row));
	fputs(">\n", doc->out);
	if (doc->options->callgraph) {
		put_calls(doc, entry, PP_CALLER);
		put_calls(doc, entry, PP_CALLEE);
	}
	add_counts(doc, entry->row, entry->thread);
	put_counts(doc, "");
	fputs("</symbol>\n", doc->out);
}

/* ---- Programs, threads and modules ---- */

enum level {
	PROGRAM,
	THREAD,
	MODULE,
};

static int compare_to(enum level level, const struct entry *a, const struct entry *b)
{
	int order = OP_COMPARE(a->thread.tgid, b->thread.tgid) ?: strcmp(a->row->app, b->row->app);

	if (!order && level >= THREAD)
		order = OP_COMPARE(a->thread.tid, b->thread.tid);
	if (!order && level >= MODULE)
		order = OP_COMPARE(a->row->image != a->row->app, b->row->image != b->row->app)
				?: strcmp(a->row->image, b->row->image);
	return order;
}

static int compare_entries(const void *first, const void *second)
{
	const struct entry *a = first, *b = second;

	return compare_to(MODULE, a, b) ?: OP_COMPARE(a->row, b->row);
}

static struct entry *end_of(const struct document *doc, enum level level, struct entry *first)
{
	struct entry *end = first;

	while (end < doc->entries.at + doc->entries.count && compare_to(level, first, end) == 0)
		end++;
	return end;
}

static void put_total(struct document *doc, const struct entry *first, const struct entry *end)
{
	for (; first < end; first++)
		add_counts(doc, first->row, first->thread);
	put_counts(doc, "");
}

/* A binary holds its own code directly, but a thread holds that too in a module. */
static void put_modules(struct document *doc, struct entry *entry, const struct entry *end)
{
	while (entry < end) {
		const struct entry *next = end_of(doc, MODULE, entry);
		const bool is_module = doc->by_thread || entry->row->image != entry->row->app;

		if (is_module) {
			fputs("<module", doc->out);
			put_attribute(doc->out, "name", entry->row->image);
			fputs(">\n", doc->out);
		}
		put_total(doc, entry, next);
		while (entry < next)
			put_symbol(doc, entry++);
		if (is_module)
			fputs("</module>\n", doc->out);
	}
}

static void put_threads(struct document *doc, struct entry *entry, const struct entry *end)
{
	put_total(doc, entry, end);
	for (struct entry *next; entry < end; entry = next) {
		next = end_of(doc, THREAD, entry);
		fputs("<thread", doc->out);
		put_id(doc->out, "tid", entry->thread.tid);
		fputs(">\n", doc->out);
		put_total(doc, entry, next);
		put_modules(doc, entry, next);
		fputs("</thread>\n", doc->out);
	}
}

static void put_programs(struct document *doc)
{
	const char *tag = doc->by_thread ? "process" : "binary";
	const struct entry *end = doc->entries.at + doc->entries.count;

	for (struct entry *entry = doc->entries.at, *next; entry < end; entry = next) {
		next = end_of(doc, PROGRAM, entry);
		fprintf(doc->out, "<%s", tag);
		if (doc->by_thread)
			put_id(doc->out, "pid", entry->thread.tgid);
		put_attribute(doc->out, "name", entry->row->app);
		fputs(">\n", doc->out);
		(doc->by_thread ? put_threads : put_modules)(doc, entry, next);
		fprintf(doc->out, "</%s>\n", tag);
	}
}

/* ---- The tables ---- */

static const struct pp_symbol *symbol_with(const struct document *doc, size_t id)
{
	return pp_symbol(&doc->profile->symbols, doc->symbols.at[id]);
}

static void put_symbol_table(const struct document *doc)
{
	fputs("<symboltable>\n", doc->out);
	for (size_t id = 0; id < doc->symbols.count; id++) {
		const struct pp_symbol *symbol = symbol_with(doc, id);

		fprintf(doc->out, "<symboldata id=\"%zu\" name=\"", id);
		op_put_xml(doc->out, symbol->label);
		fputs(symbol->inlined ? PP_INLINED_MARK "\"" : "\"", doc->out);
		if (doc->options->debug_info)
			put_source(doc->out, symbol->source);
		fprintf(doc->out, " startingaddr=\"%08" PRIx64 "\"/>\n", pp_symbol_address(symbol));
	}
	fputs("</symboltable>\n", doc->out);
}

static void put_details(struct document *doc, const struct entry *entry)
{
	const struct pp_span addresses = pp_row_parts(doc->profile, entry->row, PP_ADDRESS);
	uint32_t id = entry->first_detail;

	op_vec_each(address, &addresses) {
		if (!ran_in(doc, address, entry->thread))
			continue;
		fprintf(doc->out, "<detaildata id=\"%" PRIu32 "\" vmaoffset=\"%08" PRIx64 "\"",
			id++, address->address);
		if (doc->options->debug_info)
			put_source(doc->out, address->source);
		fputs(">\n", doc->out);
		add_counts(doc, address, entry->thread);
		put_counts(doc, " class=\"\"");
		fputs("</detaildata>\n", doc->out);
	}
}

static int compare_details(const void *first, const void *second)
{
	const struct entry *a = first, *b = second;

	return OP_COMPARE(a->id, b->id) ?: OP_COMPARE(a->first_detail, b->first_detail);
}

static void put_detail_table(struct document *doc)
{
	const struct entry *entry = doc->entries.at, *end = entry + doc->entries.count;

	op_vec_sort(&doc->entries, compare_details);
	fputs("<detailtable>\n", doc->out);
	while (entry < end && entry->id != PP_NONE) {
		const uint32_t id = entry->id;

		fprintf(doc->out, "<symboldetails id=\"%" PRIu32 "\">\n", id);
		while (entry < end && entry->id == id)
			put_details(doc, entry++);
		fputs("</symboldetails>\n", doc->out);
	}
	fputs("</detailtable>\n", doc->out);
}

static void put_hex(FILE *out, const struct opimg *file, uint64_t offset, uint64_t size)
{
	uint8_t chunk[4096];

	for (size_t got; (got = opimg_read(file, chunk, OP_MIN(size, sizeof(chunk)), offset));) {
		for (size_t i = 0; i < got; i++)
			fprintf(out, "%02X", chunk[i]);
		offset += got;
		size -= got;
	}
}

/* Only of functions that have details and known bounds, in binaries that are at hand. */
static void put_bytes_table(const struct document *doc, struct pp_binaries *binaries)
{
	fputs("<bytestable>\n", doc->out);
	for (size_t id = 0; id < doc->symbols.count; id++) {
		const struct pp_symbol *symbol = symbol_with(doc, id);
		uint64_t address;

		if (!doc->nr_details[doc->symbols.at[id]] || symbol->inlined || !symbol->range ||
		    symbol->range->kind == OPDB_NAME_GAP)
			continue;

		const struct pp_binary *binary = pp_binary_of(binaries, (uint32_t)symbol->image);

		if (!binary || !pp_binary_address(binary, symbol->offset, &address))
			continue;

		const struct opimg_extent code = opimg_extent_from(binary->file, address);

		fprintf(doc->out, "<bytes id=\"%zu\">", id);
		put_hex(doc->out, binary->file, code.offset,
			OP_MIN(code.size, symbol->range->size));
		fputs("</bytes>\n", doc->out);
	}
	fputs("</bytestable>\n", doc->out);
}

/* ---- The whole ---- */

static int compare_classes(const void *first, const void *second)
{
	const struct xml_class *a = first, *b = second;

	return OP_COMPARE(a->event, b->event) ?: OP_COMPARE(a->cpu, b->cpu);
}

static int list_classes(struct document *doc)
{
	const struct pp_profile *profile = doc->profile;
	OP_AUTO_FREE struct xml_class *sorted = calloc(profile->classes.count, sizeof(*sorted));

	if (!sorted)
		return -ENOMEM;
	for (size_t i = 0; i < profile->classes.count; i++) {
		sorted[i] = (struct xml_class){ profile->classes.at[i].event,
						profile->classes.at[i].cpu };
		doc->by_thread |= profile->classes.at[i].tgid != OPDB_ALL;
	}
	qsort(sorted, profile->classes.count, sizeof(*sorted), compare_classes);
	for (size_t i = 0; i < profile->classes.count; i++)
		if (!op_table_get(&doc->classes, &sorted[i]))
			return -ENOMEM;
	for (size_t i = 0; i < profile->classes.count; i++) {
		const struct xml_class key = { profile->classes.at[i].event,
					       profile->classes.at[i].cpu };

		doc->class_of[i] = op_table_id(&doc->classes, op_table_find(&doc->classes, &key));
	}
	return 0;
}

static int list_entries(struct document *doc)
{
	size_t kept = 0;

	op_vec_each(row, &doc->profile->rows)
		for (size_t i = 0; i < row->nr_cells; i++) {
			const struct entry entry = { thread_of(doc, &row->cells[i]), row,
						     .id = PP_NONE };

			if (op_vec_push(&doc->entries, entry) < 0)
				return -ENOMEM;
		}
	op_vec_sort(&doc->entries, compare_entries);
	op_vec_each(entry, &doc->entries)
		if (!kept || compare_entries(&doc->entries.at[kept - 1], entry) != 0)
			doc->entries.at[kept++] = *entry;
	doc->entries.count = kept;
	return 0;
}

int pp_xml_profile(const struct pp_writer *writer, struct pp_profile *profile)
{
	const struct pp_selection *selection = profile->selection;
	const size_t nr_symbols = profile->symbols.table.count;
	OP_AUTO(drop_document)
	struct document doc = {
		.out = writer->out,
		.profile = profile,
		.options = profile->options,
		.classes = OP_SET(struct xml_class),
		.class_of = calloc(profile->classes.count, sizeof(uint32_t)),
		.sums = calloc(profile->classes.count, sizeof(uint64_t)),
		.id_of = calloc(nr_symbols, sizeof(uint32_t)),
		.nr_details = calloc(nr_symbols, sizeof(uint32_t)),
	};

	if (!doc.class_of || !doc.sums || !doc.id_of || !doc.nr_details ||
	    op_vec_reserve(&doc.symbols, nr_symbols) < 0 || list_classes(&doc) < 0 ||
	    list_entries(&doc) < 0)
		return op_nomem(writer->err);
	if (pp_binaries_init(&doc.own_binaries, selection, writer->log, writer->err) < 0)
		return op_failure(writer->err->code);
	pp_profile_limit(profile);
	put_root(&doc);
	put_options(doc.out, doc.options);
	put_setup(&doc);
	put_programs(&doc);
	put_symbol_table(&doc);
	if (doc.options->details) {
		put_detail_table(&doc);
		put_bytes_table(&doc,
				selection->lines ? &selection->lines->binaries : &doc.own_binaries);
	}
	fputs("</profile>\n", doc.out);
	return 0;
}
