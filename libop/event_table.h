/* Event tables: the events that neither the kernel nor libpfm4 names. */
#ifndef LIBOP_EVENT_TABLE_H
#define LIBOP_EVENT_TABLE_H

#include "libop/event_entry.h"

/*
 * Adds the tables common/NAME and ext/NAME: those under $OPROFILE_EVENTS_DIR, then the installed
 * ones. Of two events with one name the first is kept. An error gives the file and line.
 */
int op_event_tables_load(struct op_event_entries *entries, struct op_error *err);

/* Adds the table in the folder @table, such as arm/armv8-pmuv3, if either place has it. */
int op_event_table_find(struct op_event_entries *entries, const char *table, struct op_error *err);

/* $OPROFILE_EVENTS_DIR, or NULL. */
const char *op_event_tables_own_root(void);
/* Whether that has @table. */
bool op_event_table_is_own(const char *table);
/* Adds the names of the tables ARCH/CPU that it has. */
int op_event_tables_list_own(struct op_pool *names);

/* Adds the one table in @root/@table. */
int op_event_table_load(struct op_event_entries *entries, const char *root, const char *table,
			struct op_error *err);

#endif
