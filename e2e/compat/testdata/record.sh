#!/usr/bin/env bash
# Records the fixtures of a release: what its programs store, what its API replies, and its flags and metrics.
#
#   record.sh RELEASE_CHECKOUT OUTPUT_DIRECTORY POSTGRES_URL REDIS_PORT
#
# RELEASE_CHECKOUT has the programs in bin/. The database and the Redis on 127.0.0.1 must be empty.
set -euo pipefail
release=$1 output=$2 postgres_url=$3 redis_port=$4
export WEIR_ADMIN_TOKEN=the-admin-token-of-the-test-cluster WEIR_WORKER_TOKEN=the-worker-token-of-the-test-cluster
server_addr=127.0.0.1:11080 worker_addr=127.0.0.1:11081
trap 'kill $(jobs -p) 2>/dev/null || true' EXIT

call_api() { curl -fsS -X "$1" "http://$server_addr$2" -H "Authorization: Bearer $WEIR_ADMIN_TOKEN" ${3:+-d "$3"}; }
wait_until_ready() { curl -fs --retry 30 --retry-all-errors --retry-delay 1 -o /dev/null "http://$1/readyz"; }
stop_process() { kill "$1" && wait "$1"; }

# The buckets refill by one request a year, so the counters stay meaningful for decades.
populate_server() {
	local bucket='"scope":"tenant","limit":1,"burst":100,"window":"366d"'
	call_api PUT /rules '{"rules":[{"id":"token-bucket",'"$bucket"',"match":{"tier":"token-bucket"}},
		{"id":"gcra","algorithm":"gcra","consistency":"strict",'"$bucket"',"match":{"tier":"gcra"}},
		{"id":"per-key","description":"Größe","scope":"key","limit":1000,"window":"month","algorithm":"fixed_window"}]}' >/dev/null
	call_api POST /rules/per-key/overrides '{"match":{"key":"blocked-key"},"limit":0,"reason":"unpaid"}' >/dev/null
	call_api POST /users '{"name":"ann","role":"editor","password":"the password of the fixture"}' >/dev/null
	call_api POST /tokens '{"name":"ci","role":"viewer"}' >"$1/token.json"
	call_api PATCH /alerts/settings '{"refused_percent":40}' >/dev/null
}

# spend_quota TENANT admits 60 of the tenant's 100 on each bucket.
spend_quota() {
	for tier in token-bucket gcra; do
		curl -fsS -o /dev/null "http://$worker_addr/check" -d '{"tenant":"'"$1"'","tier":"'$tier'","cost":60}'
	done
	sleep 3
}

record_replies() {
	for path in /rules /rules/per-key/overrides /revisions /users /tokens /audit /alerts/settings \
		'/usage?tenant=acme&from=2020-01-01T00:00:00Z&to=2100-01-01T00:00:00Z'; do
		printf '{"path":"%s","reply":%s}\n' "$path" "$(call_api GET "$path")"
	done >"$1/replies.jsonl"
}

start_worker() {
	"$release/bin/limiterd" --server "http://$server_addr" --listen $worker_addr "$@" &
	worker_pid=$!
	wait_until_ready $worker_addr
}

mkdir -p "$output/sqlite" "$output/postgres"
"$release/bin/weir" up --data "$output/sqlite/data" --listen $server_addr --check-listen $worker_addr --rls-listen 127.0.0.1:0 &
server_pid=$!
wait_until_ready $worker_addr
populate_server "$output/sqlite"
spend_quota acme
record_replies "$output/sqlite"
stop_process $server_pid

"$release/bin/weir" serve --database "$postgres_url" --listen $server_addr &
server_pid=$!
wait_until_ready $server_addr
populate_server "$output/postgres"
start_worker --redis "redis://127.0.0.1:$redis_port" --data "$(mktemp -d)"
spend_quota acme
stop_process $worker_pid
redis-cli -p "$redis_port" --scan | sort | while read -r key; do
	echo "RESTORE $key $(redis-cli -p "$redis_port" PEXPIRETIME "$key") $(redis-cli -p "$redis_port" --no-raw DUMP "$key") ABSTTL"
done >"$output/postgres/redis.txt"
record_replies "$output/postgres"

# This worker outlives the server, so its usage stays in its data directory.
start_worker --standalone --data "$output/postgres/worker"
stop_process $server_pid
spend_quota globex
stop_process $worker_pid
pg_dump --inserts --no-owner --no-privileges "$postgres_url" | grep -vE '^(--|\\|$)' >"$output/postgres/database.sql"

for command in limiterd "weir "{up,serve,check,explain,tail,"import envoy","database copy"} "weir admin "{link,token,password} \
	"weir rules "{validate,list,get,export,diff,apply,delete,history,rollback}; do
	# shellcheck disable=SC2086 # The command has several words.
	echo "$command:" $("$release"/bin/$command --help | grep -oE '^ {1,6}(-[a-z], )?--[][a-z-]+|\$WEIR_[A-Z_]+' | tr -d ,)
done >"$output/flags.txt"
grep -ohE '\bweir_[a-z_]*[a-z]\b' "$release/docs/observability.md" | sort -u >"$output/metrics.txt"
