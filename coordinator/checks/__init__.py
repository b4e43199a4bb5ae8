"""Asking a project's own checks what some work has broken."""
