#!/bin/sh
# Checks the Python client, with no network: lint, types, tests, and installs of the wheel and from a git URL that
# serves HEAD. LOCKD_PYTHON names a Python that has the libraries and tools in docs/testing.md. The contract and the
# tests that need databases are Go tests: internal/testrig/contract and internal/testrig/pythonsuite.
set -eu
cd "$(dirname "$0")"
python=${LOCKD_PYTHON:-python3}
root=$(git rev-parse --show-toplevel)
work=$(mktemp -d)
node=
trap '[ -z "$node" ] || { kill "$node"; wait "$node"; }; rm -rf "$work"' EXIT

git -C "$root" ls-files -z '*.py' | (cd "$root" && xargs -0 "$python" -m ruff check --config clients/python/pyproject.toml)
git -C "$root" ls-files -z '*.py' | (cd "$root" && xargs -0 "$python" -m ruff format --check --config clients/python/pyproject.toml)
"$python" -m mypy src "$root/examples/transfer.py"

if [ -z "${LOCKD_BINARY-}" ]; then
	export LOCKD_BINARY="$work/lockd"
	go -C "$root" build -o "$LOCKD_BINARY" ./cmd/lockd
fi
"$python" -m pytest -q --ignore tests/test_sqlalchemy.py

"$python" -m build --no-isolation --outdir "$work/dist" >"$work/build.log" 2>&1 || { cat "$work/build.log"; exit 1; }
git init --quiet --bare --initial-branch=main "$work/lockd.git"
git push --quiet --no-verify "$work/lockd.git" HEAD:refs/heads/main

cd "$work"
: >log
env -i "$LOCKD_BINARY" serve --data-dir data --http 127.0.0.1:0 --cluster 127.0.0.1:0 2>log &
node=$!
until url=$(grep -o 'url=[^ ]*' log); do
	kill -0 "$node" || { node=; cat log; exit 1; }
	sleep 0.1
done

# try NAME REQUIREMENT installs it in a directory of its own, and locks through that copy.
try() {
	"$python" -m pip install --quiet --no-index --no-deps --no-build-isolation --no-cache-dir --root-user-action ignore \
		--target "$1" "$2"
	[ -e "$1/lockd/py.typed" ]
	LOCKD_ADDR=${url#url=} PYTHONPATH=$work/$1 "$python" -c '
import lockd, sys
assert lockd.__file__.startswith(sys.argv[1]), lockd.__file__
with lockd.Client() as c, c.lock("account/7") as hold:
    print(sys.argv[2], "locks, with fence", hold.fence)' "$work/$1" "$1"
}
try wheel dist/lockd-*.whl
try git "lockd @ git+file://$work/lockd.git#subdirectory=clients/python"
