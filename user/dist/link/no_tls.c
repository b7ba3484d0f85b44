// SPDX-License-Identifier: MIT
/*
 * Takes the place of GnuTLS, which cannot be linked statically. pgstall serve never asks for TLS,
 * so libmicrohttpd only tells GnuTLS to start and to stop, and ignores the answers.
 */

int no_tls(void);

int no_tls(void)
{
	return -1;
}
