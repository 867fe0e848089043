#!/bin/sh
# Send samples with nothing but redis-cli. They wait in the stream until the model exists.
#   STREAMFIT_REDIS_URL=$(streamfit redis-url) sh redis-cli.sh clicks
set -eu
stream="streamfit:{${1:-clicks}}:samples"

redis() {
    case "$STREAMFIT_REDIS_URL" in
        unix://*) redis-cli -e -s "${STREAMFIT_REDIS_URL#unix://}" "$@" ;;
        *) redis-cli -e -u "$STREAMFIT_REDIS_URL" "$@" ;;
    esac
}

redis XADD "$stream" '*' json '{"features": {"price": 3.5, "city": "Lyon"}, "label": 1}'

# With a producer name and a number, an entry is learned once, however often it is sent.
producer="shell-$(date +%s)-$$"
for attempt in first retry; do
    redis XADD "$stream" '*' producer "$producer" seq 0 json '[
        {"features": {"price": 9.0, "city": "Oslo"}, "label": 0},
        {"features": {"price": 2.5, "city": "Lyon"}, "label": 1, "weight": 2}]'
done
