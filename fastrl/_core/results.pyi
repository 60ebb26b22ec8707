# This module has only C functions; see results.pxd.
