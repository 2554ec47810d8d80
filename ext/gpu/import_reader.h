/* What the readers of each format share. They make rows, and import_row.c makes records of them. */
#ifndef EXT_GPU_IMPORT_READER_H
#define EXT_GPU_IMPORT_READER_H

#include <opscope/table.h>
#include <opscope/vec.h>

#include "gpu.h"

/* In the order of reading. Of two forms of a record the first is kept, so the fuller ones lead. */
enum import_form {
	IMPORT_DATABASE,
	IMPORT_JSON,
	IMPORT_CALLS_CSV, /* before the work that they launched */
	IMPORT_WORK_CSV,
	IMPORT_COMPANION, /* written beside a trace, and none itself */
	IMPORT_FOREIGN,
};

struct import_file {
	char *path;
	int fd; /* keeps a file that has no name of its own; else -1 */
	enum import_form form;
	size_t run_size;  /* of the start of @path that the files of one run share */
	const char *what; /* a companion's content */
	const char *instead;
};

enum import_field {
	/* Numbers. */
	IMPORT_START,
	IMPORT_END,
	IMPORT_QUEUED,
	IMPORT_PID,
	IMPORT_TID,
	IMPORT_CORRELATION,
	IMPORT_EXTERNAL,
	IMPORT_DEVICE,
	IMPORT_SOURCE,
	IMPORT_QUEUE,
	IMPORT_BYTES,
	IMPORT_ADDRESS,
	IMPORT_OBJECT,
	IMPORT_PRIVATE,
	IMPORT_GROUP,
	IMPORT_GRID,
	IMPORT_WORKGROUP = IMPORT_GRID + 3,
	IMPORT_NR_NUMBERS = IMPORT_WORKGROUP + 3,
	/* Texts. */
	IMPORT_DOMAIN = IMPORT_NR_NUMBERS,
	IMPORT_NAME,
	IMPORT_OPERATION,
	IMPORT_NO_FIELD,
};

/* The domain of code objects and their symbols, which have no time of their own. */
#define IMPORT_CODE_DOMAIN "CODE_OBJECT"

struct import_row {
	uint64_t numbers[IMPORT_NR_NUMBERS]; /* GPU_UNKNOWN where the file has none */
	const char *domain;		     /* as rocprofv3 spells it: "KERNEL_DISPATCH"... */
	const char *name, *operation;
	const char *app; /* a command line */
};

/* What has come of the file being read. */
struct import_tally {
	uint64_t rows, bad, repeated, others;
	char other_kind[48];	/* of the first of the others */
	uint32_t repeated_from; /* a file's index */
	uint64_t first_time;
};

/*
 * Most calls launch nothing and are in no other file, and remembering them all would be most of an
 * import's memory. So the CSV files of work get a first reading, to learn what is still to come.
 */
struct import_preview {
	bool is_running;
	uint32_t kinds;		/* a bit for each that they hold */
	uint64_t *correlations; /* likewise, but distant ones share a bit; NULL without a preview */
	uint32_t nr_unseen;	/* the other traces are all among this many first files */
};

struct gpu_import {
	struct gpu *gpu;
	OP_VEC(struct import_file) files;
	uint32_t current, nr_traces; /* the traces come first in @files */
	struct import_tally tally;
	struct import_preview preview;

	struct op_table seen;	 /* the records of earlier files */
	struct op_table threads; /* the process of each thread of this run */
	uint32_t run_pid;
	char run_name[64];
	OP_VEC(char) name; /* room to tidy one */
};

/* ---- import_row.c ---- */

void import_rows_init(struct gpu_import *import);
void import_rows_free(struct gpu_import *import);
/* Until @preview.is_running is cleared, rows are only noted, and nothing is said of them. */
int import_begin_preview(struct gpu_import *import, struct op_error *err);
void import_row_init(struct import_row *row);
void import_row_set_text(struct import_row *row, enum import_field field, const char *text);

/* @place and @number say where the row is, such as "line" and 7. Fails only for lack of memory. */
int import_add_row(struct gpu_import *import, const struct import_row *row, const char *place,
		   uint64_t number, struct op_error *err);
OP_PRINTF(4, 5)
void import_bad_row(struct gpu_import *import, const char *place, uint64_t number, const char *fmt,
		    ...);
/* Says something about the file being read. */
OP_PRINTF(2, 3) void import_notice(struct gpu_import *import, const char *fmt, ...);
const char *import_file_name(const struct import_file *file);

/* ---- import_columns.c ---- */

/* Whether a column's @title is @plain, but for its case and all that is no letter or digit. */
bool import_title_is(const char *title, const char *plain);
enum import_field import_find_field(const char *title);

/* A whole number as a spreadsheet may have saved it. *@decimal_mark is learnt; start with 0. */
bool import_parse_number(const char *text, char *decimal_mark, uint64_t *value);

/* ---- The formats. Each sniffer sets @file's form if the file is its own. ---- */

void import_sniff_csv(struct import_file *file);
void import_sniff_json(struct import_file *file);
void import_sniff_database(struct import_file *file);
int import_read_csv(struct gpu_import *import, const char *path, struct op_error *err);
int import_read_json(struct gpu_import *import, const char *path, struct op_error *err);
int import_read_database(struct gpu_import *import, const char *path, struct op_error *err);

#endif
