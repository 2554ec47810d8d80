/* Lines of styled text, cut to a width in the locale's own columns, for a screen or a stream. */
#ifndef UTILS_TOP_CANVAS_H
#define UTILS_TOP_CANVAS_H

#include <opscope/base.h>
#include <opscope/error.h>

enum top_style {
	TOP_PLAIN,
	TOP_STRONG,
	TOP_FAINT,
	TOP_HEADING,
	TOP_CURSOR,
	TOP_BAR,
	TOP_WARNING,
	TOP_NR_STYLES
};

struct top_canvas {
	size_t width, height;
	size_t x, y;
	/* Gets one printable character or escape, which fits at x and y. */
	void (*put)(struct top_canvas *canvas, enum top_style style, const char *text);
	void (*end_line)(struct top_canvas *canvas); /* optional */
};

/* Any text is safe: what the locale cannot print comes out as \xNN. */
size_t top_text_width(const char *text);
void top_write(struct top_canvas *canvas, enum top_style style, const char *text);
OP_PRINTF(3, 4)
void top_print(struct top_canvas *canvas, enum top_style style, const char *fmt, ...);

/* Writes no further than the column @end, and marks a cut. */
void top_write_until(struct top_canvas *canvas, enum top_style style, const char *text, size_t end);
void top_pad(struct top_canvas *canvas, enum top_style style, size_t end);
void top_end_line(struct top_canvas *canvas);

bool top_has_unicode(void);

#endif
