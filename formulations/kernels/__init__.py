"""Kernel functions, their coordinates, and products with their matrices."""
