/* Every distance kernel, at the level that LANES_LEVEL names. */
#include "simd/lanes.h"
#include "types.h"

#include "hamming.h"
#include "dtw_cell.h"
#include "dtw_pair.h"
#include "dtw_tile.h"
