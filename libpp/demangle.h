/* C++ and Rust names as their authors wrote them. */
#ifndef LIBPP_DEMANGLE_H
#define LIBPP_DEMANGLE_H

#include <opscope/base.h>

#define PP_MAX_DEMANGLED 16384

enum pp_demangling {
	PP_DEMANGLE_NORMAL,
	PP_DEMANGLE_NONE,
	PP_DEMANGLE_SMART, /* also drops the standard library's default template arguments */
};

/* A zeroed one is ready. Its first mangled name takes over SIGVTALRM; use it on one thread. */
struct pp_demangler {
	struct pp_demangler_state *state;
};

/* Gives @name itself if it is not mangled or cannot be decoded, else text valid until next time. */
const char *pp_demangle(struct pp_demangler *demangler, enum pp_demangling mode, const char *name);
void pp_demangler_free(struct pp_demangler *demangler);

#endif
