/* Which of the compiled CPU levels this machine can run. */
#ifndef MLFAST_CPU_FEATURES_H
#define MLFAST_CPU_FEATURES_H

#if defined(__x86_64__)
#include <cpuid.h>

static int has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

/* 0 for baseline, 1 for AVX2, 2 for AVX-512 with VNNI. */
static int highest_cpu_level(void) {
    unsigned a, b, c, d, saved_registers;
    if (!__get_cpuid(1, &a, &b, &c, &d) ||
        !has_all(c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_POPCNT))
        return 0;
    /* The CPU's word is not enough: the system must save the wide registers too. */
    __asm__("xgetbv" : "=a"(saved_registers), "=d"(d) : "c"(0));
    if (!has_all(saved_registers, 0x06) || !__get_cpuid_count(7, 0, &a, &b, &c, &d) ||
        !has_all(b, bit_AVX2 | bit_BMI | bit_BMI2))
        return 0;
    if (!has_all(saved_registers, 0xe0) || !has_all(c, bit_AVX512VNNI) ||
        !has_all(b, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL))
        return 1;
    return 2;
}
#else
static int highest_cpu_level(void) { return 0; }
#endif

#endif
