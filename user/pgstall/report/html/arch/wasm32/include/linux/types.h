/* SPDX-License-Identifier: MIT */
/* The kernel's integers, which the headers that are shared with BPF use. */
#ifndef WASM32_LINUX_TYPES_H
#define WASM32_LINUX_TYPES_H

typedef unsigned char __u8;
typedef unsigned short __u16;
typedef unsigned int __u32;
typedef unsigned long long __u64;
typedef int __s32;
typedef long long __s64;

#endif
