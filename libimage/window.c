#include "libimage/elf.h"

_Static_assert(OPIMG_MAX_NAME <= OPIMG_WINDOW_SIZE, "a name must fit in a window");

void opimg_window_open(struct opimg_window *window, const struct opimg *image,
		       struct opimg_extent extent, enum opimg_access access)
{
	extent.size =
		extent.offset < image->size ? OP_MIN(extent.size, image->size - extent.offset) : 0;
	window->image = image;
	window->extent = extent;
	window->step = access;
	window->first = 0;
	window->held = 0;
}

struct op_cursor opimg_peek(struct opimg_window *window, uint64_t position, size_t wanted)
{
	if (position >= window->extent.size)
		return op_cursor_over(window->bytes, 0);

	size_t most = OP_MIN(window->extent.size - position, sizeof(window->bytes));

	wanted = OP_MIN(wanted, most);
	if (position < window->first || position - window->first + wanted > window->held) {
		size_t size = OP_MAX(wanted, window->step);

		window->first = position;
		window->held = opimg_read(window->image, window->bytes, OP_MIN(size, most),
					  window->extent.offset + position);
	}

	size_t skip = position - window->first;

	return op_cursor_over(window->bytes + skip, window->held - skip);
}

const uint8_t *opimg_entry(struct opimg_window *window, uint64_t index, size_t size)
{
	struct op_cursor in = opimg_peek(window, index * size, size);

	return in.left >= size ? in.at : NULL;
}

void opimg_text(struct opimg_window *window, uint64_t position, char text[OPIMG_MAX_NAME + 1])
{
	struct op_cursor in = opimg_peek(window, position, 128);

	if (!memchr(in.at, '\0', in.left))
		in = opimg_peek(window, position, OPIMG_MAX_NAME);

	size_t size = strnlen((const char *)in.at, OP_MIN(in.left, OPIMG_MAX_NAME));

	if (size == in.left && size < OPIMG_MAX_NAME)
		size = 0;
	memcpy(text, in.at, size);
	text[size] = '\0';
}
