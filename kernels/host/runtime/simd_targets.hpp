#pragma once

// Include before Highway, in a file that is compiled once for each instruction set. On x86 those are SSE2, AVX2 and
// AVX-512: the rest would add build time, and speed on few processors.

// NOLINTNEXTLINE(cppcoreguidelines-macro-usage)
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2)
