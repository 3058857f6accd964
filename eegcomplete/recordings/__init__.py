"""The MNE boundary: recordings to arrays and back, with their marks kept true."""
