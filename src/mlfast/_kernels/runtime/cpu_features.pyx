"""Asks the CPU which instruction sets it has."""

cdef extern from "cpu_features.h":
    int highest_cpu_level()


def highest_level():
    return highest_cpu_level()
