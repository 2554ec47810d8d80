/* What opimport and opreport do, within the process, for targets whose input is files. */
#ifndef TESTS_FUZZ_COMMANDS_H
#define TESTS_FUZZ_COMMANDS_H

#include "libpp/fleet.h"

/*
 * Writes the files of an input into @subfolder of the private folder. Each follows a line
 * "--file NAME", with the newline before that. @mend, if given, may change each one first.
 */
void fuzz_write_files(const char *subfolder, const uint8_t *data, size_t size,
		      void (*mend)(uint8_t *bytes, size_t size));

/*
 * As that, for the current session. A block is taken to reach to the next magic, and is given that
 * size and its checksum, unless the byte of its header that should be zero is not.
 */
void fuzz_write_session(const uint8_t *data, size_t size);

/* Imports @name, which is in @folder, into a session there. False if that is refused. */
bool fuzz_import(const char *folder, const char *name);

/* What an input may give rise to, and so which reports are worth trying on it. */
enum fuzz_content {
	FUZZ_COUNTS = 1 << 0,
	FUZZ_ADDRESSES = 1 << 1,
	FUZZ_GPU = 1 << 2,
	FUZZ_IBS = 1 << 3,
	FUZZ_MEM = 1 << 4,
	FUZZ_SCHED = 1 << 5,
};

/* Those of features, by whether the input names them. */
unsigned int fuzz_features_in(const uint8_t *data, size_t size);

/* The arguments of one of those reports. Nearly any change to the input picks another. */
const char *fuzz_pick_report(unsigned int contents, const uint8_t *data, size_t size);

/*
 * Reports on @fleet, or if that is NULL on the session directory @folder. @arguments are opreport's
 * with a space between them, each option as -X or --NAME=VALUE.
 */
void fuzz_report(const char *folder, struct pp_fleet *fleet, const char *arguments);

#endif
