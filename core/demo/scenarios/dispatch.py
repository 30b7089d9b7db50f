"""Demo sessions in "dispatch", a Go service that buys shipping labels from carriers."""

from unspool.core.demo.claude import ClaudeSession
from unspool.core.demo.codex import CodexSession
from unspool.core.demo.scenarios.environment import DemoEnvironment, dedent_block, unwrap_paragraphs

_PROJECT_PATH = "/home/dev/dispatch"


def _format_go_test_output(**seconds_by_package: float) -> str:
    return "\n".join(
        f"ok  \texample.org/dispatch/internal/{package}\t{seconds:.3f}s"
        for package, seconds in seconds_by_package.items()
    )


def _write_label_retry_session(environment: DemoEnvironment) -> None:
    start = environment.get_time_days_ago(20, hour=16, minute=45)
    session = ClaudeSession(environment.claude_root, _PROJECT_PATH, start, seed=9)
    session.add_slash_command("model", "sonnet", "Set model to Sonnet")
    session.model = "claude-sonnet-5-6"
    session.add_prompt("What happens to a label when the carrier is down?")
    session.add_read_call(
        "internal/worker/retry.go",
        dedent_block("""
        package worker

        const maxAttempts = 8

        func backoff(attempt int) time.Duration {
        \treturn min(30*time.Second<<attempt, 30*time.Minute)
        }

        func retryable(status int) bool {
        \treturn status == http.StatusTooManyRequests || status >= 500
        }
        """),
    )
    session.add_answer(
        unwrap_paragraphs("""
        It is retried up to eight times, over about an hour and a half:

        - A `429` or `5xx` waits 30 s, then twice as long each time, up to 30 minutes.
        - Any other status fails the job at once.

        There is no jitter, so after an outage every waiting job retries at the same moment.
        """)
    )
    session.advance_minutes(3).add_prompt("how do I see the ones that gave up?")
    session.add_shell_call(
        "rg -n 'func.*Failed' internal", "internal/store/jobs.go:71:func ListFailed("
    )
    session.add_answer(
        unwrap_paragraphs("""
        They stay in `jobs` with their last error:

        ```sql
        SELECT order_id, last_error FROM jobs WHERE state = 'failed' ORDER BY updated_at DESC;
        ```
        """)
    )
    session.save_transcripts()


def _write_graceful_shutdown_session(environment: DemoEnvironment) -> None:
    start = environment.get_time_days_ago(12, hour=9, minute=25)
    session = CodexSession(
        environment.codex_root, _PROJECT_PATH, start, branch="feat/drain", seed=10
    )
    steps = ["Stop claiming jobs on SIGTERM", "Wait for running jobs", "Test a shutdown mid-job"]
    session.add_title("Drain jobs on shutdown")
    session.add_prompt("Every deploy leaves a few jobs stuck in 'running'. Add a graceful shutdown")
    session.add_tool_call(
        "web_search", {"query": "kubernetes default termination grace period SIGTERM"}
    )
    session.add_plan_update([(steps[0], "in_progress"), *((step, "pending") for step in steps[1:])])
    session.add_edit_call(
        "cmd/dispatch/main.go",
        "\tpool.Run(context.Background())\n}\n",
        dedent_block("""
        \tctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
        \tdefer stop()
        \tpool.Run(ctx)
        \t// Kubernetes kills the pod 30 seconds after SIGTERM.
        \tpool.Wait(25 * time.Second)
        }
        """),
        line=48,
    )
    session.add_commentary(
        "Shutdown is wired up. For the test I'll generate a mock of the job store."
    )
    session.add_interrupt("go run go.uber.org/mock/mockgen -source internal/store/jobs.go")
    session.add_prompt("No, don't mock the database. Use storetest.New")
    session.add_write_call(
        "internal/worker/drain_test.go",
        dedent_block("""
        package worker

        func TestShutdownFinishesRunningJob(t *testing.T) {
        \tjobs := storetest.New(t)
        \tpool, cancel := startWithSlowCarrier(t, jobs)
        \tcancel()
        \tpool.Wait(time.Second)
        \tif n := jobs.Count("running"); n != 0 {
        \t\tt.Fatalf("%d jobs left running", n)
        \t}
        }
        """),
    )
    session.add_shell_call(
        "go test ./...", _format_go_test_output(rates=0.214, store=1.902, worker=2.377), seconds=7
    )
    session.add_plan_update([(step, "completed") for step in steps])
    session.add_answer(
        "On `SIGTERM` the pool stops claiming jobs and gives running ones 25 seconds."
    )
    session.advance_minutes(14).add_prompt("commit")
    session.add_commit_call(
        "Drain jobs on SIGTERM", "2 files changed, 16 insertions(+), 1 deletion(-)"
    )
    session.add_answer("Committed on `feat/drain`.").save_transcripts()


def _write_rate_cache_session(environment: DemoEnvironment) -> None:
    start = environment.get_time_days_ago(1, hour=15, minute=20)
    session = CodexSession(
        environment.codex_root,
        _PROJECT_PATH,
        start,
        branch="fix/rate-cache",
        seed=11,
        code_mode=True,
    )
    test_command = "go test -race -count=20 ./internal/rates"
    session.add_title("Fix data race in the rate cache")
    session.add_prompt("TestQuoteConcurrent fails about one run in ten on CI. Flaky or real?")
    session.add_thinking("**Reproducing the failure**\n\nRepeat the test under the race detector.")
    failure_output = dedent_block("""
        ==================
        WARNING: DATA RACE
        Write at 0x00c000124a80 by goroutine 23:
          example.org/dispatch/internal/rates.(*Cache).Get()
              /home/dev/dispatch/internal/rates/cache.go:35 +0x1c4

        Previous read at 0x00c000124a80 by goroutine 21:
          example.org/dispatch/internal/rates.(*Cache).Get()
              /home/dev/dispatch/internal/rates/cache.go:33 +0x9c
        ==================
        --- FAIL: TestQuoteConcurrent (0.03s)
            testing.go:1490: race detected during execution of test
        FAIL
        FAIL\texample.org/dispatch/internal/rates\t1.482s
        """)
    session.add_shell_call(test_command, failure_output, exit_code=1, seconds=9.4)
    old_source = dedent_block("""
        \tc.mu.RLock()
        \tdefer c.mu.RUnlock()
        \tentry, ok := c.entries[key]
        \tif ok && entry.expired() {
        \t\tdelete(c.entries, key)
        \t\treturn Rate{}, false
        \t}
        """)
    session.add_shell_call("sed -n 31,37p internal/rates/cache.go", old_source, seconds=0.1)
    new_source = old_source.replace("\t\tdelete(c.entries, key)\n", "")
    session.add_edit_call("internal/rates/cache.go", old_source, new_source, line=31)
    session.add_shell_call(test_command, _format_go_test_output(rates=1.611), seconds=8.7)
    session.add_answer(
        "Real. `Get` deleted expired entries while holding only the **read** lock, which can crash "
        "the process. It now just reports a miss, and the next `Put` replaces the entry."
    )
    session.advance_minutes(7).add_prompt(
        "Check the other locks for the same mistake, then open a PR"
    )
    with session.launch_subagent(
        "Audit read locks", "Find writes made under RLock in internal/."
    ) as audit:
        audit.add_shell_call(
            "rg -n -A2 'RLock\\(' internal/carrier internal/worker",
            dedent_block("""
            internal/carrier/registry.go:19:\tr.mu.RLock()
            internal/carrier/registry.go-20-\tdefer r.mu.RUnlock()
            internal/carrier/registry.go-21-\treturn r.carriers[name]
            """),
        )
        audit.add_answer("The only other read lock is in `carrier.Registry`, and it only reads.")
    session.add_commit_call(
        "Stop evicting rates under a read lock", "1 file changed, 1 deletion(-)"
    )
    url = "https://github.com/example-org/dispatch/pull/64"
    session.add_shell_call("git push -qu origin HEAD && gh pr create --fill", url, seconds=4)
    session.add_answer(f"No other lock has the problem. Opened [#64]({url}).").save_transcripts()


SCENARIOS = (
    _write_label_retry_session,
    _write_graceful_shutdown_session,
    _write_rate_cache_session,
)
