#!/bin/sh
# Checks the dashboard's source, and that the committed bundle was built from it.
set -eu
cd "$(dirname "$0")"

npm ci --ignore-scripts --no-audit --no-fund
node_modules/.bin/tsc
node_modules/.bin/eslint --max-warnings 0 src
node_modules/.bin/prettier --check src public/index.html
npm test

fresh=$(mktemp -d)
trap 'rm -rf "$fresh"' EXIT
./bundle.sh "$fresh"
if ! diff -rq "$fresh" ../dist; then
	echo "api/dashboard/dist does not match its source: run 'npm run build' in api/dashboard/web" >&2
	exit 1
fi
