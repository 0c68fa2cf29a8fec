"""Object identifiers that are the same on every server."""

INT4 = 23

LO_OPEN = 952
LOREAD = 954
LOWRITE = 955
LO_CREAT = 957
LO_UNLINK = 964
SET_CONFIG = 2078

# lo_open's modes.
INV_WRITE = str(0x20000)
INV_READ = str(0x40000)
