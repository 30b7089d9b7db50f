"""Textual's dark and light themes, built from the palettes that the transcripts use."""

from typing import Any

from textual.app import App
from textual.theme import Theme

from unspool.tui.render.palette import DARK_PALETTE, LIGHT_PALETTE, Palette


def _build_theme(name: str, palette: Palette) -> Theme:
    return Theme(
        name=name,
        dark=palette is DARK_PALETTE,
        primary=palette.accent,
        secondary=palette.blue,
        accent=palette.accent,
        warning=palette.accent,
        error=palette.red,
        success=palette.green,
        foreground=palette.text,
        background=palette.background,
        surface=palette.background,
        panel=palette.raised,
        variables={
            "muted": palette.muted,
            "faint": palette.faint,
            "raised": palette.raised or "",
            "block-cursor-background": palette.cursor or "",
            "block-cursor-foreground": palette.text,
            "input-selection-background": palette.match or "",
            "scrollbar": palette.faint,
            "scrollbar-hover": palette.muted,
            "scrollbar-active": palette.accent,
            "scrollbar-background": palette.background or "",
            "scrollbar-background-hover": palette.background or "",
            "scrollbar-background-active": palette.background or "",
        },
    )


THEMES = [_build_theme("dark", DARK_PALETTE), _build_theme("light", LIGHT_PALETTE)]


def get_palette(app: App[Any]) -> Palette:
    """Return the palette of the current theme of `app`."""
    return DARK_PALETTE if app.current_theme.dark else LIGHT_PALETTE
