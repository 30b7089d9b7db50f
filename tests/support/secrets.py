"""Fake secrets, and a session that contains them in every kind of item."""

SECRET_MARKER = "Zq7Xw"  # part of every fake secret, so that even a partial leak is detected
API_KEY = "sk-ant-api03-" + SECRET_MARKER * 12
PRIVATE_KEY = "\n".join(
    [
        "-----BEGIN PRIVATE KEY-----",
        SECRET_MARKER * 9,
        SECRET_MARKER * 9,
        "-----END PRIVATE KEY-----",
    ]
)


def add_secrets(session):
    """Add secrets to `session` and save it. Some span the point at which a line is truncated."""
    key = API_KEY
    session.add_prompt(f"BUG-1: use {key} please")
    session.add_answer(f"Using\n{key}")
    session.add_tool_call("Skill", {"skill": "deploy", "args": key}, "Launching")
    session.add_shell_call(f"curl -H 'x-api-key: {key}'", f"Error: bad key\n{key}", 1)
    session.add_shell_call("echo " + "x " * 65 + key, f"postgres://app:{SECRET_MARKER * 3}@db")
    session.add_tool_call("mcp__db__login", {"password": f"a {SECRET_MARKER} b"})
    session.add_edit_call("key.pem", "old", PRIVATE_KEY)
    grep_output = f"\x1b[01;31m\x1b[KDB_PASS\x1b[m\x1b[K={SECRET_MARKER}\nsk-\x1b[m{key[3:]}"
    session.add_shell_call("grep -r PASS", grep_output)
    diff_output = f"\x1b[31m-\x1b[m\x1b[31m{key}\x1b[m\n+{key}\n-{key}\n12-{key}"
    session.add_shell_call("git diff", diff_output)
    session.add_shell_call("cat a", f"key\x1b[32m{key} {key}")
    session.add_read_call(f"cache/{key}.json", "{}")
    session.add_commit_call(f"Add {key}")
    session.add_plan_update([(f"Rotate {key}", "pending")])
    session.add_answer("Done.")
    for padding_count in (0, 60, 460):
        session.add_prompt(f"No, that's wrong. {'x ' * padding_count}{key}")
        session.add_answer("Sorry.")
    return session.add_title(f"About {key}").save_transcripts()
