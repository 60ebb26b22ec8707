/* Every distance kernel, at the level that LANES_LEVEL names. */
#include "simd/lanes.h"
#include "types.h"

#include "hamming.h"
#if LANES_LEVEL != LANES_NEON
#include "hamming_adders.h"
#endif
#include "dtw_cell.h"
#include "dtw_pair.h"
#include "dtw_tile.h"
