/*
 * What to profile, and how. opcontrol keeps these in <session-dir>/daemonrc.
 *
 * A member of struct op_settings and its row in op_setting_table[] make a setting: the row gives it
 * its option in every collecting command, its key in daemonrc and its line in --status.
 */
#ifndef LIBOP_SETTINGS_H
#define LIBOP_SETTINGS_H

#include <sys/types.h>

#include <opscope/buf.h>
#include <opscope/error.h>
#include <opscope/vec.h>

#include "libop/feature.h"

/* Each string is allocated. */
struct op_strings {
	char **at;
	size_t count, room;
};

/* Zeroed settings are the defaults. */
struct op_settings {
	struct op_strings events;   /* one spec each; none means the default event */
	struct op_strings features; /* NAME[:ARGS] */
	struct op_strings images;   /* real paths to keep; none means all */
	char *ext_path;
	char *vmlinux; /* only shown, for the scripts that check what they have set */

	/* The target: a process, else a cgroup, else the whole system. */
	pid_t pid;
	char *pid_started; /* tells that process from a later one with its number */
	char *cgroup;

	bool separate_thread, separate_cpu;
	unsigned int callgraph;	       /* the deepest stack to keep; 0 for no stacks */
	unsigned int unwind;	       /* enum op_unwind */
	unsigned int stack_size;       /* bytes to copy; 0 for OP_DEFAULT_STACK_SIZE */
	unsigned int cpu_buffer_size;  /* samples that a ring should hold; 0 to let us choose */
	unsigned int sync_interval_ms; /* 0 for OP_DEFAULT_SYNC_MS */
	unsigned int max_size_kb;      /* of the daemon's history; 0 for OP_DEFAULT_MAX_SIZE_KB */
	unsigned int max_age_s;	       /* 0 for OP_DEFAULT_MAX_AGE_S */

	unsigned int cpu_budget; /* millionths of one CPU; 0 for no limit */
	char *group;		 /* that may read and control */

	uint64_t given; /* a bit for each row that was set, if only to its default */
};

enum op_unwind {
	OP_UNWIND_DWARF,
	OP_UNWIND_FP,
};

#define OP_DEFAULT_SYNC_MS 5000
#define OP_DEFAULT_MAX_SIZE_KB (1U << 20)
#define OP_DEFAULT_MAX_AGE_S (30U * 24 * 3600)
#define OP_DEFAULT_STACK_SIZE (64U << 10)
#define OP_MAX_CALLGRAPH 4096
#define OP_SETTINGS_FILE "daemonrc"

enum op_setting_kind {
	OP_SETTING_FLAG,     /* bool */
	OP_SETTING_NUMBER,   /* unsigned int, or pid_t */
	OP_SETTING_SIZE,     /* unsigned int of bytes, written "8192", "8k"... */
	OP_SETTING_CHOICE,   /* unsigned int: an index in choices */
	OP_SETTING_DURATION, /* unsigned int of milliseconds, written "5", "1.5s", "250ms"... */
	OP_SETTING_PERCENT,  /* unsigned int of millionths, written "0.5", "2%"... */
	OP_SETTING_SPACE,    /* unsigned int of KiB, written "500M", "1.5G", "none"... */
	OP_SETTING_AGE,	     /* unsigned int of seconds, written "12h", "30 days", "none"... */
	OP_SETTING_TEXT,     /* char *, NULL if empty */
	OP_SETTING_LIST,     /* struct op_strings */
};

struct op_setting {
	size_t offset; /* of the member */
	enum op_setting_kind kind;
	bool is_daemons;       /* it means nothing to a single recording */
	const char *key;       /* in daemonrc; if it ends with '_', a list has one for each item */
	const char *count_key; /* of such a list's length, where OProfile wrote one */

	const char *option, *argument, *help; /* NULL if no option sets it */
	const char *implied;		      /* the value of the option given bare, if it may be */
	const char *label;		      /* if --status is to show it when it is set */

	unsigned int least, most;	  /* of a number other than 0, or of a list's length */
	size_t (*span)(const char *list); /* the first item's length, if commas part the items */
	const char *none;		  /* the word that stands for an empty list */
	const char *const *choices;	  /* ends with NULL */
};

extern const struct op_setting op_setting_table[]; /* ends with a NULL key */

const struct op_setting *op_setting_at(size_t offset);
#define OP_SETTING(member) op_setting_at(offsetof(struct op_settings, member))

static inline void *op_setting_member(const struct op_setting *row,
				      const struct op_settings *settings)
{
	return (char *)settings + row->offset;
}

/* Sets a value as a person writes it. A list grows by it. The error does not name the setting. */
int op_settings_set(struct op_settings *settings, const struct op_setting *row, const char *value,
		    struct op_error *err);
void op_settings_clear(struct op_settings *settings, const struct op_setting *row);
bool op_settings_given(const struct op_settings *settings, const struct op_setting *row);
bool op_settings_is_default(const struct op_settings *settings, const struct op_setting *row);

/* Writes a value so that op_settings_set() reads it back; a list with commas between its items. */
void op_settings_put_value(FILE *out, const struct op_settings *settings,
			   const struct op_setting *row);

/* Moves what was given in @changes over what is in @settings. A new target replaces the old. */
void op_settings_merge(struct op_settings *settings, struct op_settings *changes);

/* Likewise, leaving @changes as they are. */
int op_settings_overlay(struct op_settings *settings, const struct op_settings *changes,
			struct op_error *err);

/* The first row in which two settings would collect differently, or NULL. */
const struct op_setting *op_settings_differ(const struct op_settings *a,
					    const struct op_settings *b);
void op_settings_free(struct op_settings *settings);

/*
 * Checks all that can be checked without opening an event, and makes the settings independent of
 * the working directory. Points @features at their plug-in path.
 */
int op_settings_prepare(struct op_settings *settings, struct op_features *features,
			const struct op_log *log, struct op_error *err);

/* Puts in @args, as a string, the arguments of all the @specs that name the feature @code. */
int op_settings_join_args(const struct op_strings *specs, const struct op_feature *code,
			  struct op_buf *args, struct op_error *err);

/* Whether the process that prepared settings name still exists. */
bool op_settings_pid_exists(const struct op_settings *settings);

/* Reads daemonrc's format, spoiling @text. @name is for messages. */
int op_settings_parse(struct op_settings *settings, char *text, const char *name,
		      const struct op_log *log, struct op_error *err);

/*
 * Reads a file that a person keeps for the daemon. Its keys may also be the options' names, and a
 * line that is not understood is an error.
 */
int op_settings_read_config(struct op_settings *settings, const char *path,
			    const struct op_log *log, struct op_error *err);

/* Gives daemonrc's format in *text, to be freed. */
int op_settings_format(const struct op_settings *settings, char **text, struct op_error *err);

/* @dir is the session directory. It is no error to load from one that has no daemonrc. */
int op_settings_load(struct op_settings *settings, const char *dir, const struct op_log *log,
		     struct op_error *err);
/* The same from a file of any name, which must exist. */
int op_settings_load_file(struct op_settings *settings, const char *path, const struct op_log *log,
			  struct op_error *err);
/* Puts the SESSION_DIR of OProfile's daemonrc, or "", in @dir, which has PATH_MAX bytes. */
int op_settings_read_session_dir(const char *path, char *dir, struct op_error *err);
/* Keeps the comments, the unknown keys and the order of the file that is there. */
int op_settings_save(const struct op_settings *settings, const char *dir, struct op_error *err);

#endif
