/*
 * The HTML report: one file, with the markup, styles and script of page/ around the data.
 *
 * Its policy lets the browser run that script and use those styles, known by their hashes, and load
 * nothing. The data has no '<', so no name in it can end its element or begin a comment.
 */
#include "libpp/write_html.h"

#include <opscope/text.h>

#include "libop/memory_stream.h"

#define DATA_VERSION 1

struct memory {
	FILE *stream;
	char *text;
	size_t size;
};

static void drop_memory(struct memory *memory)
{
	op_drop_file(&memory->stream);
	free(memory->text);
}

static bool open_memory(struct memory *memory)
{
	memory->stream = op_open_memory(&memory->text, &memory->size);
	return memory->stream;
}

static bool is_whole(struct memory *memory)
{
	return op_flush_memory(memory->stream);
}

static void drop_html(struct pp_html *html)
{
	op_vec_free(&html->findings);
	op_pool_free(&html->texts);
}

void pp_html_item(FILE *out, size_t index, uint64_t number)
{
	char digits[24], *const end = digits + sizeof(digits), *at = end;

	/* There are millions, and fprintf() would take most of the time. */
	do
		*--at = (char)('0' + number % 10);
	while (number /= 10);
	if (index)
		*--at = ',';
	fwrite_unlocked(at, 1, (size_t)(end - at), out);
}

void pp_html_text(FILE *out, const char *key, const char *text)
{
	fprintf(out, ",\"%s\":", key);
	pp_json_string(out, text);
}

void pp_html_id(FILE *out, const char *key, uint32_t id)
{
	fprintf(out, ",\"%s\":", key);
	if (id == PP_NONE)
		fputs("null", out);
	else
		pp_html_item(out, 0, id);
}

static void tell_of_gaps(struct pp_html *html)
{
	struct pp_page *page = html->page;
	const struct pp_selection *selection = page->selection;

	pp_window_note_dropped(&selection->window, &selection->reader->reach, true, &html->notices);
	pp_losses_warn(html->writers->losses, selection, &html->notices);
	/* Details are of the same samples as another event, which speaks for them. */
	for (size_t i = 1; i < page->events.count; i++)
		if (pp_page_counted(&page->events.at[i])->is_detail)
			page->paths.cuts.totals[page->events.at[i].index].all =
				(struct pp_amount){ 0 };
	pp_cuts_warn(&page->paths.cuts, &html->notices);
	if (page->is_summarised)
		op_notice(&html->notices,
			  "time is summarised in %zu steps; for finer ones, choose a part with "
			  "--since and --until",
			  page->buckets.count);
}

static void tell_of_sides(const struct pp_html *html)
{
	for (size_t i = 0; i < PP_NR_SIDES; i++) {
		const struct pp_compared_side *side = &html->page->comparison->sides[i];
		const struct op_log log = { pp_side_name(i), .terminal = html->notices.reply };

		pp_losses_warn(html->writers[i].losses, side->selection, &log);
		pp_cuts_warn(&side->paths.cuts, &log);
	}
}

static int put_notices(struct pp_html *html, struct memory *notices)
{
	if (html->page->comparison)
		tell_of_sides(html);
	else
		tell_of_gaps(html);
	if (!is_whole(notices))
		return op_nomem(html->err);

	struct op_lines lines = { .rest = notices->text };

	/* An indented line goes on with the notice above it, after a tab. */
	for (char *at = notices->text; (at = strstr(at, "\n  "));)
		*at = '\t';

	fputs(",\n\"notices\":[", html->out);
	for (char *line; (line = op_next_line(&lines));) {
		fputs(lines.number > 1 ? "," : "", html->out);
		pp_json_string(html->out, op_trim(line));
	}
	fputc(']', html->out);
	return 0;
}

static int put_data(struct pp_html *html, const char *title, struct memory *notices)
{
	fprintf(html->out, "{\"version\":%d", DATA_VERSION);
	pp_html_text(html->out, "title", title);
	pp_html_about(html);
	pp_html_stacks(html);
	if (pp_html_sources(html) < 0 || pp_html_views(html) < 0)
		return op_failure(html->err->code);
	if (!html->page->events.count && !html->nr_views)
		return pp_nothing_matches(html->page->selection, html->err);
	if (pp_html_lanes(html) < 0 || pp_html_findings(html) < 0 || put_notices(html, notices) < 0)
		return op_failure(html->err->code);
	fputc('}', html->out);
	return 0;
}

/* These characters can only be within strings. U+2028 and U+2029 end a line for some tools. */
static void embed(FILE *out, const char *json)
{
	for (;; json++) {
		const size_t run = strcspn(json, "<>&\xe2");

		fwrite_unlocked(json, 1, run, out);
		json += run;
		if (!*json)
			return;
		if (op_starts_with(json, "\xe2\x80\xa8") || op_starts_with(json, "\xe2\x80\xa9")) {
			json += 2;
			fputs(*json == '\xa8' ? "\\u2028" : "\\u2029", out);
		} else if (*json == '\xe2') {
			putc_unlocked(*json, out);
		} else {
			fprintf(out, "\\u%04x", (unsigned int)*json);
		}
	}
}

static void put_document(FILE *out, const char *json)
{
	const char *template = (const char *)pp_page_template;
	const char *place = strstr(template, PP_DATA_PLACE);

	fwrite(template, 1, (size_t)(place - template), out);
	embed(out, json);
	fputs(place + strlen(PP_DATA_PLACE), out);
}

static int write_page(const struct pp_writer *writers, struct pp_page *page,
		      struct op_features *features)
{
	OP_AUTO(drop_memory) struct memory data = { 0 };
	OP_AUTO(drop_memory) struct memory notices = { 0 };
	char title[PP_PAGE_TITLE];

	if (!open_memory(&data) || !open_memory(&notices) || pp_page_title(page, title) < 0)
		return op_nomem(writers->err);

	OP_AUTO(drop_html)
	struct pp_html html = {
		.out = data.stream,
		.page = page,
		.writers = writers,
		.features = features,
		.notices.reply = notices.stream,
		.err = writers->err,
	};

	if (put_data(&html, title, &notices) < 0)
		return op_failure(writers->err->code);
	if (!is_whole(&data))
		return op_nomem(writers->err);
	put_document(writers->out, data.text);
	return 0;
}

int pp_html_page(const struct pp_writer *writer, struct pp_selection *selection,
		 struct op_features *features)
{
	OP_AUTO(pp_page_free) struct pp_page page = { 0 };

	return pp_page_build(&page, selection, false, writer->err)
		       ?: write_page(writer, &page, features);
}

int pp_html_comparison(const struct pp_writer *writers, const struct pp_comparison *comparison)
{
	OP_AUTO(pp_page_free) struct pp_page page = { 0 };

	return pp_page_compare(&page, comparison, writers->err) ?: write_page(writers, &page, NULL);
}
