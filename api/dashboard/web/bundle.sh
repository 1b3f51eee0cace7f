#!/bin/sh
# Builds the dashboard into the directory $1. Run it as `npm run build`.
set -eu
out=$1
cd "$(dirname "$0")"

mkdir -p "$out"
cp -R public/. "$out"
node_modules/.bin/esbuild app=src/main.tsx app=src/styles/app.css --outdir="$out/assets" \
	--bundle --minify --format=iife --log-level=warning --legal-comments=none \
	--banner:js='/* The licences of the libraries in this file are in licenses.txt. */'

npm ls --omit=dev --all --parseable | sed 1d | LC_ALL=C sort | while read -r library; do
	printf '%s\n\n' "${library##*/node_modules/}"
	cat "$library/LICENSE"
	printf '\n\n'
done >"$out/assets/licenses.txt"
