"""The rules that detect a correction in a prompt."""

import json

import pytest

from unspool.core.config.settings import Settings
from unspool.core.extractors.corrections import detect_correction_signal, has_remember_marker
from unspool.core.model.thread import PrecedingEvent

CORRECTIONS = {
    "no": [
        "No, use pnpm in this repo, not npm",
        "no that is the wrong file",
        "NO! Leave the schema alone",
        "hm, nope, the other header",
        "Not like that. One function per file",
    ],
    "stop": ["Stop.", "stop", "stop adding comments everywhere", "Hold on, that is production"],
    "don't": ["don’t touch the lock file", "Please do not reformat my code"],
    "but": ["but the cron job runs in UTC", "Shouldn't that be awaited?"],
    "meant": [
        "Sorry, the staging bucket",
        "I asked for a patch release",
        "Actually that limit should be 20",
    ],
    "undo": ["revert", "Ugly. Please undo the rename", "change it back"],
    "wrong": ["That's wrong, VAT comes last", "You edited the wrong module", "this isn't right"],
    "still broken": [
        "The upload still crashes on empty files",
        "that didn't work",
        "Same error as before",
        "I don't see the banner on mobile",
        "Thanks, but it still fails:\n```\nKeyError: 'id'\n```",
    ],
    "you did": ["You missed the README", "you forgot the migration", "You keep dropping the index"],
    "why": ["Why did you delete the fixtures?", "why not reuse the parser?"],
    "dislike": ["I don't like the nested ternary", "This is too clever", "feels over-engineered"],
    "already": ["We already have a helper for dates"],
    "rule": ["From now on write type hints", "Always run the linter first", "Good. Never use eval"],
    "instead": ["Use a set instead", "tabs, not spaces", "Not yarn. Use pnpm"],
    "should be": ["It should be a POST"],
    "doubt": ["Hmm, the totals don't add up", "wait, is that the live key?"],
    "denial": ["The icons don't load now", "we do not support Python 2"],
    "remember": ["!remember deploys go through CI", "Deploys go through CI. !remember"],
}

OTHER_PROMPTS = [
    "No, thanks, that is all",
    "no",
    "No rush, but which countries are in the tax table?",
    "No problem with that. Is there anything left to commit?",
    "nope, looks good",
    "don't forget to push",
    "stop the dev server",
    "Reverting was a good call",
    "How would I undo that commit?",
    "The button should be blue",
    "That should be fine",
    "I'm not sure which library to use",
    "What if we use short-lived tokens instead?",
    "Yes, take the queue instead",
    "Is the discount fix still passing?",
    "What is wrong with the build?",
    "I don't need it today, but I wonder how hard an export would be",
    "Why is the sky blue?",
    "Let me know if you missed anything",
    "Show a hint if the password is wrong",
    "Option 2, and log it instead of raising",
    "The export is still running, so not right now",
    "hmm, how does the scheduler pick a worker?",
    "never mind",
    "Sorry, go ahead",
    'Make the toast say "That didn\'t work, try again"',
    "Rename `you missed` to `skipped`",
    "Explain this:\n```python\n# don't retry, that's wrong\n```",
    "$ make\nlinking still fails\nyou forgot a flag",
    "Error: the wrong password was given",
    "What does this mean?\n> No, you missed the point",
    "What does !remember do?",
    "Add a page. " * 50 + "You missed the README",
    "",
]


@pytest.mark.parametrize(
    ("signal", "text"), [(signal, text) for signal, texts in CORRECTIONS.items() for text in texts]
)
def test_correction_has_expected_signal(signal, text):
    assert detect_correction_signal(text, PrecedingEvent.ANSWER) == signal


@pytest.mark.parametrize("text", OTHER_PROMPTS)
def test_other_prompts_have_no_signal(text):
    assert detect_correction_signal(text, PrecedingEvent.ANSWER) is None


@pytest.mark.parametrize(
    ("text", "after", "signal"),
    [
        ("keep it, the packaging needs it", PrecedingEvent.REJECTED_TOOL, "refused tool"),
        ("ok, continue", PrecedingEvent.REJECTED_TOOL, None),
        ("", PrecedingEvent.REJECTED_TOOL, None),
        ("The client is already there", PrecedingEvent.ANSWER, None),
        ("The client is already there", PrecedingEvent.INTERRUPT, "interrupt"),
        ("I think the host was renamed", PrecedingEvent.TOOL_ERROR, "after error"),
        ("Explain the folder layout", PrecedingEvent.INTERRUPT, None),
    ],
)
def test_signal_depends_on_preceding_event(text, after, signal):
    assert detect_correction_signal(text, after) == signal


def test_user_patterns_add_to_builtin_rules():
    patterns, _ = Settings(correction_patterns=[r"^Nein\b"]).compile_correction_patterns()
    after = PrecedingEvent.ANSWER
    assert detect_correction_signal("NEIN, die andere Datei", after, patterns) == "pattern"
    assert detect_correction_signal("Stop.", after, patterns) == "stop"
    assert detect_correction_signal("```\nnein\n```", after, patterns) is None


def test_remember_marker_is_detected_outside_code():
    assert has_remember_marker("  !Remember the port is 8443")
    assert not has_remember_marker("remember the port")
    assert not has_remember_marker("```js\n!remember && reset()\n```")


def test_signals_match_labels_of_recorded_prompts(recordings_directory):
    labels = {}
    for agent in ("claude", "codex", "opencode"):
        expected = json.loads(
            (recordings_directory / "recorded" / f"{agent}.expected.json").read_text("utf-8")
        )
        labels |= {prompt["text"]: prompt["correction"] for prompt in expected.get("prompts", ())}
        for thread in expected["threads"]:
            for text in thread.get("prompt_texts", ()):
                labels[text] = text in thread["corrections"]
    assert sum(labels.values()) == 12
    signals = {text: detect_correction_signal(text, PrecedingEvent.ANSWER) for text in labels}
    assert {text: signal is not None for text, signal in signals.items()} == labels
