#!/bin/sh
# Reads one file a second and records each result, so a retry goes on where this attempt stopped.
# It matches JSON as text to need no other tool; a real worker would parse its task.
set -eu
task=$(cat)
candidates=

for file in *.js; do
    offset=$(printf %s "$task" | sed -n "s/.*{\"file\":\"$file\",\"offset\":\([a-z0-9]*\)}.*/\1/p")
    if [ -z "$offset" ]; then
        sleep 1
        offset=$(grep -bo "' + " "$file" | head -n 1 | cut -d: -f1)
        offset=${offset:-null}
        echo "{\"file\":\"$file\",\"offset\":$offset}" | "$ASSIZE" attempt record
    fi
    [ "$offset" = null ] || candidates="$candidates${candidates:+,}{
        \"id\": \"$file\", \"weakness\": \"CWE-89\", \"control\": \"input-handling\",
        \"claim\": \"a query is joined from text\",
        \"anchors\": [{\"path\": \"$file\", \"start\": $((offset + 2)), \"end\": $((offset + 3))}]}"
done

echo "{\"disposition\": \"COMPLETE\", \"candidates\": [$candidates]}"
