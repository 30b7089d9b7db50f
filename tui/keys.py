"""The key bindings, which also define the footer, help screen, palette and docs/keys.md."""

from textual.binding import Binding
from textual.keys import format_key

from unspool.core.errors import BadInput

# Textual formats these two keys as symbols.
_KEY_LABELS = {"enter": "enter", "escape": "esc"}


def make_binding(
    keys: str, binding_id: str, action: str, help_text: str, footer: str = ""
) -> Binding:
    """Bind the comma-separated `keys` to `action`.

    `binding_id` is the binding's name in the `[keys]` settings. The binding is shown in the footer
    only if it has a `footer` label.
    """
    return Binding(
        keys,
        action,
        description=footer or help_text,
        show=bool(footer),
        tooltip=help_text,
        id=binding_id,
    )


MOVEMENT = [
    make_binding("j,down", "down", "move(1)", "Down"),
    make_binding("k,up", "up", "move(-1)", "Up"),
    make_binding("pagedown", "page_down", "page(1)", "Page down"),
    make_binding("pageup", "page_up", "page(-1)", "Page up"),
    make_binding("ctrl+d", "half_down", "page(0.5)", "Half a page down"),
    make_binding("ctrl+u", "half_up", "page(-0.5)", "Half a page up"),
    make_binding("g,home", "top", "jump(False)", "Go to the top"),
    make_binding("G,end", "bottom", "jump(True)", "Go to the end"),
]

ACTIVATION = [make_binding("enter", "choose", "activate", "Open, or expand", footer="open")]
SELECTION = [
    make_binding("space", "select", "toggle_selection", "Select, to tag or copy several at once")
]

SESSION_LIST = [
    make_binding("s", "sort", "cycle_order", "Sort by recency, size or cost", footer="sort"),
    make_binding("S", "group", "cycle_grouping", "Group by day or by project"),
    make_binding(
        "p", "this_project", "toggle_project_filter", "Show only the current project, or all"
    ),
]

TRANSCRIPT = [
    make_binding(
        "enter",
        "expand",
        "activate",
        "Expand or collapse; open a sub-agent or fork",
        footer="expand",
    ),
    make_binding(
        "space", "toggle", "toggle_expansion", "Expand or collapse, also a sub-agent's call"
    ),
    make_binding("right_square_bracket", "next_turn", "seek_turn(1)", "Next turn", footer="turn"),
    make_binding("left_square_bracket", "previous_turn", "seek_turn(-1)", "Previous turn"),
    make_binding("n", "next_hit", "seek_hit(1)", "Next hit", footer="next hit"),
    make_binding("N", "previous_hit", "seek_hit(-1)", "Previous hit"),
    make_binding("e", "next_error", "seek_error(1)", "Next error"),
    make_binding("E", "previous_error", "seek_error(-1)", "Previous error"),
    make_binding("c", "next_correction", "seek_correction(1)", "Next correction"),
    make_binding("C", "previous_correction", "seek_correction(-1)", "Previous correction"),
    make_binding("b", "next_bookmark", "seek_bookmark(1)", "Next tagged turn or item"),
    make_binding("B", "previous_bookmark", "seek_bookmark(-1)", "Previous tagged turn or item"),
    make_binding("p", "prompts", "show_prompts", "List the prompts and jump to one"),
    make_binding(
        "P", "topics", "show_topics", "List the model's topics and jump to one", footer="topics"
    ),
    make_binding("U", "parent", "go_to_parent", "Go to the parent thread"),
    make_binding("o", "pager", "screen.open_pager", "Open in $PAGER; open an image"),
    make_binding("O", "editor", "screen.open_editor", "Open in $EDITOR"),
    make_binding("J", "raw", "screen.show_raw_records", "Show the raw record"),
]

SEARCH_BOX = [
    make_binding("down,ctrl+n", "hit_down", "move_hit_cursor(1)", "Next hit", footer="hits"),
    make_binding("up", "hit_up", "move_hit_cursor(-1)", "Previous hit"),
    make_binding("pagedown", "hits_page_down", "page_hits(1)", "Next page of hits"),
    make_binding("pageup", "hits_page_up", "page_hits(-1)", "Previous page of hits"),
    make_binding("enter", "open_hit", "submit", "Open the hit", footer="open"),
    make_binding("tab", "complete", "complete", "Accept the completion", footer="complete"),
    make_binding("ctrl+r", "recent", "show_recent_searches", "Recent searches", footer="recent"),
]

FIND_BOX = [
    make_binding("down", "find_next", "seek_hit(1)", "Next hit", footer="next"),
    make_binding("up", "find_previous", "seek_hit(-1)", "Previous hit", footer="previous"),
    make_binding(
        "enter", "find_done", "submit", "Focus the reader; n and N move between hits", footer="read"
    ),
]

SESSIONS_TAB = [
    make_binding("slash", "search", "start_search", "Search everything", footer="search"),
    make_binding("ctrl+f", "find", "start_find", "Find in this session"),
    make_binding(
        "v",
        "detail",
        "cycle_detail_level",
        "Show talk, talk and calls, or everything",
        footer="detail",
    ),
    make_binding("f", "follow", "toggle_following", "Follow the session as it grows"),
]

THREAD_ACTIONS = [
    make_binding("y", "copy", "copy", "Copy what is under the cursor", footer="copy"),
    make_binding("Y", "copy_menu", "show_copy_menu", "Choose what to copy"),
    make_binding(
        "t", "tag", "tag_threads", "Tag the thread: key, key=value, or -key to remove", footer="tag"
    ),
    make_binding("T", "bookmark", "tag_turn_or_item", "Tag the turn or item, which bookmarks it"),
    *(
        make_binding(
            str(digit), f"quick_{digit}", f"quick_tag({digit - 1})", f"Toggle quick tag {digit}"
        )
        for digit in range(1, 10)
    ),
    make_binding("m", "note", "edit_note", "Write a note"),
    make_binding("R", "rename", "rename_thread", "Rename the thread"),
    make_binding("x", "verdict", "toggle_correction", "Mark or unmark a prompt as a correction"),
    make_binding("u", "undo", "undo", "Undo the last tag, note, name or mark"),
    make_binding(
        "d",
        "diff",
        "mark_or_compare",
        "Mark a thread, or compare with the marked one",
        footer="diff",
    ),
    make_binding("D", "diff_parent", "compare_with_parent", "Compare a fork with its parent"),
    make_binding(
        "i",
        "facts",
        "show_facts",
        "Show the session's commits, files, tests and more",
        footer="facts",
    ),
    make_binding(
        "M", "summarise", "summarize_thread", "Write the session's gist and topics with your model"
    ),
    make_binding(
        "r",
        "resume",
        "resume_thread",
        "Resume or fork in the agent; restore a gone session",
        footer="resume",
    ),
]

CORRECTIONS = [
    make_binding(
        "Y",
        "copy_rules",
        "screen.show_copy_menu('rule')",
        "Copy as rules for AGENTS.md",
        footer="rules",
    ),
    make_binding(
        "r",
        "retire",
        "retire_group",
        "Retire the group, with the rule that now covers it",
        footer="retire",
    ),
    make_binding("p", "pick_project", "pick_project", "Show one project, or all", footer="project"),
]

PROJECT = [
    make_binding(
        "space",
        "unfold",
        "toggle_expansion",
        "Expand an issue, a loop or a node of the tree",
        footer="unfold",
    ),
    make_binding("p", "other_project", "pick_project", "Choose another project", footer="project"),
    make_binding(
        "slash", "search_node", "search_node", "Search the messages below a node", footer="search"
    ),
    make_binding(
        "B", "build_tree", "build_tree", "Update the summary tree with your model", footer="tree"
    ),
]

DIFF = [
    make_binding("n", "next_difference", "seek_difference(1)", "Next difference", footer="next"),
    make_binding("N", "previous_difference", "seek_difference(-1)", "Previous difference"),
    make_binding(
        "enter,space", "expand_pair", "activate", "Expand or collapse both sides", footer="expand"
    ),
    make_binding(
        "h,left", "left_side", "screen.select_side(0)", "Choose the left side", footer="side"
    ),
    make_binding("l,right", "right_side", "screen.select_side(1)", "Choose the right side"),
    make_binding("s", "swap", "screen.swap_sides", "Swap the sides", footer="swap"),
    make_binding(
        "f",
        "files",
        "screen.toggle_files",
        "Switch between the steps and the files",
        footer="files",
    ),
    make_binding(
        "i",
        "scorecard",
        "screen.toggle_scorecard",
        "Show more or less of the scorecard",
        footer="scorecard",
    ),
    make_binding("o", "read_side", "screen.open_transcript", "Open the chosen side in the reader"),
]

TABLE = [
    make_binding("l,right", "columns_right", "scroll_columns(1)", "Scroll a column to the right"),
    make_binding("h,left", "columns_left", "scroll_columns(-1)", "Scroll a column to the left"),
]

TABLE_TABS = [
    make_binding(
        "Y",
        "export",
        "export_table",
        "Copy or save the table: CSV, JSON, Markdown",
        footer="export",
    )
]

REPORTS = [
    make_binding("w", "dates", "edit_dates", "Choose the dates", footer="dates"),
    make_binding("p", "report_project", "pick_project", "Choose a project", footer="project"),
    make_binding("a", "report_agent", "pick_agent", "Choose an agent", footer="agent"),
    make_binding(
        "e", "parameters", "edit_parameters", "Set the report's parameters", footer="parameters"
    ),
]

QUERY_BOX = [
    make_binding("enter", "run", "screen.run_query", "Run the query; Esc cancels it", footer="run"),
    make_binding(
        "tab", "to_rows", "app.focus_next", "Focus the rows, then the schema", footer="rows, schema"
    ),
    make_binding("ctrl+j", "new_line", "insert_newline", "Start a new line", footer="new line"),
]

SQL = [
    make_binding("slash", "edit_query", "edit_query", "Edit the query", footer="query"),
    make_binding(
        "ctrl+r", "earlier_queries", "show_recent_queries", "Previous queries", footer="history"
    ),
]

TABS = [
    make_binding("plus", "enlarge", "toggle_enlarged", "Enlarge the pane"),
    make_binding("greater_than_sign", "next_tab", "app.cycle_tab(1)", "Next tab"),
    make_binding("less_than_sign", "previous_tab", "app.cycle_tab(-1)", "Previous tab"),
    make_binding(
        "H", "add_hook", "app.add_hook", "Install the Claude Code hook that starts a sync"
    ),
    make_binding("X", "dismiss_notice", "app.dismiss_notice", "Dismiss the notice"),
]

GLOBAL = [
    make_binding("tab", "next_pane", "app.focus_next", "Next pane"),
    make_binding("shift+tab", "previous_pane", "app.focus_previous", "Previous pane"),
    make_binding("escape", "back", "go_back", "Back", footer="back"),
    make_binding(
        "ctrl+c", "copy_selection", "copy_selection", "Copy the text selected with the mouse"
    ),
    make_binding("ctrl+t", "theme", "app.switch_theme", "Switch the theme between dark and light"),
    make_binding(
        "ctrl+p", "palette", "app.command_palette", "Find a command or a report by its name"
    ),
    make_binding("question_mark", "help", "app.show_help", "Show the keys", footer="help"),
    make_binding("q", "quit", "app.quit", "Quit"),
]

GROUPS = {
    "Moving": [*MOVEMENT, *ACTIVATION, *SELECTION],
    "Session list": SESSION_LIST,
    "Search box": SEARCH_BOX,
    "Find box": FIND_BOX,
    "Sessions": SESSIONS_TAB,
    "Reader": TRANSCRIPT,
    "Tagging, copying and comparing": THREAD_ACTIONS,
    "Corrections": CORRECTIONS,
    "Project": PROJECT,
    "Diff": DIFF,
    "Reports and SQL": [*REPORTS, *QUERY_BOX, *SQL, *TABLE_TABS, *TABLE],
    "Everywhere": [*TABS, *GLOBAL],
}
BINDINGS_BY_ID = {binding.id: binding for bindings in GROUPS.values() for binding in bindings}


def validate_keymap(keymap: dict[str, str]) -> None:
    """Raise if `keymap`, the `[keys]` settings, has an unknown binding id or an empty key."""
    for binding_id, keys in keymap.items():
        if binding_id not in BINDINGS_BY_ID:
            raise BadInput(
                f"unknown action {binding_id!r} in [keys]; expected a name from docs/keys.md"
            )
        if not all(key.strip() for key in keys.split(",")):
            raise BadInput(
                f"cannot bind {binding_id!r} in [keys]: {keys!r} contains an empty key; "
                'write the comma key as "comma"'
            )


def format_keys(keys: str) -> str:
    """Format Textual's comma-separated key names as keyboard labels: `]`, `ctrl+d`, `j ↓`."""
    return " ".join(_format_key_combination(key.strip()) for key in keys.split(","))


def _format_key_combination(combination: str) -> str:
    if combination == "+":
        return format_key(combination)
    *modifiers, key = combination.split("+")
    return "+".join([*modifiers, _KEY_LABELS.get(key) or format_key(key)])
