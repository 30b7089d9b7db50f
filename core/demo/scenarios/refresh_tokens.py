"""The newest demo session in "shop", which the explorer opens on, and its fork."""

from unspool.core.demo.claude import ClaudeSession
from unspool.core.demo.scenarios.environment import (
    DemoEnvironment,
    dedent_block,
    format_pytest_output,
    unwrap_paragraphs,
)
from unspool.core.demo.scenarios.shop import PROJECT_PATH

_TOKENS_SOURCE = dedent_block("""
    from datetime import timedelta

    from shop.auth.models import RefreshToken, User
    from shop.clock import utcnow

    ACCESS_TTL = timedelta(minutes=15)
    REFRESH_TTL = timedelta(days=30)


    def issue(user: User, ttl: timedelta = ACCESS_TTL) -> RefreshToken:
        return RefreshToken.create(user=user, expires_at=utcnow() + ttl)


    def rotate(token: RefreshToken) -> RefreshToken:
        token.revoke()
        return issue(token.user)
    """)
_ROTATE_SOURCE = _TOKENS_SOURCE[_TOKENS_SOURCE.index("def rotate") :]
_REFRESH_VIEW_SOURCE = dedent_block("""
        token = rotate(current_token(request))
        response = JSONResponse({"access": sign(token.user)})
        response.set_cookie("refresh", token.value, httponly=True)
        return response
    """)
_COOKIELESS_VIEW_SOURCE = dedent_block("""
        token = rotate(current_token(request))
        return JSONResponse({"access": sign(token.user), "refresh": token.value})
    """)


def _write_refresh_token_session(environment: DemoEnvironment) -> None:
    start = environment.get_time_minutes_ago(34)
    session = ClaudeSession(
        environment.claude_root, PROJECT_PATH, start, branch="fix/refresh-expiry", seed=1
    )
    _add_diagnosis_turn(session)
    session.add_title("Fix refresh token expiry")
    _add_jwt_turn(session.create_fork())
    _add_rotation_fix_turn(session.advance_minutes(17))
    _add_cookie_correction_turn(session.advance_minutes(4))
    _add_commit_turn(session.advance_minutes(5))
    session.save_transcripts()


def _add_diagnosis_turn(session: ClaudeSession) -> None:
    session.add_prompt(
        "People get logged out after a short break. Logins should last 30 days. Why?"
    )
    session.add_thinking(
        "A short break sounds like the 15-minute access lifetime leaking into the refresh token. "
        "The server could be expiring it, or the browser could be dropping it. Check both."
    )
    session.add_commentary("I'll check the token code and the cookie handling separately.")
    with session.launch_subagent(
        "Trace token lifetimes",
        "Find every place that creates a refresh token, and the lifetime each one gets.",
        agent_type="Explore",
        model="claude-haiku-5-5",
    ) as tracer:
        tracer.add_shell_call(
            "rg -n 'issue\\(' shop",
            dedent_block("""
            shop/auth/tokens.py:10:def issue(user: User, ttl: timedelta = ACCESS_TTL)
            shop/auth/tokens.py:16:    return issue(token.user)
            shop/auth/views.py:27:    token = issue(user, ttl=REFRESH_TTL)
            """),
        )
        tracer.add_read_call("shop/auth/tokens.py", _TOKENS_SOURCE)
        tracer.add_answer(
            "Login passes `REFRESH_TTL`. `rotate()` passes nothing and gets 15 minutes."
        )
    with session.launch_subagent(
        "Audit cookie settings",
        "List each set_cookie call for the refresh token, with its flags and Max-Age.",
        agent_type="Explore",
        model="claude-haiku-5-5",
    ) as auditor:
        auditor.add_shell_call(
            "rg -n set_cookie shop",
            dedent_block("""
            shop/auth/views.py:29:    response.set_cookie("refresh", token.value, **REFRESH_COOKIE)
            shop/auth/views.py:43:    response.set_cookie("refresh", token.value, httponly=True)
            """),
        )
        auditor.add_answer(
            "Login sets a 30-day cookie. `/auth/refresh` replaces it with no `Max-Age`."
        )
    session.add_read_call("shop/auth/tokens.py", _TOKENS_SOURCE)
    session.add_answer(
        unwrap_paragraphs("""
        Login is fine. Two things go wrong on the **first refresh**:

        1. `rotate()` calls `issue()` without a `ttl`, so the new refresh token lives for
           15 minutes instead of 30 days.
        2. `/auth/refresh` resets the cookie without `Max-Age`, so closing the browser drops it.

        Active users keep refreshing and never notice. Anyone who steps away is logged out.
        """)
    )


def _add_rotation_fix_turn(session: ClaudeSession) -> None:
    test_command = "uv run pytest tests/auth/test_rotation.py -q"
    session.add_prompt("Write a failing test first, then fix it")
    session.add_write_call(
        "tests/auth/test_rotation.py",
        dedent_block("""
        from shop.auth.tokens import REFRESH_TTL, issue, rotate


        def test_rotated_token_keeps_full_lifetime(user, clock):
            token = rotate(issue(user, ttl=REFRESH_TTL))
            assert token.expires_at - clock.now == REFRESH_TTL
        """),
    )
    failure_output = dedent_block("""
        F                                                                        [100%]
        =================================== FAILURES ===================================
        ____________________ test_rotated_token_keeps_full_lifetime ____________________

        >       assert token.expires_at - clock.now == REFRESH_TTL
        E       assert timedelta(seconds=900) == timedelta(days=30)

        tests/auth/test_rotation.py:6: AssertionError
        =========================== short test summary info ============================
        FAILED tests/auth/test_rotation.py::test_rotated_token_keeps_full_lifetime
        1 failed in 0.41s
        """)
    session.add_shell_call(test_command, failure_output, exit_code=1, seconds=1.9)
    session.add_commentary("It fails for the right reason: 900 seconds instead of 30 days.")
    fixed = _ROTATE_SOURCE.replace("issue(token.user)", "issue(token.user, ttl=REFRESH_TTL)")
    session.add_edit_call("shop/auth/tokens.py", _ROTATE_SOURCE, fixed, line=14)
    session.add_edit_call(
        "shop/auth/views.py", _REFRESH_VIEW_SOURCE, _COOKIELESS_VIEW_SOURCE, line=41
    )
    session.add_shell_call(test_command, format_pytest_output(1, 0.38), seconds=1.7)
    session.add_answer(
        "The test passes: a rotated token now lasts 30 days. I also moved the token from the "
        "cookie into the response body, so the client can keep it in `localStorage`."
    )


def _add_cookie_correction_turn(session: ClaudeSession) -> None:
    session.add_prompt(
        "No, keep the cookie and renew it on every refresh. It has to stay HttpOnly."
    )
    session.add_thinking(
        "Any injected script could read localStorage. Reuse the options from login."
    )
    renewed = _REFRESH_VIEW_SOURCE.replace("httponly=True", "**REFRESH_COOKIE")
    session.add_edit_call("shop/auth/views.py", _COOKIELESS_VIEW_SOURCE, renewed, line=41)
    session.add_shell_call(
        "uv run pytest tests/auth -q", format_pytest_output(24, 2.16), seconds=3.5
    )
    session.add_answer(
        unwrap_paragraphs("""
        The cookie is back, and refresh now sets it with the same options as login:

        ```python
        response.set_cookie("refresh", token.value, **REFRESH_COOKIE)
        ```

        That means `HttpOnly`, `Secure`, `SameSite=Lax` and a fresh 30-day `Max-Age`.
        """)
    )


def _add_commit_turn(session: ClaudeSession) -> None:
    session.add_prompt("Good. Run everything and commit")
    session.add_shell_call("uv run pytest -q", format_pytest_output(214, 18.62), seconds=20)
    session.add_commit_call(
        "Keep rotated refresh tokens for 30 days",
        "3 files changed, 8 insertions(+), 2 deletions(-)",
    )
    session.add_answer(
        unwrap_paragraphs("""
        All 214 tests pass, and the fix is committed on `fix/refresh-expiry`.

        | After a refresh | Before | Now |
        | --- | --- | --- |
        | Token lifetime | 15 minutes | 30 days |
        | Cookie lifetime | until the browser closes | 30 days |

        No migration is needed: short-lived tokens are replaced at their next refresh.
        """)
    )


def _add_jwt_turn(fork: ClaudeSession) -> None:
    fork.add_title("Try short-lived JWTs instead")
    fork.advance_minutes(1).add_prompt(
        "What if we drop the token table and use short-lived JWTs instead?"
    )
    fork.add_thinking(
        "Stateless tokens remove rotation entirely, but logout relies on revoking a row."
    )
    signed = dedent_block("""
        def rotate(token: str) -> str:
            claims = jwt.decode(token, SECRET_KEY, algorithms=["HS256"])
            return jwt.encode({**claims, "exp": utcnow() + timedelta(hours=12)}, SECRET_KEY)
        """)
    fork.add_edit_call("shop/auth/tokens.py", _ROTATE_SOURCE, signed, line=14)
    stateless = dedent_block("""
            token = rotate(request.cookies["refresh"])
            response = JSONResponse({"access": token})
            response.set_cookie("refresh", token, httponly=True, max_age=12 * 3600)
            return response
        """)
    fork.add_edit_call("shop/auth/views.py", _REFRESH_VIEW_SOURCE, stateless, line=41)
    failures = dedent_block("""
        .........F......F......                                                  [100%]
        =========================== short test summary info ============================
        FAILED tests/auth/test_logout.py::test_logout_revokes_token - assert 200 == 401
        FAILED tests/auth/test_password.py::test_reset_ends_sessions - assert 200 == 401
        2 failed, 21 passed in 2.04s
        """)
    fork.add_shell_call("uv run pytest tests/auth -q --tb=no", failures, exit_code=1, seconds=3.4)
    fork.add_answer(
        unwrap_paragraphs("""
        It is less code, but two tests show the cost: a JWT **cannot be revoked**.

        - After logout, a stolen token keeps working and can renew itself.
        - A password reset no longer ends other sessions.

        A deny list would fix both, but that is the token table again. I'd keep rotation.
        """)
    )
    fork.advance_minutes(7).add_prompt("Agreed, not worth it. Put the files back")
    fork.add_shell_call("git restore shop/auth && git status --short")
    fork.add_answer("Restored. The working tree is clean.").save_transcripts()


SCENARIOS = (_write_refresh_token_session,)
