/* What opimport and opreport do, within the process, for targets whose input is files. */
#ifndef TESTS_FUZZ_COMMANDS_H
#define TESTS_FUZZ_COMMANDS_H

#include <opscope/base.h>

#define FUZZ_SESSION "samples/current"

/*
 * Writes the files of an input into @subfolder of the private folder. Each follows a line
 * "--file NAME", with the newline before that. @mend, if given, may change each one first.
 */
void fuzz_write_files(const char *subfolder, const uint8_t *data, size_t size,
		      void (*mend)(uint8_t *bytes, size_t size));

/* Imports @name, which is in @folder, into a session there. Then reports on it. */
void fuzz_import(const char *folder, const char *name, size_t variant);

/* Writes one kind of report, which @variant picks, of the session directory @folder. */
void fuzz_report(const char *folder, size_t variant);

#endif
