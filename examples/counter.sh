#!/bin/sh
# Adds one to a counter file under a lockd lock, with nothing but curl and jq.
#
#     LOCKD_ADDR=http://127.0.0.1:7400 ./counter.sh FILE
#
# `lockd run` does all this and more. The script shows what any client of the
# REST API must do: open a session first, number its calls, repeat those whose
# outcome is unknown, renew while it works, and fence its writes.
set -eu

file=${1:?usage: counter.sh FILE}
addrs=$(echo "${LOCKD_ADDR:-http://127.0.0.1:7400}" | tr ',' ' ')
ttl=${TTL:-10}       # seconds
work=${WORK:-0.1}    # how long the pretended work takes

die() {
	echo "counter.sh: $2" >&2
	exit "$1"
}

# call METHOD PATH [BODY] sets $status and $answer. After no answer or a 503
# the outcome is unknown, so it repeats the very same call on the next node.
call() {
	for _ in 1 2 3 4 5 6 7 8 9 10; do
		for addr in $addrs; do
			# The token goes in on stdin, where ps does not show it.
			answer=$(echo "${LOCKD_TOKEN:+Authorization: Bearer $LOCKD_TOKEN}" |
				curl --silent --header @- --connect-timeout 1 --max-time "${patience:-2}" \
					--write-out '\n%{http_code}' --request "$1" --data "${3:-}" "$addr$2") || continue
			status=$(printf '%s\n' "$answer" | tail -n 1)
			answer=$(printf '%s\n' "$answer" | sed '$d')
			[ "$status" = 503 ] || return 0
		done
		sleep 0.5
	done
	die 69 "no node answers at $addrs"
}

field() { printf '%s' "$answer" | jq -r ".$1"; }

# The session comes first: an acquire can be repeated only if it names one.
# Repeating this call may leave an empty session behind, which just expires.
call POST /v1/sessions "{\"name\": \"counter.sh\", \"ttl\": \"${ttl}s\"}"
[ "$status" = 201 ] || die 1 "$(field detail)"
session=$(field id)

# Closing the session releases its locks.
renewer=
trap '[ -z "$renewer" ] || kill "$renewer" 2>/dev/null || true; (call DELETE "/v1/sessions/$session") || true' EXIT
trap 'exit 130' INT
trap 'exit 143' TERM

# A wait that runs out answers 423. Asking again at once keeps our place in the queue.
seq=0 status=423 patience=30
while [ "$status" = 423 ]; do
	seq=$((seq + 1))
	call POST /v1/acquire "$(jq -n --arg session "$session" --arg key "counter/$file" --argjson seq "$seq" \
		'{$session, $key, $seq, wait: "25s"}')"
done
[ "$status" = 200 ] || die 75 "$(field detail)"
fence=$(field fence) patience=2

# Renew three times a lease, for as long as this script lives and the session does.
(
	while sleep "$(jq -n "$ttl / 3")" && kill -0 $$; do
		call POST "/v1/sessions/$session/renew"
		[ "$status" = 200 ] || exit
	done
) >/dev/null 2>&1 &
renewer=$!

# The file stands in for a store that checks fences, and holds "FENCE VALUE".
# It refuses a fence below the highest that it has seen. A real store checks and
# writes in one step, as in: UPDATE ... SET fence = $1 WHERE fence <= $1.
load() {
	seen=0 stored=0
	[ ! -s "$file" ] || read -r seen stored <"$file"
	[ "$fence" -ge "$seen" ] || die 76 "fence $fence is stale: the store has seen $seen"
}
save() { echo "$fence $1" >"$file.$$" && mv "$file.$$" "$file"; }

# Reading raises the fence too, which shuts out any earlier holder from here on.
load
save "$stored"
value=$((stored + 1))
sleep "$work"

# Renewing first stops a holder that has lost the lock. The fence stops one that
# loses it just after.
call POST "/v1/sessions/$session/renew"
[ "$status" = 200 ] || die 76 "the lock was lost: $(field detail)"
load
save "$value"
echo "counter is $value, under fence $fence"
