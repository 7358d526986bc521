// SPDX-License-Identifier: GPL-2.0
/* Gives rxe and siw the CRC instructions that a real kernel would. User-Mode Linux has only tables. */
#include <crypto/internal/hash.h>
#include <linux/crc32.h>
#include <linux/module.h>
#include <linux/unaligned.h>

/* The kernel's, for aligned blocks of 16 bytes, and four of them at least. */
u32 crc32_pclmul_le_16(const u8 *data, size_t bytes, u32 crc);

static int update_crc32(struct shash_desc *desc, const u8 *data, unsigned int bytes)
{
	u32 *crc = shash_desc_ctx(desc);
	unsigned int head = -(uintptr_t)data % 16, body;

	if (bytes >= head + 64) {
		body = round_down(bytes - head, 16);
		*crc = crc32_pclmul_le_16(data + head, body, crc32_le(*crc, data, head));
		data += head + body;
		bytes -= head + body;
	}
	*crc = crc32_le(*crc, data, bytes);
	return 0;
}

static int update_crc32c(struct shash_desc *desc, const u8 *data, unsigned int bytes)
{
	u32 *state = shash_desc_ctx(desc);
	u64 crc = *state;

	for (; bytes >= sizeof(u64); bytes -= sizeof(u64), data += sizeof(u64))
		asm("crc32q %1, %0" : "+r"(crc) : "r"(get_unaligned_le64(data)));
	*state = __crc32c_le(crc, data, bytes);
	return 0;
}

/* CRC-32C starts from all ones, and is inverted at the end. */
static u32 inversion(struct shash_desc *desc)
{
	return crypto_shash_alg(desc->tfm)->update == update_crc32c ? ~0U : 0;
}

static int init(struct shash_desc *desc)
{
	*(u32 *)shash_desc_ctx(desc) = inversion(desc);
	return 0;
}

static int final(struct shash_desc *desc, u8 *digest)
{
	put_unaligned_le32(*(u32 *)shash_desc_ctx(desc) ^ inversion(desc), digest);
	return 0;
}

#define ALGORITHM(name)                                                                  \
	{ .init = init, .update = update_##name, .final = final,                         \
	  .descsize = sizeof(u32), .digestsize = sizeof(u32),                            \
	  .base = { .cra_name = #name, .cra_driver_name = #name "-fast",                 \
		    .cra_priority = 200, .cra_blocksize = 1, .cra_module = THIS_MODULE } }

static struct shash_alg algorithms[] = { ALGORITHM(crc32), ALGORITHM(crc32c) };

static int __init fast_crc_init(void)
{
	return crypto_register_shashes(algorithms, ARRAY_SIZE(algorithms));
}

module_init(fast_crc_init);
MODULE_DESCRIPTION("CRC-32 and CRC-32C by x86's instructions, for User-Mode Linux");
MODULE_LICENSE("GPL");
