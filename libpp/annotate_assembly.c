/*
 * The sampled functions, hottest first, as objdump -d would show them, or -S.
 *
 * They are decoded twice. The first pass gathers the addresses that they refer to, so that one pass
 * over each binary's symbols can name them all.
 */
#include <inttypes.h>

#include <opscope/file.h>
#include <opscope/text.h>

#include "libpp/annotate_state.h"
#include "libpp/disassembler.h"

#define CONTEXT_LINES 5	 /* of source that has no code, before a line that has */
#define CONTEXT_BYTES 48 /* after a sample in code of unknown bounds */
#define RAW_WIDTH 7	 /* bytes */
#define FILE_SUFFIX ".objdump"

struct spot {
	uint64_t image, offset;
};

struct target {
	uint64_t image, address;

	uint64_t start; /* of its function */
	uint64_t label; /* 0 if it is in none */
};

struct listing {
	struct pp_annotation *annotation;
	struct pp_disassembler **disassemblers; /* by image; NULL where there is no code */
	OP_VEC(struct spot) spots;		/* the sampled offsets, in order */
	OP_VEC(const struct pp_row *) functions;
	struct op_table targets;
	struct op_pool labels;

	/* While writing a function. */
	FILE *out;
	struct pp_place place; /* of the last instruction */
	const char *own_file;
	uint32_t own_line; /* the furthest in that file that has been shown */
};

/* One instruction of a function. */
struct step {
	uint32_t image;
	uint64_t offset, address;
	bool follows_gap;
	struct pp_instruction instruction;
};

static void drop_listing(struct listing *listing)
{
	for (size_t i = 0; listing->disassemblers && i < listing->annotation->lines.binaries.count;
	     i++)
		pp_disassembler_close(listing->disassemblers[i]);
	free(listing->disassemblers);
	op_vec_free(&listing->spots);
	op_vec_free(&listing->functions);
	op_table_free(&listing->targets);
	op_pool_free(&listing->labels);
}

static int compare_spots(const void *a, const void *b)
{
	const struct spot *x = a, *y = b;

	return OP_COMPARE(x->image, y->image) ?: OP_COMPARE(x->offset, y->offset);
}

/* The first sampled offset from @offset on, or UINT64_MAX. */
static uint64_t next_sample(const struct listing *listing, uint32_t image, uint64_t offset)
{
	const struct spot key = { image, offset }, *at = listing->spots.at;
	size_t low = 0, high = listing->spots.count;

	while (low < high) {
		const size_t middle = low + (high - low) / 2;

		if (compare_spots(&at[middle], &key) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low < listing->spots.count && at[low].image == image ? at[low].offset : UINT64_MAX;
}

/* Only a sample shows where an instruction starts in code of unknown bounds, which may be huge. */
static void skip_unsampled(const struct listing *listing, struct step *step, uint64_t start)
{
	const uint64_t from = step->offset - OP_MIN(step->offset - start, CONTEXT_BYTES);
	const uint64_t next = next_sample(listing, step->image, from);

	step->follows_gap = next > step->offset;
	step->offset = OP_MAX(step->offset, next);
}

static int each_instruction(struct listing *listing, const struct pp_symbol *symbol,
			    int (*visit)(struct listing *listing, const struct step *step))
{
	const struct pp_binary *binary = &listing->annotation->lines.binaries.at[symbol->image];
	const uint64_t size = symbol->range ? symbol->range->size : 1;
	struct step step = { .image = (uint32_t)symbol->image, .offset = symbol->offset };

	for (;; step.offset += step.instruction.size) {
		if (symbol->range && symbol->range->kind == OPDB_NAME_GAP)
			skip_unsampled(listing, &step, symbol->offset);
		if (step.offset - symbol->offset >= size ||
		    !pp_binary_address(binary, step.offset, &step.address) ||
		    !pp_disassemble(listing->disassemblers[step.image], step.address,
				    &step.instruction))
			return 0;
		if (visit(listing, &step) < 0)
			return -ENOMEM;
	}
}

/* ---- The first pass ---- */

static int leave_out(struct pp_annotation *annotation, const struct pp_row *row)
{
	for (const struct pp_cell *cell = row->cells; cell < row->cells + row->nr_cells; cell++) {
		const struct pp_entry entry = { 0, (uint32_t)row->symbol->image, cell->class,
						cell->amount };

		if (pp_ledger_add(&annotation->unshown, &entry) < 0)
			return -ENOMEM;
	}
	return 0;
}

static bool has_code(struct listing *listing, const struct pp_symbol *symbol)
{
	struct pp_annotation *annotation = listing->annotation;
	const uint32_t image = (uint32_t)symbol->image;
	const bool is_new = !annotation->lines.binaries.at[image].sought;
	const struct pp_binary *binary = pp_binary_of(&annotation->lines.binaries, image);
	struct op_error err;
	uint64_t address;

	if (binary && is_new &&
	    pp_disassembler_open(&listing->disassemblers[image], binary->file,
				 annotation->options->syntax, &err) < 0)
		op_notice(annotation->log, "cannot disassemble %s: %s", binary->name, err.text);
	return listing->disassemblers[image] && pp_binary_address(binary, symbol->offset, &address);
}

static bool shows_lines(const struct pp_annotate_options *options)
{
	return options->source || options->line_numbers;
}

static int survey_instruction(struct listing *listing, const struct step *step)
{
	struct pp_annotation *annotation = listing->annotation;
	const struct target key = { .image = step->image, .address = step->instruction.target };
	struct pp_place place;

	if (step->instruction.target_end && !op_table_get(&listing->targets, &key))
		return -ENOMEM;
	if (!shows_lines(annotation->options))
		return 0;
	if (pp_lines_find(&annotation->lines, step->image, step->offset, &place) < 0)
		return -ENOMEM;
	return place.file ? pp_sources_note(&annotation->sources, &place, step->image, step->offset)
			  : 0;
}

/* A function belongs to the file that opens it. */
static int survey_function(struct listing *listing, const struct pp_row *row)
{
	struct pp_annotation *annotation = listing->annotation;
	const struct pp_symbol *symbol = row->symbol;
	const bool is_at_hand = has_code(listing, symbol);
	struct pp_place opening = { 0 };

	if (pp_filters_files(annotation->options) &&
	    pp_lines_opening(&annotation->lines, (uint32_t)symbol->image, symbol->offset,
			     &opening) < 0)
		return -ENOMEM;
	if (!pp_wants_file(annotation->options, opening.file))
		return 0;
	if (!is_at_hand)
		return leave_out(annotation, row);
	return op_vec_push(&listing->functions, row)
		       ?: each_instruction(listing, symbol, survey_instruction);
}

static int survey(struct listing *listing)
{
	struct pp_annotation *annotation = listing->annotation;

	op_table_each(struct pp_entry, entry, &annotation->by_offset)
		if (entry->class == PP_NONE &&
		    op_vec_push(&listing->spots, (struct spot){ entry->subject, entry->position }) <
			    0)
			return -ENOMEM;
	op_vec_sort(&listing->spots, compare_spots);
	op_vec_each(row, &annotation->profile.rows) {
		if (row->peak >= annotation->options->report.threshold &&
		    survey_function(listing, row) < 0)
			return -ENOMEM;
	}
	op_table_each(struct pp_source_file, source, &annotation->sources.table)
		if (annotation->options->source && pp_source_load(&annotation->sources, source) < 0)
			return -ENOMEM;
	return 0;
}

/* ---- Naming the targets ---- */

struct naming {
	struct listing *listing;
	uint32_t image;
	OP_VEC(uint64_t) addresses;
	size_t next;
};

static int add_label(struct naming *naming, const struct opimg_name *name)
{
	struct pp_annotation *annotation = naming->listing->annotation;
	const struct pp_options *options = &annotation->options->report;
	char label[PATH_MAX];

	if (name->kind == OPIMG_SYMBOL)
		return op_pool_add(
			&naming->listing->labels,
			pp_demangle(&annotation->lines.demangler, options->demangling, name->text));
	if (name->kind == OPIMG_GAP ||
	    op_path(label, "%s+0x%" PRIx64,
		    pp_shown_path(options, annotation->lines.binaries.at[naming->image].name),
		    name->start) < 0)
		return 0;
	return op_pool_add(&naming->listing->labels, label);
}

static int take_name(void *arg, const struct opimg_name *name)
{
	struct naming *naming = arg;
	const int label = add_label(naming, name);

	if (label < 0)
		return op_nomem(naming->listing->annotation->err);
	for (; naming->next < naming->addresses.count; naming->next++) {
		const struct target key = { .image = naming->image,
					    .address = naming->addresses.at[naming->next] };
		struct target *target = op_table_find(&naming->listing->targets, &key);

		if (key.address < name->address)
			continue;
		if (key.address - name->address >= name->size)
			break;
		target->start = name->address;
		target->label = (uint64_t)label;
	}
	return 0;
}

static int compare_addresses(const void *a, const void *b)
{
	return OP_COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static int name_targets(struct listing *listing, uint32_t image)
{
	const struct pp_binaries *binaries = &listing->annotation->lines.binaries;
	struct naming naming = { .listing = listing, .image = image };
	struct op_error *err = listing->annotation->err;
	int rc = 0;

	op_table_each(struct target, target, &listing->targets)
		if (target->image == image && op_vec_push(&naming.addresses, target->address) < 0)
			rc = op_nomem(err);
	op_vec_sort(&naming.addresses, compare_addresses);
	if (rc == 0 && naming.addresses.count)
		rc = pp_binary_lookup(binaries, &binaries->at[image], naming.addresses.at,
				      naming.addresses.count, take_name, &naming, err);
	op_vec_free(&naming.addresses);
	return rc;
}

/* ---- The second pass ---- */

static void put_unsampled(struct listing *listing, const char *text)
{
	pp_margin_put(&listing->annotation->margin, listing->out);
	fprintf(listing->out, "%s\n", text);
}

static void put_location(struct listing *listing, const struct pp_place *place)
{
	pp_margin_put(&listing->annotation->margin, listing->out);
	fputs("/* ", listing->out);
	pp_put_commented(listing->out, place->file);
	fprintf(listing->out, ":%" PRIu32 " */\n", place->line);
}

static void put_source(struct listing *listing, const struct pp_place *place)
{
	struct pp_annotation *annotation = listing->annotation;
	const struct pp_source_file *source =
		op_table_find(&annotation->sources.table, &place->file);
	const bool has_text = source && pp_source_line(source, place->line);
	uint32_t line = place->line;

	if (!has_text || annotation->options->line_numbers || place->file != listing->place.file)
		put_location(listing, place);
	if (place->file == listing->own_file && line > listing->own_line) {
		line = OP_MAX(listing->own_line + 1, line - OP_MIN(line - 1, CONTEXT_LINES));
		listing->own_line = place->line;
	}
	for (; has_text && line <= place->line; line++)
		put_unsampled(listing, pp_source_line(source, line));
	listing->place = *place;
}

static void put_bytes(FILE *out, const struct pp_instruction *instruction)
{
	for (size_t i = 0; i < OP_MAX(instruction->size, RAW_WIDTH); i++) {
		if (i < instruction->size)
			fprintf(out, "%02x ", instruction->bytes[i]);
		else
			fputs("   ", out);
	}
	fputc('\t', out);
}

static void put_text(const struct listing *listing, const struct step *step)
{
	const struct pp_instruction *instruction = &step->instruction;
	const struct target key = { .image = step->image, .address = instruction->target };
	const struct target *target =
		instruction->target_end ? op_table_find(&listing->targets, &key) : NULL;

	fwrite(instruction->text, 1, instruction->target_end, listing->out);
	if (target && target->label) {
		fputs(" <", listing->out);
		pp_put_commented(listing->out,
				 op_pool_text(&listing->labels, (uint32_t)target->label));
		if (target->address != target->start)
			fprintf(listing->out, "+0x%" PRIx64, target->address - target->start);
		fputc('>', listing->out);
	}
	fprintf(listing->out, "%s\n", instruction->text + instruction->target_end);
}

static int put_instruction(struct listing *listing, const struct step *step)
{
	struct pp_annotation *annotation = listing->annotation;
	struct pp_place place = { 0 };

	if (shows_lines(annotation->options) &&
	    pp_lines_find(&annotation->lines, step->image, step->offset, &place) < 0)
		return -ENOMEM;
	if (step->follows_gap)
		put_unsampled(listing, "\t...");
	if (place.line && (place.line != listing->place.line || place.file != listing->place.file))
		put_source(listing, &place);
	/* A jump over a prefix lands within what is listed as one instruction. */
	for (size_t i = 0; i < step->instruction.size; i++)
		pp_margin_add(&annotation->margin, &annotation->by_offset, step->image,
			      step->offset + i);
	pp_margin_put(&annotation->margin, listing->out);
	fprintf(listing->out, "%8" PRIx64 ":\t", step->address);
	if (annotation->options->raw_bytes)
		put_bytes(listing->out, &step->instruction);
	put_text(listing, step);
	return 0;
}

static int put_function(struct listing *listing, const struct pp_row *row)
{
	struct pp_annotation *annotation = listing->annotation;
	const struct pp_symbol *symbol = row->symbol;
	struct pp_place opening = { 0 };
	uint64_t address;

	if (shows_lines(annotation->options) &&
	    pp_lines_opening(&annotation->lines, (uint32_t)symbol->image, symbol->offset,
			     &opening) < 0)
		return -ENOMEM;
	pp_binary_address(&annotation->lines.binaries.at[symbol->image], symbol->offset, &address);
	put_unsampled(listing, "");
	fprintf(listing->out, "%016" PRIx64 " <", address);
	pp_put_commented(listing->out, symbol->label);
	fputs(">:", listing->out);
	pp_margin_put_total(&annotation->margin, listing->out, row);
	fputc('\n', listing->out);
	pp_margin_put_titles(&annotation->margin, listing->out);

	/* The line before an opening brace has the function's name. */
	listing->place = (struct pp_place){ 0 };
	listing->own_file = opening.file;
	listing->own_line = opening.line - OP_MIN(opening.line, 2);
	if (opening.line)
		put_source(listing, &opening);
	return each_instruction(listing, symbol, put_instruction);
}

static void put_image(struct listing *listing, const char *name)
{
	put_unsampled(listing, "");
	pp_margin_put(&listing->annotation->margin, listing->out);
	fputs("Disassembly of ", listing->out);
	pp_put_commented(listing->out, name);
	fputs(":\n", listing->out);
}

/* @only is the path of one image, or NULL for all. */
static int write_out(struct listing *listing, const char *only)
{
	const char *image = NULL;

	if (pp_put_opening(listing->annotation, listing->out) < 0)
		return -ENOMEM;
	op_vec_each(row, &listing->functions) {
		if (only && (*row)->image != only)
			continue;
		if ((*row)->image != image)
			put_image(listing, (*row)->image);
		image = (*row)->image;
		if (put_function(listing, *row) < 0)
			return -ENOMEM;
	}
	pp_put_unshown(listing->annotation, listing->out, "Samples in code that is not at hand");
	return 0;
}

static int write_file(struct listing *listing, const char *image)
{
	const char *folder = listing->annotation->options->output_dir;
	struct op_error *err = listing->annotation->err;
	char path[PATH_MAX];

	if (op_path(path, "%s" FILE_SUFFIX, image) < 0)
		return op_fail_errno(err, "cannot write %s under %s", image, folder);

	OP_AUTO_FILE FILE *out = pp_create_under(folder, path, NULL, err);

	if (!out)
		return op_failure(err->code);
	listing->out = out;
	return write_out(listing, image) < 0 ? op_nomem(err)
					     : pp_flush_under(out, folder, path, err);
}

/* A file for each binary. */
static int write_folder(struct listing *listing)
{
	OP_AUTO(pp_list_free) struct pp_list written = { 0 };

	op_vec_each(row, &listing->functions)
		if (!pp_list_has(&written, (*row)->image) &&
		    (write_file(listing, (*row)->image) < 0 ||
		     pp_list_add(&written, (*row)->image, listing->annotation->err) < 0))
			return op_failure(listing->annotation->err->code);
	pp_tell_of_folder(listing->annotation, written.count);
	return 0;
}

int pp_annotate_assembly(struct pp_annotation *annotation, FILE *out)
{
	const size_t nr_images = annotation->lines.binaries.count;
	OP_AUTO(drop_listing)
	struct listing listing = {
		.annotation = annotation,
		.disassemblers = calloc(nr_images, sizeof(struct pp_disassembler *)),
		.targets = OP_MAP(struct target, start),
		.out = out,
	};

	if (!listing.disassemblers || survey(&listing) < 0)
		return op_nomem(annotation->err);
	pp_sources_sum_up(&annotation->sources);
	if (!listing.functions.count && pp_filters_files(annotation->options))
		return op_fail(annotation->err, ENODATA,
			       "no sampled function is in the chosen files; 'opreport -g' lists "
			       "their files");
	if (!listing.functions.count)
		return op_fail(annotation->err, ENODATA, "%s",
			       annotation->unshown.count
				       ? "none of the selected code is at hand; 'opreport -l' "
					 "needs no binaries"
				       : "no function reaches the threshold; lower --threshold");
	for (uint32_t image = 0; image < nr_images; image++)
		if (listing.disassemblers[image] && name_targets(&listing, image) < 0)
			return op_failure(annotation->err->code);
	if (annotation->options->output_dir)
		return write_folder(&listing);
	return write_out(&listing, NULL) < 0 ? op_nomem(annotation->err) : 0;
}
