"""Demo sessions in "shop", a Python web shop."""

from unspool.core.demo.claude import ClaudeSession
from unspool.core.demo.codex import CodexSession
from unspool.core.demo.scenarios.environment import (
    DemoEnvironment,
    dedent_block,
    format_pytest_output,
    unwrap_paragraphs,
)

PROJECT_PATH = "/home/dev/shop"


def _write_vat_rounding_session(environment: DemoEnvironment) -> None:
    start = environment.get_time_days_ago(27, hour=10, minute=12)
    session = CodexSession(
        environment.codex_root, PROJECT_PATH, start, branch="fix/vat", seed=2, legacy=True
    )
    session.add_title("Fix VAT rounding on invoices")
    session.add_prompt("Some invoices are a cent off from what we charged. Find out why")
    session.add_thinking(
        "**Comparing the two totals**\n\nOne cent suggests rounding in different places."
    )
    per_line_source = dedent_block("""
        def vat(order: Order) -> int:
            return sum(round(line.net_cents * order.vat_rate) for line in order.lines)
        """)
    session.add_read_call("shop/billing/vat.py", per_line_source)
    failure_output = dedent_block("""
        ......F....                                                              [100%]
        =========================== short test summary info ============================
        FAILED tests/billing/test_invoice.py::test_matches_charge - assert 3567 == 3566
        1 failed, 10 passed in 1.12s
        """)
    session.add_shell_call(
        "uv run pytest tests/billing -q --tb=no --runxfail",
        failure_output,
        exit_code=1,
        seconds=2.6,
    )
    session.add_answer(
        "Invoices round VAT **per line**, while checkout rounds it once per order. Three items at "
        "9.99 give 5.70 one way and 5.69 the other. A test for this exists but is marked `xfail`."
    )
    session.advance_minutes(6).add_prompt("Round once per order, half up")
    per_order_source = dedent_block("""
        def vat(order: Order) -> int:
            net_cents = sum(line.net_cents for line in order.lines)
            return int((net_cents * order.vat_rate).quantize(1, ROUND_HALF_UP))
        """)
    session.add_edit_call("shop/billing/vat.py", per_line_source, per_order_source, line=8)
    test = "def test_matches_charge(order):\n"
    session.add_edit_call(
        "tests/billing/test_invoice.py", f"@pytest.mark.xfail\n{test}", test, line=52
    )
    session.add_shell_call(
        "uv run pytest tests/billing -q", format_pytest_output(11, 1.08), seconds=2.4
    )
    session.add_commit_call(
        "Round VAT once per order", "2 files changed, 2 insertions(+), 2 deletions(-)"
    )
    session.add_answer(
        "Invoices now match the charge, and the `xfail` is gone. Committed."
    ).save_transcripts()


def _write_order_history_session(environment: DemoEnvironment) -> None:
    start = environment.get_time_days_ago(16, hour=14, minute=5)
    session = ClaudeSession(
        environment.claude_root, PROJECT_PATH, start, branch="perf/order-history", seed=3
    )
    session.add_prompt("/account/orders takes 4s for big customers. Can you profile it?")
    session.add_title("Speed up the order history page")
    queries = "".join(
        f"{4 + order * 7 % 5} ms  SELECT * FROM order_lines WHERE order_id = {48_200 + order * 3}\n"
        for order in range(640)
    )
    log = f"11 ms  SELECT * FROM orders WHERE user_id = 1042\n{queries}641 queries in 3.85s"
    session.add_shell_call("uv run shop trace /account/orders --user 1042", log, seconds=5.2)
    session.add_commentary("One query per order: the template loads `order.lines` lazily.")
    lazy_query = "    query = select(Order).where(Order.user_id == user.id)\n"
    eager_query = f"{lazy_query}    query = query.options(selectinload(Order.lines))\n"
    session.add_edit_call("shop/orders/queries.py", lazy_query, eager_query, line=22)
    session.add_shell_call(
        "uv run shop trace /account/orders --user 1042 | tail -1", "2 queries in 0.09s"
    )
    session.add_answer(
        "A classic N+1. `selectinload` takes it from **641 queries to 2**, and 0.09 s."
    )
    session.advance_minutes(4).add_prompt("Add a test so it doesn't come back")
    mocked_test = dedent_block("""
        def test_history_loads_lines_eagerly(user):
            db = MagicMock()
            order_history(db, user)
            assert db.scalars.call_count == 1
        """)
    session.add_write_call("tests/orders/test_history.py", mocked_test)
    session.add_answer("Added a test that counts the calls on a mocked session.")
    session.advance_minutes(2).add_prompt("No, don't mock the database. Use the real test db.")
    database_test = dedent_block("""
        def test_history_loads_lines_eagerly(client, make_orders, count_queries):
            make_orders(20)
            with count_queries() as queries:
                client.get("/account/orders")
            assert len(queries) == 2
        """)
    session.add_edit_call("tests/orders/test_history.py", mocked_test, database_test)
    session.add_shell_call(
        "uv run pytest tests/orders -q", format_pytest_output(37, 4.31), seconds=5.8
    )
    session.add_commit_call("Load order lines in one query", "2 files changed, 6 insertions(+)")
    session.add_answer(
        "The test now counts real queries against Postgres. The mock would have passed without "
        "the fix, since it never loads a line. Committed."
    )
    session.save_transcripts()


def _write_webhook_session(environment: DemoEnvironment) -> None:
    start = environment.get_time_days_ago(1, hour=9, minute=40)
    session = ClaudeSession(
        environment.claude_root, PROJECT_PATH, start, branch="fix/webhook-retries", seed=4
    )
    steps = ["Record handled event ids", "Skip events seen before", "Test a repeated delivery"]
    session.add_prompt("Pick up SHOP-482")
    session.add_title("Make payment webhooks idempotent")
    session.add_tool_call(
        "mcp__tracker__get_issue",
        {"key": "SHOP-482"},
        "SHOP-482 (P1, open): Orders shipped twice\n"
        "Six orders got two labels on Monday, while the payment webhook was timing out.",
    )
    _add_side_effects_subagent(session)
    session.add_plan_update([(step, "pending") for step in steps])
    session.add_answer(
        unwrap_paragraphs("""
        The provider redelivers an event when we answer slowly, and we handle every delivery.
        My plan:

        1. Record each event id in a `webhook_events` table, as its primary key.
        2. Insert it in the same transaction as the order update, and stop on a conflict.
        3. Test a repeated delivery.
        """)
    )
    session.advance_minutes(9).add_prompt("go ahead")
    session.add_write_call(
        "migrations/0031_webhook_events.sql",
        dedent_block("""
        CREATE TABLE webhook_events (
            id          text PRIMARY KEY,
            received_at timestamptz NOT NULL DEFAULT now()
        );
        """),
    )
    session.add_refused_call(
        "dropdb shop_dev && createdb shop_dev && uv run shop migrate",
        "Don't drop my dev database, just run the new migration",
    )
    session.add_shell_call(
        "uv run shop migrate", "Applying 0031_webhook_events.sql ... done", seconds=2
    )
    handle = "        mark_paid(db, event.order_id)\n"
    guard = "        if not record_event(db, event.id):\n            return Response(status=200)\n"
    begin = "    with db.begin():\n"
    session.add_edit_call(
        "shop/payments/webhooks.py", begin + handle, begin + guard + handle, line=34
    )
    session.add_plan_update([(step, "completed") for step in steps[:2]])
    session.add_answer(
        "Repeats now get a 200 and change nothing. Next, a test with `db` mocked out."
    )
    session.advance_minutes(48).add_compaction(
        "SHOP-482: redelivered payment webhooks shipped orders twice. Migration 0031 adds "
        "webhook_events, and the handler skips known ids. Never drop shop_dev. The test remains."
    )
    session.add_prompt("No, don't mock the database. The primary key is the whole point")
    session.add_write_call(
        "tests/payments/test_redelivery.py",
        dedent_block("""
        def test_repeated_event_ships_once(client, paid_event, outbox):
            for _ in range(2):
                assert client.post("/webhooks/payment", json=paid_event).status_code == 200
            assert [job.name for job in outbox.all()] == ["create_label", "send_receipt"]
        """),
    )
    session.add_shell_call("uv run pytest -q", format_pytest_output(213, 18.07), seconds=19.5)
    session.add_plan_update([(steps[2], "completed")])
    session.add_answer("Tested against Postgres: two deliveries queue one label and one receipt.")
    session.advance_minutes(5).add_prompt("commit and open a PR")
    session.add_commit_call(
        "Handle each payment event once (SHOP-482)", "3 files changed, 10 insertions(+)"
    )
    url = "https://github.com/example-org/shop/pull/218"
    session.add_shell_call("git push -qu origin HEAD && gh pr create --fill", url, seconds=4)
    session.add_answer(
        f"Opened [#218]({url}). Run migration 0031 before deploying it."
    ).save_transcripts()


def _add_side_effects_subagent(session: ClaudeSession) -> None:
    task = "List what the payment webhook does, and which parts are unsafe to repeat."
    with session.launch_subagent(
        "Map webhook side effects", task, model="claude-sonnet-5-6"
    ) as mapper:
        mapper.add_read_call(
            "shop/orders/status.py",
            dedent_block("""
            def mark_paid(db: Session, order_id: int) -> None:
                db.get(Order, order_id).status = "paid"
                enqueue(db, "create_label", order_id)
                enqueue(db, "send_receipt", order_id)
            """),
        )
        task = "Does enqueue() drop duplicate jobs? Check the code and the schema."
        with mapper.launch_subagent(
            "Check the job queue", task, model="claude-haiku-5-5"
        ) as checker:
            checker.add_shell_call(
                "rg -ni 'unique|on conflict' shop/jobs migrations/*outbox*", exit_code=1
            )
            checker.add_answer("No. `outbox` has no unique key, and `enqueue()` always inserts.")
        mapper.add_answer(
            "The status is safe to repeat. `create_label` and `send_receipt` are not."
        )


SCENARIOS = (_write_vat_rounding_session, _write_order_history_session, _write_webhook_session)
