#!/bin/sh
# Proves each candidate whose file joins a parameter onto a query.
set -eu
proofs=

for found in $(grep -o '"id":"c[0-9.]*"[^]]*"path":"[^"]*"' | sed 's/"id":"\([^"]*\)".*"path":"\(.*\)"/\1:\2/'); do
    result=NOT_PROVED
    ! grep -q "(db, \([a-z]*\)).*' + \1)" "${found#*:}" || result=PROVED
    proofs="$proofs${proofs:+,}{
        \"candidate\": \"${found%%:*}\", \"purpose\": \"CLAIM_VALIDATION\", \"result\": \"$result\",
        \"condition\": \"query-built-from-input\", \"evidence\": \"looked for a parameter in the query\"}"
done

echo "{\"disposition\": \"COMPLETE\", \"proofs\": [$proofs]}"
