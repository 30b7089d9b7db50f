"""The colour palettes. `unspool.tui.theme` builds Textual's themes from the same values."""

from dataclasses import dataclass
from functools import cache

from rich.style import Style

from unspool.core.readers.agent import AgentColor
from unspool.core.readers.registry import AGENTS


@dataclass(frozen=True)
class Palette:
    """Colours by role, each in a form that Rich parses."""

    text: str
    muted: str
    faint: str
    accent: str
    blue: str
    green: str
    red: str
    purple: str
    cyan: str
    # Background colours. `TERMINAL_PALETTE` has none, because the terminal's theme is unknown.
    background: str | None = None
    raised: str | None = None
    cursor: str | None = None
    added: str | None = None
    removed: str | None = None
    added_word: str | None = None
    removed_word: str | None = None
    match: str | None = None

    def get_agent_style(self, name: str) -> Style:
        """Return the style in which the name of the agent `name` is shown."""
        agent = AGENTS.get(name)
        colours = {
            AgentColor.ACCENT: self.accent,
            AgentColor.BLUE: self.blue,
            AgentColor.CYAN: self.cyan,
            AgentColor.GREEN: self.green,
            AgentColor.PURPLE: self.purple,
        }
        return make_style(colours[agent.color] if agent else self.purple)


@cache
def make_style(
    colour: str | None = None, background: str | None = None, **attributes: bool
) -> Style:
    """Return a cached Rich style. `attributes` are flags such as `bold` and `italic`."""
    return Style(color=colour, bgcolor=background, **attributes)  # type: ignore[arg-type]


DARK_PALETTE = Palette(
    text="#d8dce6",
    muted="#8b93a7",
    faint="#454c5e",
    accent="#e8ab6b",
    blue="#82aef5",
    green="#8fcf94",
    red="#f2868c",
    purple="#c6a0f2",
    cyan="#70c9d3",
    background="#14161b",
    raised="#1d212a",
    cursor="#2a303e",
    added="#17291e",
    removed="#321b20",
    added_word="#245234",
    removed_word="#652a33",
    match="#5c4718",
)

LIGHT_PALETTE = Palette(
    text="#272b35",
    muted="#636b7e",
    faint="#bcc0cb",
    accent="#a85a05",
    blue="#255cc0",
    green="#247336",
    red="#bd2f39",
    purple="#7a3fbd",
    cyan="#0b727e",
    background="#fcfbf8",
    raised="#f1eee7",
    cursor="#e3e6ee",
    added="#e2f4e4",
    removed="#fbe6e6",
    added_word="#b2e3ba",
    removed_word="#f5bcbf",
    match="#fbe49b",
)

TERMINAL_PALETTE = Palette(
    text="default",
    muted="bright_black",
    faint="bright_black",
    accent="yellow",
    blue="blue",
    green="green",
    red="red",
    purple="magenta",
    cyan="cyan",
)
