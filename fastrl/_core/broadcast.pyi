# This module has only C functions; see broadcast.pxd.
