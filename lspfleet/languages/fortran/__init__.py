"""Fortran, checked by fortls."""
