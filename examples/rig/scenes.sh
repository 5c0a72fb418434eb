# A workload. A real one would drive the app on $PERFOWL_UDID between the marks.
set -e
while true; do
    perfowl mark "$PERFOWL_SESSION" feed
    sleep 4
    perfowl mark "$PERFOWL_SESSION" search
    sleep 4
done
