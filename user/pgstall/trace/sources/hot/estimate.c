// SPDX-License-Identifier: MIT
/*
 * Probes slow a backend severalfold, so calls for each second of a window mean little. Its own
 * count of transactions or of buffers is a clock that the probes do not disturb.
 */
#include "pgstall/trace/sources/hot/estimate.h"

#include <math.h>

/* With fewer, the part of a unit at each end of the window would matter. */
#define ENOUGH_TRANSACTIONS 4
#define ENOUGH_BUFFERS 50

/* Probes cost a real backend more than they cost in calibration, where caches are warm. */
#define LEAST_NET_SHARE 0.3

/* When the probes take this little, an error in their cost is less than a clock's noise. */
#define SLIGHT_PROBE_SHARE 0.1

#define GOLDEN_RATIO 0.6180339887498949

double estimate_unprobed_ns(const struct effort *before, const struct effort *window,
			    double probe_ns)
{
	double cpu_ns = (double)window->cpu_ns, net_ns = cpu_ns - probe_ns, share;

	if (probe_ns <= SLIGHT_PROBE_SHARE * cpu_ns)
		return net_ns;
	if (before->transactions >= ENOUGH_TRANSACTIONS &&
	    window->transactions >= ENOUGH_TRANSACTIONS)
		share = (double)window->transactions / (double)before->transactions;
	else if (before->buffers >= ENOUGH_BUFFERS && window->buffers >= ENOUGH_BUFFERS)
		share = (double)window->buffers / (double)before->buffers;
	else
		return net_ns >= LEAST_NET_SHARE * cpu_ns ? net_ns : 0;
	return fmin(share * (double)before->cpu_ns, cpu_ns);
}

size_t estimate_draw(const uint64_t *weights, size_t count, uint64_t turn)
{
	uint64_t total = 0, position;
	size_t i;

	for (i = 0; i < count; i++)
		total += weights[i];
	position = (uint64_t)(fmod(0.5 + (double)turn * GOLDEN_RATIO, 1) * (double)total);
	for (i = 0; i < count && position >= weights[i]; i++)
		position -= weights[i];
	return i;
}
