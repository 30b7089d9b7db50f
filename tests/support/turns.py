"""A standard turn for the session builders of any agent."""


def add_example_turn(session, word):
    """Add a prompt, a shell call and an answer that each contain `word`. Return `session`."""
    session.add_prompt(f"Fix {word}")
    session.add_shell_call(f"make {word}", "ok")
    return session.add_answer(f"Fixed {word}")


def save_example_turn(session, word="alpha"):
    """Add a turn in which only the prompt contains `word`, and save and return `session`."""
    session.add_prompt(f"Fix {word}").add_shell_call("make", "ok").add_answer("Fixed")
    return session.save_transcripts()
