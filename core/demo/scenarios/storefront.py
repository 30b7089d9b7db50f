"""Demo sessions in "storefront", the TypeScript front end of the shop."""

from unspool.core.demo.claude import ClaudeSession
from unspool.core.demo.codex import CodexSession
from unspool.core.demo.scenarios.environment import DemoEnvironment, dedent_block, unwrap_paragraphs

_PROJECT_PATH = "/home/dev/storefront"
_PNPM_CORRECTION = "No, use pnpm in this repo, not npm"


def _format_vitest_output(file: str, count: int) -> str:
    totals = f" Test Files  1 passed (1)\n      Tests  {count} passed ({count})"
    return f" ✓ {file} ({count})\n\n{totals}"


def _write_stale_search_session(environment: DemoEnvironment) -> None:
    start = environment.get_time_days_ago(22, hour=11, minute=20)
    session = ClaudeSession(
        environment.claude_root,
        _PROJECT_PATH,
        start,
        branch="fix/search",
        model="claude-sonnet-5-6",
        seed=5,
    )
    path = "src/search/useSearch.ts"
    racing = dedent_block("""
          useEffect(() => {
            searchProducts(query).then(setResults);
          }, [query]);
        """)
    session.add_prompt("if I type fast in search I sometimes get results for an older query")
    session.add_title("Fix stale search results")
    session.add_read_call(path, racing)
    session.add_answer(
        "Each keystroke starts a request, and whichever **finishes** last wins. A slow response "
        "for `sh` can overwrite the one for `shoes`."
    )
    session.advance_minutes(2).add_prompt("debounce it")
    session.add_edit_call(path, racing, racing.replace("query", "debouncedQuery"), line=9)
    session.add_answer(
        "Debounced by 300 ms. That makes the race rarer, but slow responses still lose."
    )
    session.advance_minutes(3).rewind_last_turn().add_prompt(
        "cancel the previous request when the query changes"
    )
    cancelling = dedent_block("""
          useEffect(() => {
            const controller = new AbortController();
            searchProducts(query, controller.signal).then(setResults, ignoreAbort);
            return () => controller.abort();
          }, [query]);
        """)
    session.add_edit_call(path, racing, cancelling, line=9)
    passed = _format_vitest_output("src/search/useSearch.test.ts", 6)
    session.add_shell_call("pnpm vitest run src/search", passed, seconds=2.8)
    session.add_commit_call(
        "Cancel superseded searches", "1 file changed, 3 insertions(+), 1 deletion(-)"
    )
    session.add_answer("The effect now aborts its request on cleanup, so only the newest can land.")
    session.save_transcripts()


def _write_product_grid_session(environment: DemoEnvironment) -> None:
    start = environment.get_time_days_ago(8, hour=13, minute=30)
    session = CodexSession(environment.codex_root, _PROJECT_PATH, start, branch="perf/grid", seed=6)
    path = "src/catalog/ProductGrid.tsx"
    everything = dedent_block("""
        export function ProductGrid({ products }: Props) {
          return <Grid>{products.map((p) => <ProductCard key={p.id} product={p} />)}</Grid>;
        }
        """)
    test_command = "pnpm vitest run src/catalog"
    passed = _format_vitest_output("src/catalog/ProductGrid.test.tsx", 9)
    session.add_title("Virtualize the product grid")
    session.add_prompt("The sale page stutters on phones. What's slow?")
    session.add_read_call(path, everything)
    session.add_shell_call(
        "curl -s localhost:8000/api/categories/sale | jq '.products | length'", "1840"
    )
    session.add_answer(
        unwrap_paragraphs("""
        `ProductGrid` mounts all **1,840** cards at once. There are two ways out:

        - **Virtualize**: keep the endless scroll and render only the visible rows.
        - **Paginate**: simpler and linkable, but it changes how the page feels.
        """)
    )
    fork = session.create_fork()

    session.advance_minutes(3).add_prompt("Virtualize it")
    session.add_refused_call("npm install @tanstack/react-virtual", _PNPM_CORRECTION)
    added = "dependencies:\n+ @tanstack/react-virtual 3.13.12\n\nDone in 2.1s"
    session.add_shell_call("pnpm add @tanstack/react-virtual", added, seconds=2.3)
    virtual = dedent_block("""
        export function ProductGrid({ products }: Props) {
          const rows = chunk(products, useColumnCount());
          const virtualizer = useWindowVirtualizer({ count: rows.length, estimateSize: () => 360 });
          return <VirtualRows virtualizer={virtualizer} rows={rows} />;
        }
        """)
    session.add_edit_call(path, everything, virtual, line=12)
    session.add_shell_call(test_command, passed, seconds=3.6)
    session.add_answer("About 24 cards are mounted at a time now. Ctrl+F won't find the others.")

    fork.advance_minutes(25).add_title("Paginate the product grid instead")
    fork.add_prompt("Try plain pagination, I want to compare")
    fork.add_thinking(
        "**Keeping the page in the URL**\n\nThat way Back and shared links both work."
    )
    paged = dedent_block("""
        export function ProductGrid({ products }: Props) {
          const page = Number(useSearchParams()[0].get("page") ?? 1);
          const shown = products.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE);
          return <Grid>{shown.map((p) => <ProductCard key={p.id} product={p} />)}</Grid>;
        }
        """)
    fork.add_edit_call(path, everything, paged, line=12)
    fork.add_shell_call(test_command, passed, seconds=3.1)
    fork.add_answer("48 cards a page, with `?page=` in the URL. No new dependency, but 39 pages.")
    fork.save_transcripts()

    session.advance_minutes(50).add_prompt("39 pages is too many, going with this one. Commit")
    session.add_commit_call(
        "Render only visible rows", "3 files changed, 24 insertions(+), 1 deletion(-)"
    )
    session.add_answer("Committed on `perf/grid`.").save_transcripts()


def _write_focus_trap_session(environment: DemoEnvironment) -> None:
    start = environment.get_time_days_ago(4, hour=15, minute=10)
    session = ClaudeSession(
        environment.claude_root, _PROJECT_PATH, start, branch="a11y/cart-drawer", seed=7
    )
    session.add_prompt("Tab escapes the cart drawer and lands on the page behind it")
    session.add_title("Keep focus inside the cart drawer")
    session.add_commentary("The drawer is a plain `div`. I'll add a focus trap.")
    session.add_interrupt("npm install focus-trap-react")
    session.add_prompt(f"{_PNPM_CORRECTION}. And do we even need a library for this?")
    session.add_tool_call(
        "WebFetch",
        {
            "url": "https://developer.mozilla.org/en-US/docs/Web/HTML/Element/dialog",
            "prompt": "How does a modal dialog handle focus and the Escape key?",
        },
        "showModal() moves focus into the dialog and makes the page inert. Escape closes it.",
    )
    session.add_edit_call(
        "src/cart/CartDrawer.tsx",
        dedent_block("""
            <div className="drawer" hidden={!open}>
              <CartLines lines={cart.lines} />
            </div>
        """),
        dedent_block("""
            <dialog className="drawer" ref={useModal(open)} onClose={onClose} aria-label="Cart">
              <CartLines lines={cart.lines} />
            </dialog>
        """),
        line=18,
    )
    passed = _format_vitest_output("src/cart/CartDrawer.test.tsx", 7)
    session.add_shell_call("pnpm vitest run src/cart", passed, seconds=3.3)
    session.add_answer(
        unwrap_paragraphs("""
        We don't. The drawer is now a native `<dialog>`, opened by the existing `useModal` hook:

        - Tab can no longer reach the page behind it
        - Escape closes it
        - focus returns to the cart button afterwards
        """)
    )
    session.save_transcripts()


def _write_shared_refresh_session(environment: DemoEnvironment) -> None:
    start = environment.get_time_minutes_ago(150)
    session = CodexSession(
        environment.codex_root, _PROJECT_PATH, start, branch="fix/refresh-race", seed=8
    )
    test_command = "pnpm vitest run src/api"
    session.add_title("Share one token refresh between requests")
    session.add_prompt("The account page calls /auth/refresh three times at once. Should be one")
    session.add_commentary("I'll reproduce it in a test before changing the client.")
    session.add_write_call(
        "src/api/refresh.test.ts",
        dedent_block("""
        test("parallel 401s share one refresh", async () => {
          server.expireAccessToken();
          await Promise.all([api.get("/me"), api.get("/orders"), api.get("/cart")]);
          expect(server.calls("/auth/refresh")).toBe(1);
        });
        """),
    )
    failure_output = dedent_block("""
         FAIL  src/api/refresh.test.ts > parallel 401s share one refresh
        AssertionError: expected 3 to be 1 // Object.is equality

         Test Files  1 failed (1)
              Tests  1 failed (1)
        """)
    session.add_shell_call(test_command, failure_output, exit_code=1, seconds=2.2)
    session.add_edit_call(
        "src/api/client.ts",
        'function refresh() {\n  return post("/auth/refresh");\n}\n',
        dedent_block("""
        let refreshing: Promise<Response> | undefined;

        function refresh() {
          refreshing ??= post("/auth/refresh").finally(() => (refreshing = undefined));
          return refreshing;
        }
        """),
        line=27,
    )
    session.add_shell_call(
        test_command, _format_vitest_output("src/api/refresh.test.ts", 1), seconds=2.1
    )
    session.add_answer(
        "Requests that get a 401 now wait on the same promise, so there is one refresh."
    )
    session.advance_minutes(11).add_prompt(
        "Commit. Would that explain people getting logged out after lunch?"
    )
    session.add_commit_call(
        "Share one token refresh", "2 files changed, 9 insertions(+), 1 deletion(-)"
    )
    session.add_answer(
        "Committed. Only partly: the race needs parallel requests, and a break alone can't cause "
        "it. I'd check what lifetime the **server** gives a token after a refresh."
    )
    session.save_transcripts()


SCENARIOS = (
    _write_stale_search_session,
    _write_product_grid_session,
    _write_focus_trap_session,
    _write_shared_refresh_session,
)
