/* The options that the collecting commands share: one for each setting, and those on features. */
#ifndef UTILS_COLLECT_OPTIONS_H
#define UTILS_COLLECT_OPTIONS_H

#include "libop/settings.h"
#include "utils/cli.h"

/* Values for a command's table. Those below COLLECT_SHARED go to its own handler. */
enum {
	COLLECT_SHARED = 0x100,
	COLLECT_SESSION_DIR,
	COLLECT_SYSTEM_WIDE,
	COLLECT_SEPARATE,
	COLLECT_VERBOSE,
	COLLECT_VERSION,
	COLLECT_HELP,
	COLLECT_USAGE,
	COLLECT_EXT_VAL,
	COLLECT_LIST_FEATURES,
	COLLECT_FEATURE_HELP,
	COLLECT_OBSOLETE = 0x200,
	COLLECT_SETTINGS = 0x1000,
};

#define COLLECT_SEPARATE_HELP "keep samples apart by: none, thread, cpu, all"
#define COLLECT_ALWAYS_APART                                              \
	"libraries and the kernel are always kept apart by application; " \
	"'opreport --merge=lib' joins them"

/* Gives a setting a short option or another name. Without a description it has the setting's. */
#define COLLECT_SETTING(member) (COLLECT_SETTINGS + (int)offsetof(struct op_settings, member))

/* OProfile's options that have lost their subject, by the reason that the notice gives. */
enum {
	OBSOLETE_VMLINUX = COLLECT_OBSOLETE,
	OBSOLETE_BUFFER,
	OBSOLETE_XEN,
	OBSOLETE_S390,
	OBSOLETE_LAZY,
};
#define COLLECT_IGNORE(name, letter, type, reason)                                       \
	{                                                                                \
		name, letter, (type) | POPT_ARGFLAG_DOC_HIDDEN, NULL, reason, NULL, NULL \
	}

struct collect_options {
	struct cli cli;
	struct op_settings settings; /* those that the command line gives */
	char *session_dir;	     /* NULL if not given */
	char *verbose;		     /* likewise */
	bool system_wide;
	bool has_obsolete;
	const char **operands; /* NULL if there are none */
	bool done;	       /* --help or the like has been answered: there is no more to do */

	OP_VEC(struct poptOption) table;
	bool list_features;
	char *feature_help;
};

struct collect_command {
	const char *name, *synopsis;
	/* These come first, and hide the shared options of the same name. */
	const struct poptOption *options;
	const struct cli_foreign *foreign;
	int (*handle)(struct collect_options *options, int val, const char *argument);
	bool runs_command; /* options end at the first operand, and none has an optional argument */
	bool takes_files;  /* nothing is sampled, so there are no options on how */
};

/* Close @options even after a failure, whose error is in its cli. */
int collect_options_parse(struct collect_options *options, const struct collect_command *command,
			  int argc, const char **argv);

/* As op_settings_set(), naming the option in an error. */
int collect_options_set(struct collect_options *options, const struct op_setting *row,
			const char *value);

/* As cli_close(). */
int collect_options_close(struct collect_options *options, int result);

#endif
