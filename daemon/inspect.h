/*
 * What the daemon asks of opscope-inspect, the program that parses binaries for it. Bodies are
 * encoded as in <opscope/buf.h>. A reply has the type of its request, or is a FAILURE.
 *
 *   HELLO     request  uint version
 *             reply    nothing; the program is in its jail
 *   IDENTIFY  reply    text build-id, text digest, uint size
 *   LOOKUP    request  text path, uint count, and for each offset: uint distance from the last
 *             reply    text debug link, then to the end, for each range:
 *                      uint kind, uint start, uint size, uint address, text name
 *   RULES     request  as LOOKUP
 *             reply    to the end, for each range: uint start, uint size, uint size of the rule,
 *                      and the rule as in libimage/rule.h
 *   SYMTAB    request  as LOOKUP, without offsets
 *             reply    text debug link, uint 1 if it or its debug file has a .symtab, or else 0
 *   FAILURE   reply    text reason
 *
 * With SHORT added to its type, a reply was made while memory ran out, and may lack something.
 *
 * The binary is the request's first descriptor, or the vdso if it has none. Further descriptors
 * are candidates for its debug file, or root folders to look for it in. The debug link is "" unless
 * the program was denied a look for that file. A reply may cover only the first of the offsets, but
 * at least one. Those of variables are as in libdb/data.h.
 */
#ifndef DAEMON_INSPECT_H
#define DAEMON_INSPECT_H

#define OPD_INSPECT_PROGRAM "opscope-inspect"
#define OPD_INSPECT_VERSION 1
#define OPD_INSPECT_MAX_OFFSETS 8192
#define OPD_INSPECT_MAX_NAME 16000
#define OPD_INSPECT_SHORT 0x100U

enum opd_inspect_type {
	OPD_INSPECT_FAILURE,
	OPD_INSPECT_HELLO,
	OPD_INSPECT_IDENTIFY,
	OPD_INSPECT_LOOKUP,
	OPD_INSPECT_RULES,
	OPD_INSPECT_SYMTAB,
};

#endif
