/*
 * What the daemon asks of opscope-download, the program that talks to debuginfod servers for it.
 * Bodies are encoded as in <opscope/buf.h>. Requests need not wait for replies, which come in any
 * order.
 *
 *   request  text build-id
 *   reply    text build-id, text reason; for FOUND, the file is its descriptor
 *
 * When the daemon shuts the socket, the program drops what it has half fetched, and ends.
 */
#ifndef DAEMON_DOWNLOAD_H
#define DAEMON_DOWNLOAD_H

#define OPD_DOWNLOAD_PROGRAM "opscope-download"

enum opd_download_type {
	OPD_DOWNLOAD_REQUEST,
	OPD_DOWNLOAD_FOUND,
	OPD_DOWNLOAD_MISSING, /* the servers say that they have no such file */
	OPD_DOWNLOAD_FAILED,
};

#endif
