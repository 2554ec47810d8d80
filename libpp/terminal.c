#include "libpp/terminal.h"

#include <sys/ioctl.h>

#include <opscope/buf.h>
#include <opscope/text.h>

#include "libpp/writers.h"

#define USUAL_COLUMNS 80
#define FEWEST_COLUMNS 20
#define ROOMY_COLUMNS 125 /* from here on, cells have their full width */
#define SHORTEST_CELL 13
#define SHORTEST_NAME 16
#define FALLBACK_INDENT 4
#define TAB_STOP 8
#define HOT_PERCENT 5
#define ELLIPSIS "..."
#define ESCAPE_WIDTH 4 /* \xNN */

static const char *const colours[] = {
	[PP_MARK_PLAIN] = "\033[m",
	[PP_MARK_TITLE] = "\033[1m",
	[PP_MARK_HOT] = "\033[31m",
	[PP_MARK_BETTER] = "\033[32m",
};

/* Combining marks and joiners, and East Asian and pictographic blocks. In order. */
static const struct {
	uint32_t first, last, width;
} odd_widths[] = {
	{ 0x300, 0x36f, 0 },	 { 0x483, 0x489, 0 },	  { 0x591, 0x5bd, 0 },
	{ 0x64b, 0x65f, 0 },	 { 0x1100, 0x115f, 2 },	  { 0x1160, 0x11ff, 0 },
	{ 0x1ab0, 0x1aff, 0 },	 { 0x1dc0, 0x1dff, 0 },	  { 0x200b, 0x200f, 0 },
	{ 0x20d0, 0x20ff, 0 },	 { 0x26a1, 0x26a1, 2 },	  { 0x2705, 0x2705, 2 },
	{ 0x2728, 0x2728, 2 },	 { 0x274c, 0x274c, 2 },	  { 0x2b50, 0x2b50, 2 },
	{ 0x2e80, 0x303e, 2 },	 { 0x3041, 0x3098, 2 },	  { 0x3099, 0x309a, 0 },
	{ 0x309b, 0xa4cf, 2 },	 { 0xac00, 0xd7a3, 2 },	  { 0xf900, 0xfaff, 2 },
	{ 0xfe00, 0xfe0f, 0 },	 { 0xfe20, 0xfe2f, 0 },	  { 0xfe30, 0xfe6f, 2 },
	{ 0xff01, 0xff60, 2 },	 { 0xffe0, 0xffe6, 2 },	  { 0x1f300, 0x1f64f, 2 },
	{ 0x1f680, 0x1f6ff, 2 }, { 0x1f7e0, 0x1f7f0, 2 }, { 0x1f90c, 0x1f9ff, 2 },
	{ 0x1fa70, 0x1faff, 2 }, { 0x20000, 0x3fffd, 2 },
};

struct glyph {
	size_t size, width; /* in bytes, and in columns */
};

static struct glyph glyph_at(const char *text)
{
	const uint8_t *bytes = (const uint8_t *)text;

	if (*bytes >= ' ' && *bytes <= '~')
		return (struct glyph){ 1, 1 };

	const size_t size = op_utf8_length(text);
	uint32_t code = *bytes & (0x7fU >> size);

	for (size_t i = 1; i < size; i++)
		code = code << 6 | (bytes[i] & 0x3fU);
	if (size < 2 || code < 0xa0)
		return (struct glyph){ 1, ESCAPE_WIDTH };
	for (size_t i = 0; i < OP_COUNT_OF(odd_widths) && odd_widths[i].first <= code; i++)
		if (code <= odd_widths[i].last)
			return (struct glyph){ size, odd_widths[i].width };
	return (struct glyph){ size, 1 };
}

static size_t put_glyph(FILE *out, const char *text, struct glyph glyph)
{
	if (glyph.width == ESCAPE_WIDTH)
		fprintf(out, "\\x%02x", (unsigned char)*text);
	else
		fwrite(text, 1, glyph.size, out);
	return glyph.width;
}

size_t pp_text_width(const char *text)
{
	size_t width = 0;

	for (struct glyph glyph; *text; text += glyph.size) {
		glyph = glyph_at(text);
		width += glyph.width;
	}
	return width;
}

size_t pp_put_cut(FILE *out, const char *text, size_t width)
{
	const size_t whole = pp_text_width(text);
	size_t used = strlen(ELLIPSIS);

	if (whole <= width) {
		op_put_printable(out, text);
		return whole;
	}
	for (struct glyph glyph; *text; text += glyph.size) {
		glyph = glyph_at(text);
		if (used + glyph.width > width)
			break;
		used += put_glyph(out, text, glyph);
	}
	fputs(ELLIPSIS, out);
	return used;
}

void pp_put_name_cell(FILE *out, const struct pp_options *options, const char *text, size_t width)
{
	const size_t columns = options->screen.columns;

	if (!columns || options->long_names) {
		pp_put_cell(out, text, width);
		return;
	}
	width = OP_MAX(width * OP_MIN(columns, ROOMY_COLUMNS) / ROOMY_COLUMNS, SHORTEST_CELL);
	fprintf(out, "%*s", (int)(width - pp_put_cut(out, text, width - 1)), "");
}

void pp_put_last_name(FILE *out, const struct pp_options *options, const char *text)
{
	pp_mark(out, options, PP_MARK_BODY);
	op_put_printable(out, text);
	if (!options->long_names)
		pp_mark(out, options, PP_MARK_CUT);
}

void pp_mark_share(FILE *out, const struct pp_options *options, uint64_t part, uint64_t whole)
{
	if (pp_percent(part, whole) >= HOT_PERCENT)
		pp_mark(out, options, PP_MARK_HOT);
}

void pp_find_screen(struct pp_options *options, FILE *out)
{
	const char *term = getenv("TERM") ?: "", *no_colour = getenv("NO_COLOR") ?: "";
	struct winsize size = { 0 };
	uint64_t columns = 0;

	if ((options->output && strcmp(options->output, "-") != 0) ||
	    strcasecmp(options->format ?: "text", "text") != 0 || !isatty(fileno(out)))
		return;
	if (!op_parse_uint(getenv("COLUMNS") ?: "", &columns) || !columns)
		columns = ioctl(fileno(out), TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
	columns = OP_MAX(columns ?: USUAL_COLUMNS, FEWEST_COLUMNS);
	options->screen.columns = (size_t)OP_MIN(columns, UINT16_MAX);
	options->screen.has_colour = !*no_colour && *term && strcmp(term, "dumb") != 0;
}

/* ---- The stream ---- */

struct fitter {
	FILE *out;
	struct pp_screen screen;
	struct op_buf line;
	size_t column, indent;
	bool is_coloured;
};

static bool is_mark(char byte)
{
	return byte >= PP_MARK_BODY && byte <= PP_MARK_BETTER;
}

static struct glyph glyph_in_line(const char *text, size_t column)
{
	if (*text == '\t')
		return (struct glyph){ 1, TAB_STOP - column % TAB_STOP };
	return is_mark(*text) ? (struct glyph){ 1, 0 } : glyph_at(text);
}

/* The column that the text up to @end leads to. */
static size_t column_after(const char *text, const char *end, size_t column)
{
	for (struct glyph glyph; text < end; text += glyph.size) {
		glyph = glyph_in_line(text, column);
		column += glyph.width;
	}
	return column;
}

static void cut_name(char *line, size_t columns)
{
	char *name = strchr(line, PP_MARK_BODY), *end = name ? strchr(name, PP_MARK_CUT) : NULL;
	const size_t whole = column_after(line, strchr(line, '\0'), 0);

	if (!end || whole <= columns)
		return;

	const size_t width = column_after(name, end, 0);
	const size_t after = FALLBACK_INDENT + column_after(end, strchr(end, '\0'), 0);
	size_t room = width - OP_MIN(width, whole - columns);
	char *kept = name + 1;

	/* With too little room beside the figures, it has the next line to itself. */
	if (room < SHORTEST_NAME)
		room = OP_MAX(columns - OP_MIN(columns, after), SHORTEST_NAME);
	if (width <= room)
		return;
	for (size_t used = strlen(ELLIPSIS); (used += glyph_at(kept).width) <= room;)
		kept += glyph_at(kept).size;
	/* What goes is wider than the dots, and so has more bytes. */
	memmove(mempcpy(kept, ELLIPSIS, strlen(ELLIPSIS)), end, strlen(end) + 1);
}

static void obey(struct fitter *fitter, enum pp_mark mark)
{
	if (mark == PP_MARK_BODY && fitter->column + SHORTEST_NAME <= fitter->screen.columns)
		fitter->indent = fitter->column;
	if (!colours[mark] || !fitter->screen.has_colour ||
	    (mark == PP_MARK_PLAIN && !fitter->is_coloured))
		return;
	fputs(colours[mark], fitter->out);
	fitter->is_coloured = mark != PP_MARK_PLAIN;
}

static void break_line(struct fitter *fitter)
{
	fprintf(fitter->out, "\n%*s", (int)fitter->indent, "");
	fitter->column = fitter->indent;
}

/* Breaks a word only if it is longer than a line. */
static void put_word(struct fitter *fitter, const char *word, const char *end)
{
	for (struct glyph glyph; word < end; word += glyph.size) {
		glyph = glyph_in_line(word, fitter->column);
		if (is_mark(*word)) {
			obey(fitter, (enum pp_mark)word[0]);
			continue;
		}
		if (fitter->column + glyph.width > fitter->screen.columns)
			break_line(fitter);
		fitter->column += put_glyph(fitter->out, word, glyph);
	}
}

static void put_line(struct fitter *fitter, char *line)
{
	const size_t columns = fitter->screen.columns;

	cut_name(line, columns);
	if (strlen(line) > columns && !line[strspn(line, "-")])
		line[columns] = '\0';
	fitter->column = 0;
	fitter->indent = FALLBACK_INDENT;
	while (*line) {
		char *word = line + strspn(line, " \t"), *end = word + strcspn(word, " \t");
		const size_t start = column_after(line, word, fitter->column);
		const size_t width = column_after(word, end, 0);

		if (start + width <= columns ||
		    (start < columns && fitter->indent + width > columns)) {
			fprintf(fitter->out, "%*s", (int)(start - fitter->column), "");
			fitter->column = start;
		} else if (width) {
			break_line(fitter);
		}
		put_word(fitter, word, end);
		line = end;
	}
	obey(fitter, PP_MARK_PLAIN);
	fputc('\n', fitter->out);
}

static void end_line(struct fitter *fitter)
{
	op_put_bytes(&fitter->line, "", 1);
	if (!fitter->line.failed)
		put_line(fitter, (char *)fitter->line.bytes);
	fitter->line.size = 0;
}

static ssize_t take_bytes(void *cookie, const char *bytes, size_t size)
{
	struct fitter *fitter = cookie;

	for (size_t i = 0; i < size; i++)
		if (bytes[i] == '\n')
			end_line(fitter);
		else
			op_put_bytes(&fitter->line, &bytes[i], 1);
	return (ssize_t)size;
}

static int close_fitter(void *cookie)
{
	OP_AUTO_FREE struct fitter *fitter = cookie;

	if (fitter->line.size)
		end_line(fitter);

	const bool failed = fitter->line.failed;

	op_buf_free(&fitter->line);
	return failed ? EOF : 0;
}

FILE *pp_screen_open(const struct pp_options *options, FILE *out)
{
	if (!options->screen.columns)
		return out;

	struct fitter *fitter = calloc(1, sizeof(*fitter));
	const cookie_io_functions_t functions = { .write = take_bytes, .close = close_fitter };
	FILE *stream = fitter ? fopencookie(fitter, "w", functions) : NULL;

	if (!stream) {
		free(fitter);
		return NULL;
	}
	*fitter = (struct fitter){ .out = out, .screen = options->screen };
	/* Notices must keep their place among the lines. */
	setvbuf(stream, NULL, _IOLBF, 0);
	return stream;
}

int pp_screen_close(FILE *stream, FILE *out, int result, struct op_error *err)
{
	return stream != out && fclose(stream) != 0 && result >= 0 ? op_nomem(err) : result;
}
