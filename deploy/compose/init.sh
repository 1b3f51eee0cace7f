#!/bin/sh
# Writes the secrets that compose.yaml needs to .env, beside this script.
set -eu
cd "$(dirname "$0")"
if [ -e .env ]; then
	echo ".env exists, and is kept." >&2
	exit 0
fi

secret() { od -An -N32 -tx1 /dev/urandom | tr -d ' \n'; }

umask 077
cat >.env <<END
CLUSTER_SECRET=$(secret)
ADMIN_TOKEN=lockd_$(secret)
APP_TOKEN=lockd_$(secret)
MONITOR_TOKEN=lockd_$(secret)
GRAFANA_PASSWORD=$(secret)
END
echo "The tokens and Grafana's password are in $PWD/.env"
