#ifndef EXT_MEM_VIEW_H
#define EXT_MEM_VIEW_H

#include "books.h"

extern const struct opd_ext_view mem_memory_view, mem_pools_view, mem_leaks_view;

/* One note for each of the largest pools. */
int mem_note_pools(struct mem_books *books);

#define MEM_TAG_NAME_SIZE 1024

/* What to call a tag, from its text and its frame. Gives @name, or what lasts as the report. */
const char *mem_tag_name(char name[MEM_TAG_NAME_SIZE], const struct opd_report *report,
			 const char *text, const struct opd_frame *frame);

#endif
