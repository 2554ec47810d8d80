/*
 * What opcontrol keeps for a user and not for a session directory, for OProfile's scripts. Those
 * name the directory once, and expect settings to follow them from one directory to the next.
 *
 *	~/.oprofile/daemonrc, daemonrc_new	OProfile's own, which are only ever read
 *	$XDG_STATE_HOME/opcontrol/session-dir	a link to the directory for calls that name none
 *	$XDG_STATE_HOME/opcontrol/settings-dir	a link to where such a call last saved settings
 *
 * A user who has none of these gets none until a call is in OProfile's manner.
 */
#ifndef UTILS_OPCONTROL_HOME_H
#define UTILS_OPCONTROL_HOME_H

#include <limits.h>

#include "libop/settings.h"

/* Each is "" if there is none. */
struct home {
	char state[PATH_MAX]; /* the folder of the links, which need not exist */
	char old_settings[PATH_MAX];
	char session_dir[PATH_MAX], settings_dir[PATH_MAX];
};

void home_read(struct home *home);

static inline bool home_is_in_use(const struct home *home)
{
	return *home->session_dir || *home->old_settings;
}

/* Puts in @dir the session directory of a call that names none. It has PATH_MAX bytes. */
int home_choose_dir(const struct home *home, char *dir, const struct op_log *log,
		    struct op_error *err);

/* Loads the settings of @dir, or those that it inherits if it has none. */
int home_load_settings(const struct home *home, struct op_settings *settings, const char *dir,
		       const struct op_log *log, struct op_error *err);

/* With @lends_settings, directories without settings will inherit those of @dir. */
int home_remember(const struct home *home, const char *dir, bool lends_settings,
		  const struct op_log *log, struct op_error *err);

#endif
