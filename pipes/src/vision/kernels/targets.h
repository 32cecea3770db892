#pragma once

// Highway compiles a kernel's file once for each instruction set, and picks one at run time. Ours
// need vectors of a fixed size, for which NEON serves on processors with scalable ones.
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#undef HWY_TARGET_INCLUDE
