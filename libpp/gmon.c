/*
 * gmon version 1. Numbers have the binary's byte order, and addresses its word size.
 *
 *	header     "gmon", u32 version, 12 spare bytes
 *	histogram  byte 0, first address, end address, u32 bins, u32 rate, 15 bytes that name the
 *	           unit, a byte that stands for it, and a u16 for each bin
 *	arc        byte 1, an address in the caller, an address in the callee, u32 count
 *
 * gprof adds up histograms of the same range, so what overflows a bin goes on in another.
 */
#include "libpp/gmon.h"

#include <inttypes.h>
#include <math.h>

#include <opscope/text.h>

#include "libimage/elf.h"
#include "libpp/binaries.h"
#include "libpp/details.h"
#include "libpp/losses.h"
#include "libpp/output.h"
#include "libpp/profile.h"
#include "libpp/sessions.h"

#define GMON_VERSION 1
#define SPARE 12
#define UNIT_SIZE 15
#define BIN 2U /* bytes of code; gprof tells nothing smaller apart */
#define MAX_SPAN (UINT64_C(1) << 30)
#define MAX_REPEATED (UINT64_C(64) << 20) /* bytes of histograms, unless one alone is more */
#define MAX_HISTOGRAMS UINT64_C(1024)

enum tag {
	HISTOGRAM,
	ARC,
};

struct bin {
	uint64_t address, count;
};

struct arc {
	uint64_t caller, callee, count;
};

struct gmon {
	const struct op_log *log;
	struct op_error *err;
	struct pp_selection selection;
	struct pp_profile profile;
	struct pp_binaries binaries;

	bool *is_sampled; /* by image */
	uint32_t app;	  /* string: the first that has samples, or PP_NONE */
	bool has_more_apps;
	uint32_t image;
	const struct pp_binary *binary; /* NULL if it is not at hand */

	double unit; /* the weight that counts as 1 */
	OP_VEC(struct bin) bins;
	OP_VEC(struct arc) arcs;
	uint64_t nr_histograms, divisor;
};

static void drop_gmon(struct gmon *gmon)
{
	op_vec_free(&gmon->bins);
	op_vec_free(&gmon->arcs);
	free(gmon->is_sampled);
	pp_binaries_free(&gmon->binaries);
	pp_profile_free(&gmon->profile);
	pp_selection_free(&gmon->selection);
}

/* ---- Choosing the binary and the event ---- */

static const struct opdb_image *image_at(const struct gmon *gmon, uint32_t id)
{
	return opdb_image(gmon->selection.catalog, id);
}

static const char *path_of(const struct gmon *gmon, uint32_t image)
{
	return pp_text(&gmon->selection, image_at(gmon, image)->path);
}

static int note_count(void *arg, const struct opdb_count *count)
{
	struct gmon *gmon = arg;
	const uint32_t app = pp_app_of(&gmon->selection, count->context);

	gmon->is_sampled[count->image] = true;
	if (gmon->app == PP_NONE)
		gmon->app = app;
	gmon->has_more_apps |= app != gmon->app;
	return 0;
}

enum preference {
	ANY,
	NAMED,
	PROGRAM,
	NR_PREFERENCES
};

static bool is_preferred(const struct gmon *gmon, uint32_t image, enum preference preference)
{
	const struct pp_spec *spec = &gmon->selection.options->spec;

	if (!gmon->is_sampled[image] || preference == ANY)
		return gmon->is_sampled[image];
	if (preference == NAMED)
		return pp_spec_names(spec, PP_TAG_BARE, path_of(gmon, image)) ||
		       pp_spec_names(spec, PP_TAG_IMAGE, path_of(gmon, image));
	return !gmon->has_more_apps && image_at(gmon, image)->path == gmon->app;
}

static int refuse_many(const struct gmon *gmon)
{
	const uint32_t nr_images = opdb_count_of(gmon->selection.catalog, OPDB_IMAGES);
	struct pp_mention names = { 0 };

	for (uint32_t a = 0; a < nr_images; a++) {
		if (!gmon->is_sampled[a])
			continue;
		pp_mention(&names, path_of(gmon, a));
		for (uint32_t b = 0; b < a; b++)
			if (gmon->is_sampled[b] &&
			    image_at(gmon, a)->path == image_at(gmon, b)->path &&
			    (is_preferred(gmon, a, NAMED) || is_preferred(gmon, a, PROGRAM)))
				return op_fail(gmon->err, EINVAL,
					       "several builds of %s have samples; choose one "
					       "with session:, since: or until:",
					       path_of(gmon, a));
	}
	return op_fail(gmon->err, EINVAL, "gprof reads one binary at a time; name one of %s",
		       names.text);
}

/* A program's name also selects the libraries that it ran, but here means its own code. */
static int choose_image(struct gmon *gmon)
{
	const uint32_t nr_images = opdb_count_of(gmon->selection.catalog, OPDB_IMAGES);

	gmon->is_sampled = calloc(nr_images + 1, sizeof(bool));
	if (!gmon->is_sampled)
		return op_nomem(gmon->err);
	if (pp_each_count(&gmon->selection, PP_NONE, note_count, gmon, gmon->err) < 0)
		return op_failure(gmon->err->code);
	if (gmon->app == PP_NONE)
		return pp_nothing_matches(&gmon->selection, gmon->err);
	for (enum preference preference = ANY; preference < NR_PREFERENCES; preference++) {
		size_t count = 0;

		for (uint32_t image = 0; image < nr_images; image++)
			if (is_preferred(gmon, image, preference) && !count++)
				gmon->image = image;
		if (count == 1)
			return 0;
	}
	return refuse_many(gmon);
}

static int open_binary(struct gmon *gmon)
{
	const uint32_t kind = image_at(gmon, gmon->image)->kind;

	if (kind != OPDB_IMAGE_FILE && kind != OPDB_IMAGE_KERNEL)
		return op_fail(gmon->err, ENOTSUP,
			       "%s is not a file that gprof could read; use 'opreport -c'",
			       path_of(gmon, gmon->image));
	if (pp_binaries_init(&gmon->binaries, &gmon->selection, gmon->log, gmon->err) < 0)
		return op_failure(gmon->err->code);
	gmon->binary = pp_binary_of(&gmon->binaries, gmon->image);
	if (!gmon->binary)
		return op_fail(gmon->err, ENOENT,
			       "the file must match the binary that gprof will read; say where %s "
			       "is with --image-path or --root",
			       path_of(gmon, gmon->image));
	return 0;
}

static int stop(void *arg, const struct opdb_count *count)
{
	(void)arg;
	(void)count;
	return 1;
}

/* Keeps the first that has samples. */
static int choose_event(struct gmon *gmon)
{
	struct pp_selection *selection = &gmon->selection;
	const char *chosen = NULL;
	bool has_others = false;

	for (uint32_t event = 0; event < selection->events.count; event++) {
		const int rc = pp_each_count(selection, event, stop, NULL, gmon->err);

		if (rc < 0)
			return rc;
		has_others |= rc && chosen;
		selection->events.at[event].is_hidden = !rc || chosen;
		if (rc && !chosen)
			chosen = selection->events.at[event].name;
	}
	if (has_others)
		op_notice(gmon->log, "this is %s; choose another event with event:NAME", chosen);
	return 0;
}

/* ---- Counting ---- */

/* There is one class, since all but events is merged. */
static uint64_t count_of(const struct gmon *gmon, const struct pp_row *row)
{
	const double count = round((double)pp_row_amount(row, 0).weight / gmon->unit);

	return (uint64_t)fmin(count, (double)(UINT64_C(1) << 62));
}

static bool is_kept(const struct gmon *gmon, const struct pp_row *row)
{
	const struct pp_profile *profile = &gmon->profile;

	return row->symbol->image == gmon->image &&
	       pp_percent(pp_row_amount(row, 0).weight, profile->classes.at[0].total.weight) >=
		       profile->options->threshold;
}

static int add_bins(struct gmon *gmon, const struct pp_row *row)
{
	const struct pp_span addresses = pp_row_parts(&gmon->profile, row, PP_ADDRESS);
	const struct opdb_name *range = row->symbol->range;

	op_vec_each(part, &addresses) {
		const uint64_t offset = part->cells->offset;
		struct bin bin = { .count = count_of(gmon, part) };

		if (!bin.count || !pp_binary_address(gmon->binary, offset, &bin.address))
			continue;
		/* A bin that two functions share goes to the second. */
		if (range && offset > range->start && offset + 1 == range->start + range->size)
			bin.address--;
		bin.address -= bin.address % BIN;
		if (op_vec_push(&gmon->bins, bin) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int add_arcs(struct gmon *gmon, const struct pp_row *row)
{
	const struct pp_span callees = pp_row_parts(&gmon->profile, row, PP_CALLEE);

	op_vec_each(callee, &callees) {
		struct arc arc = { .count = count_of(gmon, callee) };

		if (arc.count && is_kept(gmon, callee) &&
		    pp_binary_address(gmon->binary, row->symbol->offset, &arc.caller) &&
		    pp_binary_address(gmon->binary, callee->symbol->offset, &arc.callee) &&
		    op_vec_push(&gmon->arcs, arc) < 0)
			return -ENOMEM;
	}
	return 0;
}

static int compare_bins(const void *a, const void *b)
{
	return OP_COMPARE(((const struct bin *)a)->address, ((const struct bin *)b)->address);
}

static void join_bins(struct gmon *gmon)
{
	size_t kept = 0;

	op_vec_sort(&gmon->bins, compare_bins);
	op_vec_each(bin, &gmon->bins) {
		if (kept && gmon->bins.at[kept - 1].address == bin->address)
			gmon->bins.at[kept - 1].count += bin->count;
		else
			gmon->bins.at[kept++] = *bin;
	}
	gmon->bins.count = kept;
}

/* Samples that were taken at a rate differ in weight, so each counts as its share of the mean. */
static int count_all(struct gmon *gmon)
{
	const struct pp_profile *profile = &gmon->profile;
	const struct pp_amount total = profile->classes.at[0].total;
	const bool by_weight = pp_shows_weight(pp_class_event(profile, 0));

	gmon->unit = by_weight || !total.weight || !total.samples
			     ? 1
			     : (double)total.weight / (double)total.samples;
	op_vec_each(row, &profile->rows)
		if ((is_kept(gmon, row) && add_bins(gmon, row) < 0) ||
		    (row->symbol->image == gmon->image && add_arcs(gmon, row) < 0))
			return op_nomem(gmon->err);
	join_bins(gmon);
	if (!gmon->bins.count)
		return op_fail(gmon->err, ENODATA,
			       "no function of %s reaches the threshold; lower --threshold",
			       path_of(gmon, gmon->image));
	return 0;
}

static uint64_t span_of(const struct gmon *gmon)
{
	return gmon->bins.at[gmon->bins.count - 1].address - gmon->bins.at[0].address + BIN;
}

static uint64_t divide_up(uint64_t a, uint64_t b)
{
	return a / b + (a % b != 0);
}

static int choose_scale(struct gmon *gmon)
{
	const uint64_t span = span_of(gmon);
	uint64_t fullest = 1, heaviest = 1;

	if (!span || span > MAX_SPAN)
		return op_fail(gmon->err, E2BIG,
			       "the samples of %s lie more than 1 GiB apart, the limit of a "
			       "histogram; use 'opreport -c'",
			       path_of(gmon, gmon->image));
	op_vec_each(bin, &gmon->bins)
		fullest = OP_MAX(fullest, bin->count);
	op_vec_each(arc, &gmon->arcs)
		heaviest = OP_MAX(heaviest, arc->count);

	const uint64_t repeats = OP_MIN(MAX_REPEATED / span, MAX_HISTOGRAMS) ?: 1;

	gmon->divisor = 1;
	while (fullest / gmon->divisor >= repeats * UINT16_MAX ||
	       heaviest / gmon->divisor >= INT32_MAX)
		gmon->divisor *= 10;
	gmon->nr_histograms = divide_up(divide_up(fullest, gmon->divisor), UINT16_MAX);
	if (gmon->divisor > 1)
		op_notice(gmon->log,
			  "the counts are too large for gprof, so each stands for %" PRIu64 " %s",
			  gmon->divisor, pp_count_unit(pp_class_event(&gmon->profile, 0)));
	return 0;
}

/* ---- Writing ---- */

static void put_number(const struct gmon *gmon, FILE *out, uint64_t value, size_t size)
{
	for (size_t i = 0; i < size; i++)
		putc_unlocked(
			(uint8_t)(value >> 8 * (gmon->binary->file->big_endian ? size - 1 - i : i)),
			out);
}

static void put_address(const struct gmon *gmon, FILE *out, uint64_t address)
{
	put_number(gmon, out, address, gmon->binary->file->is_64 ? 8 : 4);
}

static uint64_t scaled(const struct gmon *gmon, uint64_t count)
{
	return (count + gmon->divisor / 2) / gmon->divisor;
}

/* It has what is left of each bin after @taken. */
static void put_histogram(const struct gmon *gmon, FILE *out, uint64_t taken)
{
	uint64_t address = gmon->bins.at[0].address;
	char unit[UNIT_SIZE] = "";

	op_copy_text(unit, sizeof(unit), pp_count_unit(pp_class_event(&gmon->profile, 0)));
	fputc(HISTOGRAM, out);
	put_address(gmon, out, address);
	put_address(gmon, out, address + span_of(gmon));
	put_number(gmon, out, span_of(gmon) / BIN, sizeof(uint32_t));
	put_number(gmon, out, 1, sizeof(uint32_t));
	fwrite(unit, 1, sizeof(unit), out);
	fputc('#', out);
	op_vec_each(bin, &gmon->bins) {
		const uint64_t count = scaled(gmon, bin->count);

		for (; address < bin->address; address += BIN)
			put_number(gmon, out, 0, sizeof(uint16_t));
		put_number(gmon, out, count > taken ? OP_MIN(count - taken, UINT16_MAX) : 0,
			   sizeof(uint16_t));
		address += BIN;
	}
}

static void put_file(const struct gmon *gmon, FILE *out)
{
	static const char spare[SPARE];

	fputs("gmon", out);
	put_number(gmon, out, GMON_VERSION, sizeof(uint32_t));
	fwrite(spare, 1, sizeof(spare), out);
	for (uint64_t i = 0; i < gmon->nr_histograms; i++)
		put_histogram(gmon, out, i * UINT16_MAX);
	op_vec_each(arc, &gmon->arcs) {
		fputc(ARC, out);
		put_address(gmon, out, arc->caller);
		put_address(gmon, out, arc->callee);
		put_number(gmon, out, scaled(gmon, arc->count) ?: 1, sizeof(uint32_t));
	}
}

static void tell_of(const struct gmon *gmon, const char *path)
{
	const struct pp_profile *profile = &gmon->profile;

	if (gmon->arcs.count)
		pp_cuts_warn(&profile->paths.cuts, gmon->log);
	else
		op_notice(gmon->log,
			  "no calls within %s were recorded, so read this with 'gprof -p'; "
			  "'operf -g' records them",
			  path_of(gmon, gmon->image));
	op_debug(gmon->log, OP_TOPIC_SFILE | OP_TOPIC_MISC, "%s is for %s", path,
		 gmon->binary->path ?: gmon->binary->name);
}

/*
 * gprof shares a function's time among its callers by their counts. It sees no time in other
 * images, so samples that fell there must not count as calls either.
 */
static int read_samples(struct gmon *gmon)
{
	if (choose_image(gmon) < 0 || open_binary(gmon) < 0)
		return op_failure(gmon->err->code);
	pp_select_image(&gmon->selection, gmon->image);
	return choose_event(gmon) ?: pp_profile_build(&gmon->profile, &gmon->selection, gmon->err);
}

int pp_gmon(const struct pp_options *given, FILE *standard, const struct op_log *log,
	    struct op_error *err)
{
	struct pp_options options = *given;
	OP_AUTO(drop_gmon) struct gmon gmon = { log, err, .app = PP_NONE };
	OP_AUTO(op_table_free) struct op_table losses = { 0 };
	struct pp_output output;

	options.by_symbol = options.callgraph = options.details = true;
	options.merge = PP_MERGE_CPU | PP_MERGE_TID | PP_MERGE_TGID | PP_MERGE_LIB;
	options.demangling = PP_DEMANGLE_NONE;
	pp_sessions_note_hidden(&options.spec, log);
	if (pp_select(&gmon.selection, &options, err) < 0 ||
	    pp_losses_sum(&losses, &gmon.selection, err) < 0)
		return op_failure(err->code);
	pp_hide_details(&gmon.selection, NULL);
	pp_losses_warn(&losses, &gmon.selection, log);
	if (read_samples(&gmon) < 0 || count_all(&gmon) < 0 || choose_scale(&gmon) < 0 ||
	    pp_output_open(&output, options.output, standard, err) < 0)
		return op_failure(err->code);
	if (isatty(fileno(output.stream)))
		return pp_output_close(
			&output,
			op_fail(err, EINVAL,
				"a gmon file is not for a terminal; name a file with -o"),
			err);
	tell_of(&gmon, options.output);
	put_file(&gmon, output.stream);
	return pp_output_close(&output, 0, err);
}
