#!/bin/sh
# Takes a second over one file. With `each`, its copy of the subject has no other.
set -eu
file=$(echo *.js)
sleep 1

offset=$(grep -bo "' + " "$file" | head -n 1 | cut -d: -f1)
candidate=
[ -z "$offset" ] || candidate="{
    \"id\": \"query\", \"weakness\": \"CWE-89\", \"control\": \"input-handling\",
    \"claim\": \"a query is joined from text\",
    \"anchors\": [{\"path\": \"$file\", \"start\": $((offset + 2)), \"end\": $((offset + 3))}]}"

echo "{\"disposition\": \"COMPLETE\", \"candidates\": [$candidate]}"
