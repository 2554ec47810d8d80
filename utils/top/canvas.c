#include "utils/top/canvas.h"

#include <langinfo.h>
#include <limits.h>
#include <wchar.h>

struct glyph {
	char text[MB_LEN_MAX + 1];
	size_t width;
};

bool top_has_unicode(void)
{
	return strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
}

/* These would turn the rest of the line around. */
static bool sets_direction(wchar_t wide)
{
	return wide == 0x200e || wide == 0x200f || (wide >= 0x202a && wide <= 0x202e) ||
	       (wide >= 0x2066 && wide <= 0x2069);
}

static struct glyph next_glyph(const char **text)
{
	struct glyph glyph = { 0 };
	mbstate_t state = { 0 };
	wchar_t wide;
	const size_t size = mbrtowc(&wide, *text, strnlen(*text, MB_LEN_MAX), &state);
	const int width = size > MB_LEN_MAX || sets_direction(wide) ? -1 : wcwidth(wide);

	if (width < 0) {
		glyph.width = (size_t)snprintf(glyph.text, sizeof(glyph.text), "\\x%02x",
					       (unsigned char)*(*text)++);
		return glyph;
	}
	memcpy(glyph.text, *text, size);
	glyph.width = (size_t)width;
	*text += size;
	return glyph;
}

size_t top_text_width(const char *text)
{
	size_t width = 0;

	while (*text)
		width += next_glyph(&text).width;
	return width;
}

static void write_what_fits(struct top_canvas *canvas, enum top_style style, const char *text,
			    size_t end)
{
	while (*text && canvas->y < canvas->height) {
		const struct glyph glyph = next_glyph(&text);

		if (canvas->x + glyph.width > end)
			return;
		canvas->put(canvas, style, glyph.text);
		canvas->x += glyph.width;
	}
}

void top_write_until(struct top_canvas *canvas, enum top_style style, const char *text, size_t end)
{
	end = OP_MIN(end, canvas->width);
	if (canvas->x + top_text_width(text) <= end) {
		write_what_fits(canvas, style, text, end);
	} else if (canvas->x < end) {
		write_what_fits(canvas, style, text, end - 1);
		write_what_fits(canvas, style, top_has_unicode() ? "…" : "~", end);
		top_pad(canvas, style, end);
	}
}

void top_write(struct top_canvas *canvas, enum top_style style, const char *text)
{
	top_write_until(canvas, style, text, canvas->width);
}

void top_print(struct top_canvas *canvas, enum top_style style, const char *fmt, ...)
{
	char text[1024];
	va_list args;

	va_start(args, fmt);
	vsnprintf(text, sizeof(text), fmt, args);
	va_end(args);
	top_write(canvas, style, text);
}

void top_pad(struct top_canvas *canvas, enum top_style style, size_t end)
{
	for (; canvas->y < canvas->height && canvas->x < OP_MIN(end, canvas->width); canvas->x++)
		canvas->put(canvas, style, " ");
}

void top_end_line(struct top_canvas *canvas)
{
	if (canvas->end_line)
		canvas->end_line(canvas);
	canvas->x = 0;
	canvas->y++;
}
