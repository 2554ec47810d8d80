/* Comma lists from the command line. */
#ifndef LIBPP_LIST_H
#define LIBPP_LIST_H

#include <opscope/error.h>
#include <opscope/vec.h>

/* A zeroed one is empty. It owns its words. */
struct pp_list {
	char **at;
	size_t count, room;
};

int pp_list_add(struct pp_list *list, const char *word, struct op_error *err);

/*
 * Adds each word of @text, skipping empty ones. "\," is a comma within a word, and so is one
 * between brackets, which lets a C++ or Rust name be pasted from a report.
 */
int pp_list_split(struct pp_list *list, const char *text, struct op_error *err);
bool pp_list_has(const struct pp_list *list, const char *word);
void pp_list_free(struct pp_list *list);

/* The place of @word in @names, which end with NULL. Fails by offering the nearest, or all. */
int pp_choose(const char *what, const char *word, const char *const *names, struct op_error *err);

/* Names for a message, each once: "a, b, c", ending in "..." if more came than fit. */
struct pp_mention {
	char text[256];
	bool full;
};

void pp_mention(struct pp_mention *mention, const char *name);

#endif
