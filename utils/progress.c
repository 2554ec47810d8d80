/*
 * The text goes at the right edge of the cursor's line, and the cursor goes back to where it was.
 * So the profiled command's output lands where it would have, and a prompt is not erased.
 */
#include "utils/progress.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>

#define SAVE_CURSOR "\0337"
#define RESTORE_CURSOR "\0338"
#define TO_COLUMN "\033[%zuG"
#define ERASE_TO_RIGHT "\033[K"

bool progress_is_wanted(void)
{
	const char *term = getenv("TERM");

	return isatty(STDERR_FILENO) && !(term && strcmp(term, "dumb") == 0);
}

/* Not from the background, not over a full-screen program, and not if writing would block. */
static bool may_draw(void)
{
	struct pollfd terminal = { .fd = STDERR_FILENO, .events = POLLOUT };
	pid_t foreground = tcgetpgrp(STDERR_FILENO);
	struct termios modes;

	return (foreground < 0 || foreground == getpgrp()) &&
	       tcgetattr(STDERR_FILENO, &modes) == 0 && (modes.c_lflag & ICANON) &&
	       poll(&terminal, 1, 0) == 1 && terminal.revents == POLLOUT;
}

bool progress_show(const char *text)
{
	struct winsize size = { 0 };

	ioctl(STDERR_FILENO, TIOCGWINSZ, &size);

	size_t columns = size.ws_col ?: 80, width = strlen(text);

	if (width >= columns || !may_draw())
		return false;
	dprintf(STDERR_FILENO, SAVE_CURSOR TO_COLUMN "%s" RESTORE_CURSOR, columns - width, text);
	return true;
}

void progress_erase(void)
{
	if (may_draw())
		dprintf(STDERR_FILENO, ERASE_TO_RIGHT);
}
