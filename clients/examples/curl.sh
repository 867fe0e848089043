#!/bin/sh
# Create a model, teach it, predict and label over HTTP.
#   sh curl.sh clicks
set -eu
model="${STREAMFIT_URL:-http://127.0.0.1:8700}/v1/models/${1:-clicks}"

call() {
    curl --silent --show-error --fail-with-body --write-out '\n' --header 'Content-Type: application/json' \
        ${STREAMFIT_TOKEN:+--header "Authorization: Bearer $STREAMFIT_TOKEN"} "$@"
}

call -X PUT "$model" --data '{"task": "binary"}' > /dev/null

# The key makes curl's retries safe: the samples are learned once.
call "$model/learn?wait=true" --retry 5 --header "Idempotency-Key: $(date +%s)-$$" --data '[
    {"features": {"price": 3.5, "city": "Lyon"}, "label": 1},
    {"features": {"price": 9.0, "city": "Oslo"}, "label": 0}]'

# A prediction with an id waits for its label, and then becomes a sample.
call "$model/predict" --data '{"features": {"price": 2.0, "city": "Lyon"}, "id": "view-1"}'
call "$model/label?wait=true" --data '{"id": "view-1", "label": 1}'
