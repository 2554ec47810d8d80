/* For the tests of libpp: sessions of known content, and reports on them. */
#ifndef TESTS_UNIT_PP_SESSION_H
#define TESTS_UNIT_PP_SESSION_H

#include "libdb/writer.h"
#include "libpp/report.h"
#include "libpp/sides.h"
#include "tests/unit/unit.h"

/* Samples to record. What is left out is the first event, unseparated, and a weight of 10 each. */
struct samples {
	uint64_t count;
	const char *app, *image;
	uint64_t offset;
	uint64_t weight;
	uint32_t event, callers;
	uint32_t tgid, tid, cpu; /* with a tgid, all three count */
};

/* The next commit of ./oprofile_data, and the options of the next report. */
extern struct opdb_batch batch;
extern struct pp_options options;
extern struct op_features features;
extern const char *build_id; /* of the images from now on, if not NULL */

/* What the last report wrote. */
extern char *output, *notices;

uint32_t string(const char *text);
uint32_t event(const char *name, uint64_t period, const char *mask, uint32_t flags);
uint32_t image(const char *path);
uint32_t call(uint32_t callers, const char *path, uint64_t offset);
/* Names 0x100 bytes, which are linked 0x400000 above their offset. */
void name(const char *path, uint64_t offset, enum opdb_name_kind kind, const char *text);
void record(struct samples samples);
void commit(void);
void save_as(const char *session);

/* @spec is words between spaces. Clears the options afterwards. */
int report(const char *spec);

#define assert_report(spec, expected)               \
	do {                                        \
		assert_ok(report(spec));            \
		ck_assert_str_eq(output, expected); \
	} while (0)

#define assert_has(text, part) ck_assert_msg(strstr(text, part), "no '%s' in: %s", part, text)

/* Gives each test an empty session. */
void add_session_fixture(TCase *tests);

#endif
