/*
 * Turning the fleet's ids into a reader's. Whatever the server sends is only data: an id that it
 * does not explain becomes "[unknown]" or "[truncated]", so that no sample goes missing.
 */
#ifndef LIBFLEET_LOOKUP_H
#define LIBFLEET_LOOKUP_H

#include "libdb/reader.h"
#include "libfleet/client.h"

struct fleet_known {
	uint64_t id;

	uint32_t index;	 /* an event's id, a symbol's image or a stack; else OPDB_MISSING */
	uint32_t depth;	 /* of a stack */
	uint64_t offset; /* of a symbol in its image, or of a stack in callers */
};

struct fleet_caller {
	uint32_t symbol; /* index in symbols */
	bool is_guessed;
};

struct fleet_lookup {
	struct fleet_client *client;
	struct opdb_reader *reader;
	struct op_table events, symbols, stacks; /* of struct fleet_known */
	OP_VEC(struct fleet_caller) callers;
	OP_VEC(struct fleet_range) ranges;
	struct op_pool names;
	bool failed; /* out of memory */
};

void fleet_lookup_init(struct fleet_lookup *lookup, struct fleet_client *client,
		       struct opdb_reader *reader);
void fleet_lookup_free(struct fleet_lookup *lookup);

/* Notes that @id is to be looked up, and gives its index in @table, one of the lookup's. */
uint32_t fleet_want(struct fleet_lookup *lookup, struct op_table *table, uint64_t id);

static inline const struct fleet_known *fleet_known(const struct op_table *table, uint32_t index)
{
	return op_table_at(table, index);
}

/* Each is called once. Code is the symbols and the stacks. */
int fleet_look_up_events(struct fleet_lookup *lookup, struct op_error *err);
int fleet_look_up_code(struct fleet_lookup *lookup, struct op_error *err);

/* Reads a String into the reader's catalog. */
uint32_t fleet_get_string(struct fleet_lookup *lookup, struct op_cursor *row);

/* Runs @sql and has @take read each row. Fails if the answer is not whole rows, or too many. */
int fleet_each_row(struct fleet_lookup *lookup, const struct op_buf *sql,
		   void (*take)(void *arg, struct op_cursor *row), void *arg, struct op_error *err);

#endif
