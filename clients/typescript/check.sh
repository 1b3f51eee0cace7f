#!/bin/sh
# Checks the TypeScript client: its source, and the package as a newcomer installs it. Its tests need servers,
# so a Go test runs them: internal/testrig/nodejs.
set -eu
cd "$(dirname "$0")"
quiet="--no-audit --no-fund --loglevel=error --prefer-offline"

rm -rf dist build
# shellcheck disable=SC2086
npm ci --ignore-scripts $quiet
node_modules/.bin/tsc
node_modules/.bin/tsc --project test
touch build/.built
node_modules/.bin/prettier --log-level warn --print-width 120 --check src test ./*.js ../../bench/node/*.js
node_modules/.bin/eslint --max-warnings 0 .
(cd ../.. && clients/typescript/node_modules/.bin/eslint --config clients/typescript/eslint.config.js bench/node)

work=$(mktemp -d)
node=
trap '[ -z "$node" ] || { kill "$node"; wait "$node"; }; rm -rf "$work"' EXIT
go build -o "$work/lockd" ../../cmd/lockd
: >"$work/log"
"$work/lockd" serve --data-dir "$work/data" --http 127.0.0.1:0 --cluster 127.0.0.1:0 2>"$work/log" &
node=$!
until LOCKD_ADDR=$(grep -o 'url=[^ ]*' "$work/log"); do
	kill -0 "$node" || { node=; cat "$work/log"; exit 1; }
	sleep 0.1
done
export LOCKD_ADDR="${LOCKD_ADDR#url=}"

# newcomer NAME SPEC installs the package in a project of its own, and runs the guide's first example.
newcomer() {
	mkdir "$work/$1"
	awk '/^```/ && inside { exit } inside; /^```ts/ { inside = 1 }' ../../docs/typescript.md >"$work/$1/main.js"
	(
		cd "$work/$1"
		echo '{"type": "module"}' >package.json
		# shellcheck disable=SC2086
		npm install $quiet "$2"
		test ! -e node_modules/pg
		node main.js | grep 'fence'
	)
}
# With --ignore-scripts it packs the dist that was just checked.
newcomer tarball "$work/$(npm pack --ignore-scripts --loglevel=error --pack-destination "$work" | tail -n 1)"
cp "$work/tarball/main.js" "$work/tarball/typed.ts"
node_modules/.bin/tsc --ignoreConfig --noEmit --strict --module nodenext --target es2022 \
	--typeRoots node_modules/@types --types node "$work/tarball/typed.ts"

newcomer git "git+file://$(git rev-parse --show-toplevel)#$(git rev-parse HEAD)::path:clients/typescript"
