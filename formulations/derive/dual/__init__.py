"""The steps by which `formulations.derive.duality` derives the other side of a program."""
