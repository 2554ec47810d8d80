#include "utils/top/screen.h"

#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <term.h>
#include <wctype.h>

#define CONTROL(letter) ((letter) - '@')
#define ESCAPE CONTROL('[')
#define DELETE 0x7f
#define ESCAPE_DELAY_MS 50
#define FAR INT_MAX
/* Curses' own keys have the numbers of letters, so they are moved past the last character. */
#define SPECIAL(key) (0x110000 + (key))

int top_screen_check(struct op_error *err)
{
	const char *name = getenv("TERM") ?: "";
	int reason;

	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
		return op_fail(err, ENOTTY, "standard %s is not a terminal",
			       isatty(STDOUT_FILENO) ? "input" : "output");
	if (setupterm(NULL, STDOUT_FILENO, &reason) != OK)
		return op_fail(err, ENOTTY, "TERM='%s' names no known terminal", name);

	const bool can_move = cursor_address;

	del_curterm(cur_term);
	return can_move ? 0 : op_fail(err, ENOTTY, "a '%s' terminal cannot move its cursor", name);
}

/* It is not safe in a handler, but nothing is left to lose. The signal then takes its course. */
static void restore_and_die(int number)
{
	endwin(); /* NOLINT(bugprone-signal-handler,cert-sig30-c) */
	raise(number);
}

/* Curses leaves a signal alone only if it has a handler. Else it discards those that wait. */
static void do_nothing(int number)
{
	(void)number;
}

static void catch_crashes(void)
{
	static const int numbers[] = { SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS };
	const struct sigaction action = { .sa_handler = restore_and_die,
					  .sa_flags = (int)SA_RESETHAND };

	for (size_t i = 0; i < OP_COUNT_OF(numbers); i++)
		sigaction(numbers[i], &action, NULL);
}

static void choose_attributes(int attributes[TOP_NR_STYLES])
{
	const char *no_color = getenv("NO_COLOR");

	attributes[TOP_STRONG] = attributes[TOP_WARNING] = A_BOLD;
	attributes[TOP_FAINT] = A_DIM;
	attributes[TOP_HEADING] = A_BOLD | A_UNDERLINE;
	attributes[TOP_CURSOR] = A_REVERSE;
	if ((no_color && *no_color) || !has_colors() || start_color() != OK ||
	    use_default_colors() != OK)
		return;
	init_pair(TOP_BAR, COLOR_CYAN, -1);
	init_pair(TOP_WARNING, COLOR_RED, -1);
	attributes[TOP_BAR] |= (int)COLOR_PAIR(TOP_BAR);
	attributes[TOP_WARNING] |= (int)COLOR_PAIR(TOP_WARNING);
}

static void put(struct top_canvas *canvas, enum top_style style, const char *text)
{
	attrset(op_container_of(canvas, struct top_screen, canvas)->attributes[style]);
	mvaddstr((int)canvas->y, (int)canvas->x, text);
}

static void restore(struct op_last_will *will)
{
	(void)will;
	if (!isendwin())
		endwin();
}

int top_screen_open(struct top_screen *screen, struct op_error *err)
{
	signal(SIGTSTP, do_nothing);
	screen->curses = newterm(NULL, stdout, stdin);
	if (!screen->curses)
		return op_fail(err, ENOTTY, "cannot set up the terminal; try --batch");
	catch_crashes();
	op_last_will_add(&screen->will, restore);
	cbreak();
	noecho();
	nodelay(stdscr, TRUE);
	keypad(stdscr, TRUE);
	set_escdelay(ESCAPE_DELAY_MS);
	curs_set(0);
	choose_attributes(screen->attributes);
	top_screen_renew(screen, false);
	return 0;
}

void top_screen_close(struct top_screen *screen)
{
	if (!screen->curses)
		return;
	op_last_will_drop(&screen->will);
	restore(&screen->will);
	delscreen(op_take(&screen->curses));
}

void top_screen_draw(struct top_screen *screen, const struct top_model *model)
{
	if (screen->is_suspended)
		return;
	screen->canvas =
		(struct top_canvas){ .width = (size_t)COLS, .height = (size_t)LINES, .put = put };
	erase();
	top_draw_screen(&screen->canvas, model, &screen->scroll);
	refresh();
}

void top_screen_suspend(struct top_screen *screen)
{
	sigset_t set;

	if (!isendwin())
		endwin();
	screen->is_suspended = true;
	sigemptyset(&set);
	sigaddset(&set, SIGTSTP);
	signal(SIGTSTP, SIG_DFL);
	raise(SIGTSTP);
	pthread_sigmask(SIG_UNBLOCK, &set, NULL);
	pthread_sigmask(SIG_BLOCK, &set, NULL);
	signal(SIGTSTP, do_nothing);
	/* Without a shell to wake us, the kernel does not stop us either. */
	kill(getpid(), SIGCONT);
}

void top_screen_renew(struct top_screen *screen, bool was_stopped)
{
	struct winsize size;

	if (was_stopped) {
		/* After SIGSTOP too, a shell has had the terminal. */
		if (!isendwin())
			endwin();
		screen->is_suspended = false;
	}
	if (screen->is_suspended)
		return;
	if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row && size.ws_col)
		resize_term(size.ws_row, size.ws_col);
	clearok(curscr, TRUE);
}

static void erase_character(char *text)
{
	size_t last = 0;

	for (size_t at = 0; text[at];) {
		const int size = mblen(text + at, MB_CUR_MAX);

		last = at;
		at += (size_t)OP_MAX(size, 1);
	}
	text[last] = '\0';
}

/* False if the key is not for the filter. */
static bool type(struct top_model *model, wint_t key)
{
	char *filter = top_level(model)->filter;
	const size_t size = strlen(filter);

	switch (key) {
	case ESCAPE:
		*filter = '\0';
		model->is_typing = false;
		return true;
	case '\n':
	case SPECIAL(KEY_ENTER):
		model->is_typing = false;
		return true;
	case CONTROL('U'):
		*filter = '\0';
		return true;
	case CONTROL('H'):
	case DELETE:
	case SPECIAL(KEY_BACKSPACE):
		erase_character(filter);
		return true;
	default:
		if (key < SPECIAL(0) && iswprint(key)) {
			if (size + MB_CUR_MAX < TOP_FILTER_SIZE)
				snprintf(filter + size, TOP_FILTER_SIZE - size, "%lc", key);
			return true;
		}
		model->is_typing = key != SPECIAL(KEY_LEFT) && key != SPECIAL(KEY_RIGHT);
		return false;
	}
}

static long rows_moved_by(const struct top_screen *screen, wint_t key)
{
	switch (key) {
	case 'k':
	case SPECIAL(KEY_UP):
		return -1;
	case 'j':
	case SPECIAL(KEY_DOWN):
		return 1;
	case SPECIAL(KEY_PPAGE):
		return -(long)screen->scroll.room;
	case SPECIAL(KEY_NPAGE):
		return (long)screen->scroll.room;
	case SPECIAL(KEY_HOME):
		return -FAR;
	case SPECIAL(KEY_END):
		return FAR;
	default:
		return 0;
	}
}

static int obey(const struct top_screen *screen, struct top_model *model, wint_t key)
{
	const long rows = rows_moved_by(screen, key);

	switch (key) {
	case 'q':
		return 1;
	case '\n':
	case 'l':
	case SPECIAL(KEY_ENTER):
	case SPECIAL(KEY_RIGHT):
		return top_model_enter(model);
	case ESCAPE:
		if (*top_level(model)->filter)
			*top_level(model)->filter = '\0';
		else
			top_model_leave(model);
		return 0;
	case 'h':
	case DELETE:
	case SPECIAL(KEY_BACKSPACE):
	case SPECIAL(KEY_LEFT):
		top_model_leave(model);
		return 0;
	case '\t':
		top_model_switch_lists(model);
		return 0;
	case 'e':
	case 'E':
		top_model_switch_event(model, key == 'E');
		return 0;
	case '/':
		model->is_typing = true;
		return 0;
	case 'p':
	case ' ':
		model->is_paused = !model->is_paused;
		return 0;
	case '?':
	case SPECIAL(KEY_F(1)):
		model->shows_help = true;
		return 0;
	case CONTROL('L'):
		clearok(curscr, TRUE);
		return 0;
	default:
		return rows ? top_model_move(model, rows) : 0;
	}
}

int top_screen_read_keys(struct top_screen *screen, struct top_model *model)
{
	int rc = 0, kind;
	wint_t key;

	while (rc == 0 && !screen->is_suspended && (kind = get_wch(&key)) != ERR) {
		if (kind == KEY_CODE_YES)
			key = SPECIAL(key);
		if (key == SPECIAL(KEY_RESIZE))
			continue;
		if (model->shows_help)
			model->shows_help = false;
		else if (!model->is_typing || !type(model, key))
			rc = obey(screen, model, key);
		rc = rc ?: top_model_update(model);
	}
	return rc;
}
