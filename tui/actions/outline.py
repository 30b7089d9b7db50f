"""Jump within a transcript through a menu of its prompts or its topics."""

from textual.app import App

from unspool.core.sessions.transcript import TranscriptTurn
from unspool.tui.dialogs.prompts import MenuDialog, MenuOption
from unspool.tui.widgets.transcript_view import TranscriptView


async def jump_to_prompt(app: App[None], view: TranscriptView) -> None:
    """Offer the first prompt of each turn, and move `view` to the selected turn."""
    row = view.current_row
    if row is None:
        return
    turns = row.state.transcript.turns
    options = [
        MenuOption(f"{turn.number:>3}  {turn.first_prompt}", _describe_turn(turn)) for turn in turns
    ]
    menu = MenuDialog("Prompts", options, initial_index=row.transcript_turn.number - 1)
    index = await app.push_screen_wait(menu)
    if index is not None:
        view.go_to_turn(turns[index])


async def jump_to_topic(app: App[None], view: TranscriptView) -> None:
    """Offer the topics that a model wrote, and move `view` to the selected topic's first turn."""
    row = view.current_row
    summary = row.state.summary if row else None
    if row is None or summary is None:
        return
    options = []
    current_index = 0
    for topic_index, topic in enumerate(summary.topics):
        options.append(MenuOption(f"{topic.first_turn:>3}  {topic.title}", topic.summary))
        if topic.first_turn <= row.transcript_turn.number:
            current_index = topic_index
    menu = MenuDialog(f"Topics, written by {summary.model}", options, initial_index=current_index)
    index = await app.push_screen_wait(menu)
    if index is not None:
        view.go_to_subject(summary.topics[index].turn_id)


def _describe_turn(turn: TranscriptTurn) -> str:
    if turn.inherited:
        return "inherited"
    return "undone" if turn.undone else ""
