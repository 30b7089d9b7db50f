"""The names of the programs that a shell command runs."""

import pytest

from unspool.core.extractors.programs import parse_programs


@pytest.mark.parametrize(
    ("command", "programs"),
    [
        ("cd api && CI=1 timeout -k 5 30s uv run --with x pytest -q 2>&1 | tail", "pytest tail"),
        ("sudo -u www env A=b /usr/bin/php x; npx -y prettier@3 . & wait", "php prettier"),
        ("git add . && git commit -m 'a; rm x' && echo \"b | c\" # d; e", "git echo"),
        ("cat > f <<'EOF'\nrm -rf it's\nEOF\nmake \\\n  all", "cat make"),
        ('gh pr create -b "$(cat <<EOF\nsay "hi"; kill\nEOF\n)" && ls', "gh ls"),
        ("echo $((1 << shift)) '<<X'\nls", "echo ls"),
        ("for f in $(ls) x; do if [ -f $f ]; then wc -l <$f; fi; done", "ls wc"),
        ("case $1 in\n start) nginx;;\n stop) pkill nginx;;\nesac", "nginx pkill"),
        ("V=$(date +%s) .venv/bin/python3 -m mypy >out", "mypy date"),
        ("find . | xargs -I {} grep x {}; diff <(sort a) b", "find grep diff sort"),
        ("run() { node x; }; command -v rg; $EDITOR x; env", "node env"),
        ("uv sync && echo 'never closed; ls", "uv echo"),
        ("f=$(pwd)/serve.go; $(which node) app.js", "pwd which"),
        ("", ""),
    ],
)
def test_parse_programs_skips_wrappers_and_shell_syntax(command, programs):
    assert parse_programs(command) == programs.split()
