// SPDX-License-Identifier: MIT
/* Adapts the streams of zlib and libzstd. */
#include "pgstall/model/recording/compression.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include "base/alloc.h"
#include "base/util.h"

#define GZIP_WINDOW (MAX_WBITS + 16) /* the 16 asks zlib for gzip's header and checksum */
#define GZIP_MEMORY_LEVEL 8
#define GZIP_MAGIC 0x088b1f

static void transfer_advance(struct transfer *transfer, size_t taken, size_t given)
{
	transfer->from += taken;
	transfer->from_left -= taken;
	transfer->to += given;
	transfer->to_left -= given;
}

static int gzip_run(int (*run)(z_stream *, int), z_stream *stream, struct transfer *transfer,
		    int flush)
{
	int result;

	stream->next_in = (const Bytef *)transfer->from;
	stream->avail_in = transfer->from_left;
	stream->next_out = (Bytef *)transfer->to;
	stream->avail_out = transfer->to_left;
	result = run(stream, flush);
	transfer_advance(transfer, transfer->from_left - stream->avail_in,
			 transfer->to_left - stream->avail_out);
	return result;
}

static void *gzip_packer_open(void)
{
	z_stream *stream = xcalloc(1, sizeof(*stream));

	if (deflateInit2(stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW, GZIP_MEMORY_LEVEL,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		out_of_memory();
	return stream;
}

static enum step gzip_pack(void *stream, struct transfer *transfer, bool last)
{
	if (gzip_run(deflate, stream, transfer, last ? Z_FINISH : Z_SYNC_FLUSH) == Z_STREAM_ERROR)
		return STEP_FAILED;
	return transfer->to_left ? STEP_DONE : STEP_MORE;
}

static void gzip_packer_close(void *stream)
{
	deflateEnd(stream);
	free(stream);
}

static void *gzip_unpacker_open(void)
{
	z_stream *stream = xcalloc(1, sizeof(*stream));

	if (inflateInit2(stream, GZIP_WINDOW) != Z_OK)
		out_of_memory();
	return stream;
}

static enum step gzip_unpack(void *unpacker, struct transfer *transfer, const char **problem)
{
	z_stream *stream = unpacker;
	int result = gzip_run(inflate, stream, transfer, Z_NO_FLUSH);

	if (result == Z_OK || result == Z_BUF_ERROR)
		return STEP_MORE;
	*problem = stream->msg ?: zError(result);
	return result == Z_STREAM_END ? STEP_DONE : STEP_FAILED;
}

static void gzip_unpacker_close(void *stream)
{
	inflateEnd(stream);
	free(stream);
}

static void *zstd_packer_open(void)
{
	ZSTD_CCtx *packer = ZSTD_createCCtx();

	if (!packer)
		out_of_memory();
	ZSTD_CCtx_setParameter(packer, ZSTD_c_checksumFlag, 1);
	return packer;
}

static enum step zstd_step(size_t result, struct transfer *transfer, const ZSTD_inBuffer *in,
			   const ZSTD_outBuffer *out)
{
	if (ZSTD_isError(result))
		return STEP_FAILED;
	transfer_advance(transfer, in->pos, out->pos);
	return result ? STEP_MORE : STEP_DONE;
}

static enum step zstd_pack(void *packer, struct transfer *transfer, bool last)
{
	ZSTD_inBuffer in = { transfer->from, transfer->from_left, 0 };
	ZSTD_outBuffer out = { transfer->to, transfer->to_left, 0 };

	return zstd_step(ZSTD_compressStream2(packer, &out, &in, last ? ZSTD_e_end : ZSTD_e_flush),
			 transfer, &in, &out);
}

static void zstd_packer_close(void *packer)
{
	ZSTD_freeCCtx(packer);
}

static void *zstd_unpacker_open(void)
{
	ZSTD_DCtx *unpacker = ZSTD_createDCtx();

	if (!unpacker)
		out_of_memory();
	return unpacker;
}

static enum step zstd_unpack(void *unpacker, struct transfer *transfer, const char **problem)
{
	ZSTD_inBuffer in = { transfer->from, transfer->from_left, 0 };
	ZSTD_outBuffer out = { transfer->to, transfer->to_left, 0 };
	size_t result = ZSTD_decompressStream(unpacker, &out, &in);

	*problem = ZSTD_getErrorName(result);
	return zstd_step(result, transfer, &in, &out);
}

static void zstd_unpacker_close(void *unpacker)
{
	ZSTD_freeDCtx(unpacker);
}

static const struct compression gzip = {
	.name = "gzip",
	.suffix = ".gz",
	.packer_open = gzip_packer_open,
	.pack = gzip_pack,
	.packer_close = gzip_packer_close,
	.unpacker_open = gzip_unpacker_open,
	.unpack = gzip_unpack,
	.unpacker_close = gzip_unpacker_close,
};

static const struct compression zstd = {
	.name = "zstd",
	.suffix = ".zst",
	.packer_open = zstd_packer_open,
	.pack = zstd_pack,
	.packer_close = zstd_packer_close,
	.unpacker_open = zstd_unpacker_open,
	.unpack = zstd_unpack,
	.unpacker_close = zstd_unpacker_close,
};

const struct compression *compression_of_path(const char *path)
{
	const char *suffix = strrchr(path, '.') ?: "";

	return !strcmp(suffix, gzip.suffix) ? &gzip : !strcmp(suffix, zstd.suffix) ? &zstd : NULL;
}

const struct compression *compression_of_member(const char *bytes, size_t size)
{
	uint32_t magic;

	if (size < sizeof(magic))
		return NULL;
	memcpy(&magic, bytes, sizeof(magic));
	magic = le32toh(magic);
	if ((magic & 0xffffff) == GZIP_MAGIC)
		return &gzip;
	/* pzstd begins with a frame that is to be skipped. */
	if (magic == ZSTD_MAGICNUMBER ||
	    (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START)
		return &zstd;
	return NULL;
}
