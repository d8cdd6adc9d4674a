// Compiles the kernel that applies the penalties for repeated words.
#include "core/team.cuh"
#include "decode/sample/penalties.h"

KBEST_TEAM_KERNEL(kbest::sampling::Penalties);
