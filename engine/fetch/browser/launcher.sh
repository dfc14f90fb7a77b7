#!/bin/sh
# Playwright starts this in Chromium's place when the crawl is root's. It has no option to choose the user.
exec "$PARDOSA_PYTHON" -I "${0%.sh}.py" "$@"
