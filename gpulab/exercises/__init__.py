"""Exercises that an instructor declares, and that check a student's kernel."""

from collections.abc import Callable

show: Callable[[object], object] | None = None
"""Displays a failure's picture. A notebook puts its own way here."""
