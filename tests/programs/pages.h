/* Where pages.c keeps its anonymous pages, so that a plug-in can tell their faults from others. */
#ifndef PAGES_H
#define PAGES_H

#include <stdint.h>
#include <unistd.h>

#define ANON_START (UINT64_C(1) << 36)
#define ANON_PAGES 300

/* The number of the page that holds @address, or -1 if it is none of them. */
static inline int anon_page(uint64_t address)
{
	uint64_t page = (address - ANON_START) / (uint64_t)getpagesize();

	return page < ANON_PAGES ? (int)page : -1;
}

#endif
